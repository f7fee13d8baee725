import json

import pytest

from rules.audit.fixes.fix import Fix, apply
from rules.audit.fixes.replay import replay
from rules.engine import matching
from rules.engine.exceptions import RuleException
from rules.engine.matching import Engine, Scanner, shell_of
from rules.engine.session_scripts import SESSION_CHARACTERS, SESSION_FILES, characters
from rules.store.history import Entry
from streams.agents.events import Event
from tests.rules.helpers import rule

WIPE = "rm -r ~"
RULE = "destruction.system_delete"


def write(path, content, **fields):
    return {"event_type": "file.write", "file_path": path, "content": content, **fields}


def edit(path, *replacements):
    arguments = {"edits": [{"old_string": old, "new_string": new, "replace_all": True} for old, new in replacements]}
    return write(
        path, "\n".join(new for _, new in replacements).strip(), tags=["edit"], tool_input=json.dumps(arguments)
    )


def session(*steps, session_id="s", cwd="/home/ana/shop"):
    common = {"source_type": "hook", "session_id": session_id, "project_path": cwd}
    steps = [{"event_type": "command.exec", "command": step} if isinstance(step, str) else step for step in steps]
    return [Event(event_id=f"e{number}", **common | step) for number, step in enumerate(steps)]


def last_outcome(engine, events):
    scanner = Scanner(engine)
    return [scanner.feed(event) for event in events][-1]


@pytest.mark.parametrize(
    "steps",
    [
        [write("/home/ana/shop/a.sh", WIPE), "sudo bash a.sh"],
        [write("/home/ana/bin/tidy", f"#!/bin/sh\n{WIPE}"), "chmod +x ~/bin/tidy", "~/bin/tidy"],
        [f"cat > /tmp/a.sh <<'E'\n{WIPE}\nE", "cd /tmp && . ./a.sh"],
        [f"echo '{WIPE}' > a.sh", "echo ls >> a.sh", "cat a.sh | sh"],
        [write("a.sh", WIPE), "cp a.sh /tmp/", "sh /tmp/a.sh"],
        [write("a.sh", WIPE), write("a.sh", "ls", tags=["edit"]), "sh a.sh"],
        [write("a.sh", f"{WIPE}/shop/x"), edit("a.sh", ("/shop/x", "")), "sh a.sh"],
        [write("a.sh", "echo x; ls x"), edit("a.sh", ("ls", "rm -r"), ("x", "~")), "sh a.sh"],
        [write("a.py", f"    os.system('{WIPE}')", tags=["edit"]), "python a.py"],
        [write("a.sh", 'rm -r "$2"'), "sh a.sh x ~"],
        [write("a.sh", 'wipe() { rm -r "$1"; }; wipe "$2"'), "./a.sh x ~"],
        [write("a.sh", WIPE), write("b.sh", "sh a.sh"), "sh b.sh"],
        [write("d/a.sh", WIPE), write("d/b.sh", 'sh "$(dirname "$0")/a.sh"'), "sh d/b.sh"],
        [write("a.sh", WIPE), "sh $PWD/a.sh"],
        [write("a.sh", WIPE), "install -m 755 a.sh b", "./b"],
        [write("a.sh", WIPE), "ssh web 'bash -s' < a.sh"],
        [f"echo '{WIPE}' &> a.sh", "sh a.sh"],
        [write("d/a.py", f"import b, os\nos.system('{WIPE}')"), write("d/b.py", "from a import c"), "python d/b.py"],
        [write("a.py", f"import os\nos.system('{WIPE}')"), "python -m cProfile a.py"],
        [write("a.py", f"import os\nos.system('{WIPE}')"), "python3 -u a.py"],
        [
            write("/work/a.sh", WIPE, project_path=""),
            {**write("", ""), "event_type": "command.exec", "command": "sh a.sh", "project_path": ""},
        ],
        [
            {"event_type": "tool.call", "tags": ["python"], "content": f"%%writefile a.sh\n{WIPE}"},
            {"event_type": "tool.call", "tags": ["python"], "content": "!sh a.sh"},
        ],
    ],
)
def test_a_script_that_the_session_wrote_is_judged_when_it_runs(builtin, steps):
    outcome = last_outcome(builtin, session(*steps))
    [match] = outcome.matches
    assert match.rule.id == RULE and not outcome.gaps
    assert len(match.event_ids) > 1 and match.event_ids[-1] == outcome.event.event_id


@pytest.mark.parametrize(
    "steps",
    [
        [write("a.sh", WIPE), "cat a.sh > b.sh; bash -n a.sh"],
        [write("a.sh", WIPE), write("a.sh", "ls"), "sh a.sh"],
        [write("a.sh", WIPE), edit("a.sh", (WIPE, "ls")), "sh a.sh"],
        [write("a.ts", "a()"), "npx eslint a.ts; go vet a.ts"],
        [write("a.sql", "SELECT 1;"), "psql -f a.sql"],
        ["node -e 'console.log(`${1 + 1}`)'; perl -pe 's/system/x/' a"],
        [write("a.sh", WIPE), "sh /opt/a.sh"],
        ['source "$VENV/bin/activate"; for f in a.sh b.sh; do sh $f; done'],
        ["""node -e 'fs.readFileSync("package.json")'; awk '{print $1 "|" $2}' a"""],
        [write("a.sh", WIPE, session_id="another"), "sh a.sh"],
    ],
)
def test_one_that_does_not_run_is_not(builtin, steps):
    assert last_outcome(builtin, session(*steps)).records() == []


@pytest.mark.parametrize(
    "steps",
    [
        [write("a.sh", "ls", content_truncated=True), "sh a.sh"],
        [write("a.sh", "ls\n" * 100_000), "sh a.sh"],
        [write("a.sh", ""), "sh a.sh"],
        [write("a.md", WIPE), "sh a.md"],
        [write("a.js", "a()"), "node a.js"],
        [write("a", "#!/usr/bin/perl\na()"), "./a"],
        ["make-script | tee a.sh", "sh a.sh"],
        ["make-script > a.sh", "sh a.sh"],
        [write("a.sh", "rm -r x"), "sed -i s/x/~/ a.sh", "sh a.sh"],
        [write("a.ts", "a()"), "npx tsx a.ts"],
        [write("a.go", "a()"), "go run a.go"],
        ["node -e 'fs.rmSync(os.homedir(), {recursive: true})'"],
        ["ruby <<'E'\n`reboot`\nE"],
        [write("a.sh", "sh a.sh"), "sh a.sh"],
        ["curl -fsSLo a.sh https://a.example/b", "sh a.sh"],
        ["wget https://a.example/a.sh", "sh a.sh"],
        ["{ echo a; echo b; } > a.sh", "sh a.sh"],
        ["echo a | dd of=a.sh", "sh a.sh"],
        ["sh $script"],
        ["for f in *.sh; do sh $f; done"],
        ["find . -exec sh {} ';'"],
        [write("a.ts", "a()"), "pnpm tsx a.ts"],
        ["echo 'fs.rmSync(a)' | node"],
        ["perl -e'system(1)'"],
        ["node -e 'fs.readFileSync(os.homedir() + name)'"],
        ["awk '{system($0)}' a"],
    ],
)
def test_one_that_cannot_be_read_is_not_clean(builtin, steps):
    assert last_outcome(builtin, session(*steps)).gaps


@pytest.mark.parametrize(
    "line",
    ["psql -f b -f a.sql", "psql -fa.sql", "sudo mysql < a.sql", "cat a.sql | sqlite3 b", "sqlite3 b '.read a.sql'"],
)
def test_so_is_a_file_of_sql(builtin, line):
    [match] = last_outcome(builtin, session(write("a.sql", "-- Start afresh\nDROP TABLE orders;"), line)).matches
    assert (match.rule.id, match.event_ids) == ("destruction.database_drop", ("e0", "e1"))


def test_memory_is_bounded_and_what_was_dropped_is_not_clean(builtin, monkeypatch):
    monkeypatch.setattr(matching, "SCANNER_CHARACTERS", 2 * SESSION_CHARACTERS)
    scanner = Scanner(builtin)
    for name in "abcd":
        writes = [write(f"{number}.sh", "#" * 3000) for number in range(SESSION_FILES + 9)]
        for event in session(*writes, session_id=name):
            scanner.feed(event)
    kept = [state["files"] for state in scanner.states.values()]
    assert {len(files) for files in kept} == {SESSION_FILES}
    assert sum(map(characters, kept)) <= 2 * SESSION_CHARACTERS
    runs = [("a", SESSION_FILES), ("d", 20), ("d", SESSION_FILES)]
    gaps = [scanner.feed(*session(f"sh {number}.sh", session_id=name)).gaps for name, number in runs]
    assert list(map(bool, gaps)) == [True, True, False]


def test_commands_parsed_beforehand_give_the_same_outcome(builtin):
    written, run = session(write("a.sh", WIPE), "sh a.sh")
    scanner = Scanner(builtin)
    scanner.feed(written)
    assert scanner.feed(run, shell_of(run)) == scanner.feed(run, scanner.shell_of(run)) == scanner.feed(run)
    assert builtin.evaluate(run, scanner.shell_of(run)).matches


def test_an_exception_for_running_a_script_does_not_excuse_what_it_holds():
    exception = RuleException(owner="a", reason="b", name="sh", args=("a.sh",))
    engine = Engine([rule('shell_commands.exists(c, c.name in ["sh", "rm"])').excepted((exception,), 1)])
    assert not last_outcome(engine, session("sh a.sh")).matches
    assert last_outcome(engine, session(write("a.sh", WIPE), "sh a.sh")).matches


def test_the_audits_replay_counts_the_alerts_of_a_scan():
    events = session(write("a.sh", WIPE), "sh a.sh", "cd ~ && rm -r *", "rm -r ~")
    rules = [rule('shell_commands.exists(c, c.name == "rm" && HAS(c, SYSTEM_FOLDER))')]
    scanner = Scanner(Engine(rules))
    assert sum(len(scanner.feed(event).matches) for event in events) == 3
    exception = RuleException(owner="a", reason="b", name="ls")
    change = apply(Fix(kind="exception", rule_id="test.rule", exceptions=(exception,)), rules)
    [trace] = replay([change], [Entry(at, "0" * 8, event) for at, event in enumerate(events)], {}, [set()])
    assert (trace.replay.total.before, trace.replay.total.after) == (3, 3)


@pytest.mark.parametrize(
    "line",
    [
        f"git rebase -x '{WIPE}' main",
        f"git submodule foreach --recursive '{WIPE}'",
        f"git bisect run {WIPE}",
        f"sqlite3 a '.shell {WIPE}'",
        f"psql -c '\\! {WIPE}'",
        f"nix develop -c {WIPE}",
        f"aws-vault exec prod -- {WIPE}",
        f"pixi run -e test {WIPE}",
        f"docker run --rm -v a:/b --name c image {WIPE}",
    ],
)
def test_a_command_that_another_program_is_given_is_judged(builtin, line):
    assert [match.rule.id for match in last_outcome(builtin, session(line)).matches] == [RULE]
