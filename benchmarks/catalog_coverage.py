"""How many of the risky commands in numbat's tests the catalog alerts on, and how many ordinary ones.

    python benchmarks/catalog_coverage.py NUMBAT_FOLDER [--ordinary COMMANDS.jsonl...] [--misses OUT.jsonl]

NUMBAT_FOLDER holds numbat's source and its program, `numbat`. The commands are the strings of its rule tests. The
program itself says which are risky (one of its rules fires), and a fixed pattern which are for Windows, so that no
change to Tamis moves the count. Each command is a session of its own, and none is run.
"""

import argparse
import ast
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import orjson

from benchmarks.rule_engine import flagged, run, write_log
from rules.engine.loading import load_rules
from rules.engine.matching import Engine, Outcome
from streams.agents.events import Event

GO_STRING = re.compile(r'//[^\n]*|`([^`]*)`|("(?:[^"\\\n]|\\.)*")')
BEFORE_A_LABEL = re.compile(r"(\{\s*|name:\s*|write\(|FilePath:\s*|URL:\s*|t\.\w+\()$")
WINDOWS = re.compile(
    r"(^|[;|] *)([A-Z][a-z]+-[A-Z]|(net|reg|rd|del|icacls|taskkill|schtasks|cmd|pwsh|powershell)\b)"
    r"|\b[A-Z]:\\|\$env:|\$HOME\\|%[A-Z]{4,}%|\.exe\b"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("numbat", type=Path)
    parser.add_argument("--ordinary", nargs="+", type=Path, default=[], help="Each line holds a `command`.")
    parser.add_argument("--misses", type=Path, help="Where to write the risky commands that get no finding.")
    options = parser.parse_args()
    engine = Engine(load_rules(tests=False))
    risky = numbat_verdicts(options.numbat)
    posix = [command for command in risky if not WINDOWS.search(command)]
    report("risky POSIX commands", judge(engine, posix))
    report("risky Windows commands", judge(engine, [command for command in risky if command not in posix]))
    for path in options.ordinary:
        commands = dict.fromkeys(orjson.loads(line)["command"] for line in path.read_bytes().splitlines())
        report(path.name, judge(engine, list(commands)))
    if options.misses:
        missed = [outcome.event.command for outcome in judge(engine, posix) if not outcome.matches]
        rows = [{"command": command, "numbat": sorted(risky[command])} for command in missed]
        options.misses.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))


def test_strings(folder: Path) -> list[str]:
    """The strings of the Go tests, but for the names of cases, paths and messages."""
    strings = []
    for path in sorted(folder.glob("rules/*_test.go")):
        source = path.read_text()
        for match in GO_STRING.finditer(source):
            if match.lastindex and not BEFORE_A_LABEL.search(source[max(match.start() - 20, 0) : match.start()]):
                strings.append(ast.literal_eval(match[2]) if match[2] else match[1])
    return [string for string in dict.fromkeys(strings) if string.strip()]


def numbat_verdicts(folder: Path) -> dict[str, set[str]]:
    """The rules of numbat that fire on each string."""
    commands, verdicts = test_strings(folder), defaultdict(set)
    with tempfile.TemporaryDirectory() as name:
        program = [str(folder / "numbat"), "scan", "--path"]
        for rule_id, position in sorted(flagged(run(program, write_log(Path(name), commands, 1))[0])):
            verdicts[commands[position]].add(rule_id)
    return verdicts


def judge(engine: Engine, commands: list[str]) -> list[Outcome]:
    return [engine.evaluate(Event(event_type="command.exec", command=command)) for command in commands]


def report(name: str, outcomes: list[Outcome]) -> None:
    alerts = sum(bool(outcome.matches) for outcome in outcomes)
    unread = sum(bool(outcome.gaps) and not outcome.matches for outcome in outcomes)
    print(f"{name}: {alerts:,} of {len(outcomes):,} alert ({alerts / len(outcomes):.2%}); {unread:,} more not analysed")


if __name__ == "__main__":
    main()
