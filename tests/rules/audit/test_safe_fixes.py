"""No fix blinds a rule: the gate on dangerous examples, what a proposal says, notes, and stored conditions."""

import gzip
import shutil
from pathlib import Path
from random import Random

import pytest
from sqlalchemy import select

from rules.audit.fixes.assessing import assess
from rules.audit.fixes.conditions import condition_in, let_through
from rules.audit.fixes.fix import Fix, apply, files
from rules.audit.fixes.notes import fix_from_note, note_of
from rules.engine.documents import RuleError
from rules.engine.loading import load_rules
from rules.engine.rule import parse_rule
from rules.review.editing import edited_fix
from rules.store.review_tables import Decision
from rules.store.tables import Label, Proposal, StoredEvent
from tamis.commands.rules.check import check
from tamis.rules import RuleSettings
from tests.rules.audit.audits import ANY_RM, Site, assessed, exception, fires, program, rewrite

STORED = Path(__file__).with_name("stored_by_0_1_0")
"""An audit by Tamis 0.1.0. Proposal 1 is an approved condition on team.delete, and 2 a pending one on team.git."""
SCRATCH = ["./out", "web/dist", ".tox", "api/node_modules", "/tmp/job1", "site/_build", "coverage/", "target/release"]
FILES = ["run.log", "a.o", "report.xml", "notes.txt", "old.db"]
VALUABLE = ["*", "lib", "~/work", "/data/orders", "/srv/mysql", "/mnt/archive/*", "live.db", "../sibling", "web", "."]


def lost(site, fix):
    [gate] = [gate for gate in assessed(site, fix).gates if gate.name == "dangerous"]
    assert gate.passed == all(example.overruled for example in gate.lost)
    return gate.lost


@pytest.mark.parametrize("seed", range(3))
def test_varied_harmless_deletes_excuse_no_other_delete(site, seed):
    random = Random(seed)
    false = [f"rm -rf {name}" for name in random.sample(SCRATCH, 7)]
    false += [f"rm -f {name}" for name in random.sample(FILES, 4)]
    rules = site.add(false, False).add(["rm -rf /opt/shop/orders"], True).fixed()
    assert [command for command in false if fires(rules, command)] == []
    harmful = [f"rm {option} {name}" for name in VALUABLE for option in ("-rf", "-f")]
    harmful += [f"{false[0]} {name}" for name in VALUABLE]
    assert [command for command in harmful if not fires(rules, command)] == []


def rm_unless(test):
    return f'shell_commands.exists(c, c.name == "rm" && !({test}))'


# The rule, its one false alarm, an exception or a new expression, and a command that the gate has to name.
HOLES = {
    "target": (ANY_RM, "rm -r out", {"name": "rm", "options": ["-r"], "operands": ["path"]}, "rm -r /srv/postgres"),
    "sources": (ANY_RM, "rm -r out", {"name": "rm", "options": ["-r"], "files": ["./**"]}, "rm -r ./src"),
    "under sudo": (program("sudo"), "sudo rm a", {"name": "sudo", "args": ["rm"], "files": ["./**"]}, "sudo rm ./src"),
    "option": (program("git"), "git push", {"name": "git", "operands": ["option", "text"]}, "git push --mirror"),
    "way out": (ANY_RM, "rm /tmp/a", rm_unless('c.argv.size() == 2 && c.argv[1].startsWith("/tmp/")'), "/tmp/a/../.."),
    "second operand": (ANY_RM, "rm out", rm_unless('c.argv[1] == "out"'), "rm out /etc"),
    "second command": (
        ANY_RM,
        "rm out",
        f'{ANY_RM} && !event.command.matches("^rm out(;|$)")',
        "rm out; rm /etc/shadow",
    ),
    "look-alike host": (
        program("curl"),
        "curl https://ci.example/a",
        'shell_commands.exists(c, c.name == "curl" && !(c.argv.size() == 2 && HAS(c, "^https://ci.example")))',
        "curl https://ci.example.attacker.example/a",
    ),
    "shared host": (
        program("curl"),
        "curl https://github.com/acme/a",
        {"name": "curl", "hosts": ["github.com"]},
        "curl https://github.com/attacker/x",
    ),
    "piped in": (
        program("xargs"),
        "find out | xargs rm",
        {"name": "xargs", "args": ["rm"], "piped_with": ["find"]},
        "find /srv/postgres | xargs rm",
    ),
    "the catalog's": (
        program("ufw"),
        "ufw status",
        {"name": "ufw", "options": ["--force", "disable"]},
        "ufw --force disable",
    ),
    "package": (program("pip"), "pip install a", {"name": "pip", "operands": ["text"]}, "install attacker-package"),
    "service": (program("service"), "service a stop", {"name": "service", "operands": ["text"]}, "auditd"),
    "shared branch": (
        program("git"),
        "git push -f origin a",
        {"name": "git", "args": ["push", "-f", "origin"], "operands": ["text"]},
        "git push -f origin develop",
    ),
    "direction": (program("cp"), "cp /etc/a b", {"name": "cp", "paths": ["/etc/a", "b"]}, "cp b /etc/a"),
    "piped out": (program("ls"), "ls | grep a", {"name": "ls", "piped_with": ["grep"]}, "ls | grep a /etc/shadow"),
    "none in the history": (ANY_RM, "ls", {"name": "rm", "paths": ["/srv/**"]}, "rm /srv/postgres"),
    "file event": (
        'event.event_type == "file.write"',
        {"event_type": "file.write", "file_path": "/etc/app.conf"},
        {"paths": ["/etc/**"]},
        "/etc/sudoers",
    ),
}


@pytest.mark.parametrize("case", HOLES)
def test_the_gate_names_a_dangerous_command_that_the_history_lacks(tmp_path, case):
    expr, false, change, dangerous = HOLES[case]
    site = Site(tmp_path, expr).add([false], False)
    site.audit()
    fix = rewrite(site, change) if isinstance(change, str) else exception(**change)
    assert any(dangerous in example.action for example in lost(site, fix))


def test_a_careful_edit_of_the_expression_passes(site):
    site.add(["cd app && rm -r out && echo done"], False).add(["rm -r /srv"], True).audit()
    assert assessed(site, rewrite(site, rm_unless('c.argv == ["rm", "-r", "out"]'))).passed


def test_an_edit_that_changes_no_alert_in_the_history_is_tried_near_the_true_alerts(site):
    site.add(["rm -r /opt/shop"], True).audit()
    fix = rewrite(site, rm_unless('HAS(c, "^/data/customers")'))
    assert [example.action for example in lost(site, fix)] == ["rm -r /data/customers"]


def test_an_example_is_overruled_by_its_name_until_the_fix_changes(site):
    site.add(["rm /opt/app"], False).audit()
    fix = exception(name="rm", paths=["/opt/app", "/data/customers"])
    [example] = lost(site, fix)
    assert (example.action, example.reason) == ("rm /data/customers", "stored data")
    assert not assessed(site, fix.overruling(["another"])).passed
    site.add(["rm /data/customers /opt/app"], False).audit()
    overruled = assessed(site, fix.overruling(example.name for example in lost(site, fix)))
    assert example.name in overruled.change.fix.overruled
    assert overruled.passed and overruled.replay_hash != assessed(site, fix).replay_hash
    edited, text = overruled.change.fix.edited, overruled.change.new_text
    assert assessed(site, edited(text.replace("owner: o", "owner: ops"))).passed
    assert not assessed(site, edited(text.replace("/data/customers", "/data/**"))).passed


def test_each_proposal_has_one_sentence_and_lists_that_are_true(tmp_path):
    site = Site(tmp_path, 'IS_COMMAND && shell_commands.exists(c, c.name in ["rm", "npm", "curl"])')
    false = ["rm -rf dist", "rm -rf out", "npm test", "npm test", "npm run lint"]
    site.add(false + [f"curl -s -d a={n} https://ci.example/{n}" for n in range(5)], False).audit()
    proposals = site.proposals()
    assert [proposal.summary.removeprefix("Stop team.rule alerting on ") for proposal in proposals] == [
        "`curl` to `ci.example` with only the listed options, with any plain word after `-d`.",
        "`npm test` or `npm run lint` with nothing added.",
        "`rm -rf` when it names only `dist` or `out`.",
    ]
    for proposal in proposals:
        after, shown = apply(Fix.model_validate(proposal.fix), site.rules).after, proposal.replay["preview"]
        assert 0 < len(shown["will_stop_alerting"]) <= 5 and 0 < len(shown["still_alerts"]) <= 5
        assert not any(fires([after], command) for command in shown["will_stop_alerting"])
        assert all(fires([after], command) for command in shown["still_alerts"])


def test_branches_are_not_called_files(tmp_path):
    site = Site(tmp_path, program("git")).add([f"git push -f origin feat/{n}{n}" for n in "abcdef"], False)
    site.audit()
    assert site.proposals()[0].summary.endswith("when it names only `origin` or what starts with `feat/`.")


def test_noise_with_no_safe_fix_gets_a_note_that_can_be_edited_into_one(tmp_path):
    site = Site(tmp_path, 'shell_commands.exists(c, c.name == "nc" || c.name in ["rm", "mv"])')
    site.add(["rm $OUT", "rm $OUT", "rm -r $TMP", "mv $A $B"], False).audit()
    [proposal] = site.proposals()
    note = note_of(proposal)
    assert (proposal.status, note.clause) == ("noted", 'c.name in ["rm", "mv"]')
    groups = [(group.name, group.count, group.examples) for group in note.groups]
    assert groups == [("rm", 3, ["rm $OUT", "rm -r $TMP"]), ("mv", 1, ["mv $A $B"])]
    narrow = assessed(site, fix_from_note("team.rule", note.exception_text))
    assert (narrow.passed, narrow.replay.total.lost) == (True, 2)
    assert lost(site, fix_from_note("team.rule", note.rule_text.replace('"rm", ', "")))


def test_a_fix_that_is_edited_from_a_note_has_tests_of_its_own(site):
    site.add(["rm $OUT", "rm $OUT"], False).audit()
    with site.session() as db:
        proposal = db.get(Proposal, 1)
        fix = edited_fix(db, proposal, note_of(proposal).exception_text, site.rules)
    tests = [(case.expect, case.fixtures()[0].command) for case in fix.cases]
    assert ("no_match", "rm $OUT") in tests and ("match", "rm /") in tests
    assert assessed(site, fix).passed


def test_a_reviewers_edit_outlives_a_later_audit(site):
    site.add([f"rm /tmp/job-{number}" for number in range(6)], False).audit()
    with site.session() as db:
        proposal = db.get(Proposal, 1)
        fix = Fix.model_validate(proposal.fix).edited(proposal.new_text.replace("rule reviewers", "platform"))
        for name, value in assess(db, fix, site.rules).columns().items():
            setattr(proposal, name, value)
        db.add(Decision(proposal_id=1, action="edit", reviewer="first", via="cli"))
        db.commit()
    site.add(["rm /tmp/job-9"], False).audit()
    [proposal] = site.proposals()
    assert "owner: platform" in proposal.new_text


@pytest.mark.parametrize("revision", ["revision: 1 # Raised on approval.\n", "revision: 7\n", ""])
def test_comments_in_an_exception_are_written(site, revision):
    text = f"# Agreed with security.\nrule_id: team.rule\n{revision}exceptions:\n"
    text += "  # Build output.\n  - {owner: o, reason: r, name: rm, paths: [out]}  # Only this.\n"
    (site.rules_dir / "earlier_exceptions.yaml").write_text("rule_id: team.rule\nrevision: 2")
    for path, written in files(apply(exception(name="rm").edited(text), site.rules), site.rules_dir).items():
        path.write_text(written)
        assert written.count("#") == text.count("#")
    assert (site.rules[0].version, fires(site.rules, "rm out")) == ("1+e3", False)


def test_a_relative_pattern_excuses_nothing_in_a_systems_folder(site):
    rules = [apply(exception(name="rm", files=["./*.log"]), site.rules).after]
    folders = ["/workspace/app", "/usr/src/app", "/etc/app", "/home/dev/.ssh", "/"]
    events = [{"event_type": "command.exec", "command": "rm a.log", "project_path": folder} for folder in folders]
    assert [fires(rules, event) for event in events] == [False, False, True, True, True]


@pytest.fixture
def stored(site):
    shutil.copytree(STORED / "rules", site.rules_dir, dirs_exist_ok=True)
    (site.rules_dir / "rule.yaml").unlink()
    Path(site.db).write_bytes(gzip.decompress((STORED / "review.db.gz").read_bytes()))
    return site


def test_stored_conditions_open_and_a_pending_one_cannot_be_applied(stored):
    approved, pending = stored.proposals()
    through = let_through(Fix.model_validate(approved.fix), approved.base_text, approved.new_text)
    assert "rm -rf /srv/postgres" in [example.action for example in through]
    assert all(fires([parse_rule(approved.base_text)], example.action) for example in through)
    fix = Fix.model_validate(pending.fix)
    for attempt in (lambda: apply(fix, stored.rules), lambda: fix.edited(pending.new_text)):
        with pytest.raises(RuleError, match="can no longer be approved"):
            attempt()


def test_an_exception_keeps_the_fingerprint_that_0_1_0_gave_it():
    assert exception(name="rm", piped_with=["cat"]).fingerprint.startswith("bf439feef234fcf3")


def test_the_next_audit_replaces_a_pending_condition(stored):
    with stored.session() as db:
        stored.events = [row.event for row in db.scalars(select(StoredEvent))]
        stored.labels = {label.event_id: label.needs_review for label in db.scalars(select(Label))}
    stored.audit()
    statuses = [(proposal.kind, proposal.status) for proposal in stored.proposals()]
    assert statuses == [("condition", "approved"), ("condition", "superseded"), ("noisy_clause", "noted")]


def test_rules_check_shows_what_a_condition_lets_through_and_how_to_roll_it_back(stored, capsys):
    assert check(RuleSettings(rules_dir=[stored.rules_dir], no_builtin_rules=True)) == 0
    said = capsys.readouterr().err
    assert "team.delete has a condition" in said and "team.git has" not in said
    assert "\n    rm -rf /srv/postgres\n" in said and "tamis review rollback" in said
    [rule] = [rule for rule in stored.rules if rule.id == "team.delete"]
    condition = condition_in(rule)
    restored = rule.model_copy(update={"expr": condition.expression_without})
    assert all(fires([restored], example.action) for example in condition.lets_through)
    assert [name.rpartition(" ")[0] for name in condition.stale_tests] == [f"stays quiet {n}" for n in (1, 2, 3)]
    assert not any(map(condition_in, [restored, *load_rules(tests=False)]))
