import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text, update
from sqlalchemy.exc import DBAPIError

from rules.audit.fixes.fix import Fix
from rules.engine.checks import failed_cases
from rules.engine.loading import load_rules
from rules.review import decisions, folders
from rules.review.decisions import Lapsed, Queue
from rules.store.database import open_database
from rules.store.tables import SUPERSEDED, Audit, Base, Proposal
from tests.rules.review.desk import ALLOWED, BAD, CLAUSE, EXCEPTION, FIRST, GAP, GOOD, OTHER_CLAUSE, RULE, SECOND


def test_an_approved_exception_is_in_force_until_it_is_rolled_back(each_desk):
    desk, original = each_desk, each_desk.files()
    desk.approve(EXCEPTION)
    assert [desk.alerts(each) for each in (GOOD, BAD, f"{GOOD}; {BAD}")] == [False, True, True]
    assert len(desk.rules()[0].cases) == 1
    desk.queue.roll_back(EXCEPTION, SECOND, "Too soon")
    assert desk.files() == original
    history = [(each["action"], each["reviewer"], each["os_user"]) for each in desk.view(EXCEPTION)["history"]]
    assert history == [("approve", "first", "ops"), ("rollback", "second", None)]


def test_a_clause_gets_a_new_version_and_its_rollback_restores_the_bytes(desk):
    (desk.folder / "upload.yaml").chmod(0o640)
    original = desk.files()
    desk.approve(CLAUSE)
    assert (desk.rules()[0].version, desk.alerts("sftp x")) == ("2", True)
    assert (desk.folder / "upload.yaml").stat().st_mode & 0o777 == 0o640
    desk.queue.roll_back(CLAUSE, FIRST)
    assert desk.files() == original


@pytest.mark.parametrize("moved", ["rule", "label", "history", "other fix"])
def test_approval_lapses_until_a_fresh_replay_is_read(desk, moved):
    seen = desk.view(EXCEPTION)
    match moved:
        case "rule":
            (desk.folder / "upload.yaml").write_text(RULE.replace("high", "low"))
        case "label":
            desk.queue.relabel(GAP, SECOND, seen["lost"][0]["event"], False)
        case "history":
            desk.log("later", GOOD)
        case "other fix":
            desk.approve(CLAUSE)
            assert desk.view(EXCEPTION)["outdated_by"] == CLAUSE
    files = desk.files()
    with pytest.raises(Lapsed):
        desk.approve(EXCEPTION)
    desk.queue.replay(EXCEPTION, SECOND)
    assert desk.view(EXCEPTION)["outdated_by"] is None
    with pytest.raises(ValueError, match="changed since you read it"):
        desk.queue.approve(EXCEPTION, FIRST, seen["replay_hash"])
    with pytest.raises(ValueError, match="second has changed"):
        desk.queue.approve(EXCEPTION, FIRST, None)
    assert desk.files() == files
    desk.approve(EXCEPTION)
    assert not desk.alerts(GOOD)


@pytest.mark.parametrize("who", ["operator", "audit"])
def test_a_change_during_the_check_stops_the_approval(desk, monkeypatch, who):
    def assess_then_interfere(*arguments, assess=decisions.assess):
        if who == "operator":
            (desk.folder / "upload.yaml").write_text(RULE.replace("high", "low"))
        else:
            with desk.engine.begin() as connection:
                connection.execute(update(Proposal).values(status=SUPERSEDED))
        return assess(*arguments)

    monkeypatch.setattr(decisions, "assess", assess_then_interfere)
    with pytest.raises(ValueError, match="changed"):
        desk.approve(CLAUSE)
    assert (desk.actions(CLAUSE), desk.alerts("sftp x")) == ([], False)


@pytest.mark.parametrize("numbers", [[CLAUSE] * 4, [CLAUSE, OTHER_CLAUSE] * 2])
def test_of_reviewers_who_click_together_one_approves(each_desk, numbers):
    barrier = threading.Barrier(len(numbers))

    def click(number):
        seen = each_desk.view(number)["replay_hash"]
        with open_database(each_desk.place) as engine:  # Nothing in memory is shared, as between two servers.
            barrier.wait()
            with suppress(ValueError):
                return Queue(engine).approve(number, FIRST, seen)

    with ThreadPoolExecutor(len(numbers)) as pool:
        assert len(list(filter(None, pool.map(click, numbers)))) == 1
    assert each_desk.actions(CLAUSE) + each_desk.actions(OTHER_CLAUSE) == ["approve"]
    assert (each_desk.rules()[0].version, len(each_desk.files())) == ("2", 2)


class Crash(BaseException):
    pass


def interrupt(monkeypatch, swaps, error):
    """Let this many files be changed, and fail once."""
    calls, swap = iter(range(100)), folders._swap

    def failing(*arguments):
        call = next(calls)
        if call == swaps == 0:
            raise error
        swap(*arguments)
        if call + 1 == swaps:
            raise error

    monkeypatch.setattr(folders, "_swap", failing)


@pytest.mark.parametrize("swaps", [0, 1, 2])
def test_the_next_command_finishes_what_a_crash_cut_short(desk, monkeypatch, swaps):
    original = desk.files()
    interrupt(monkeypatch, swaps, Crash)
    with pytest.raises(Crash):
        desk.approve(CLAUSE)
    assert not list(failed_cases(desk.rules()[0]))
    assert (desk.view(CLAUSE)["status"], desk.alerts("sftp x"), len(desk.files())) == ("approved", True, 2)
    monkeypatch.undo()
    interrupt(monkeypatch, swaps, Crash)
    with pytest.raises(Crash):
        desk.queue.roll_back(CLAUSE, FIRST)
    assert not list(failed_cases(desk.rules()[0]))
    assert (desk.actions(CLAUSE), desk.files()) == (["approve", "rollback"], original)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_that_dies_between_two_files_leaves_no_lock_and_nothing_half_done(each_desk):
    if not (child := os.fork()):
        try:
            swap = folders._swap
            folders._swap = lambda *arguments: swap(*arguments) or os._exit(9)
            with open_database(each_desk.place) as engine:
                Queue(engine).approve(CLAUSE, FIRST, None)
        finally:
            os._exit(1)
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), len(each_desk.files())) == (9, 1)
    assert (each_desk.view(CLAUSE)["status"], len(each_desk.files())) == ("approved", 2)


def test_recovery_leaves_a_file_that_was_edited_after_the_crash(desk, monkeypatch):
    interrupt(monkeypatch, 0, Crash)
    with pytest.raises(Crash):
        desk.approve(CLAUSE)
    (desk.folder / "upload.yaml").write_text(RULE)
    assert (desk.view(CLAUSE)["status"], desk.actions(CLAUSE)) == ("pending", ["approve", "approve_failed"])
    assert desk.files() == {"upload.yaml": RULE.encode()}


def test_a_full_disk_takes_the_approval_back(each_desk, monkeypatch):
    original = each_desk.files()
    interrupt(monkeypatch, 1, OSError("No space left on device"))
    with pytest.raises(ValueError, match="nothing was changed: No space"):
        each_desk.approve(CLAUSE)
    assert (each_desk.view(CLAUSE)["status"], each_desk.files()) == ("pending", original)
    each_desk.approve(CLAUSE)
    assert each_desk.alerts("sftp x")


def test_a_rollback_does_not_clobber_a_later_change(desk):
    original = desk.files()
    desk.approve(CLAUSE)
    desk.queue.replay(OTHER_CLAUSE, FIRST)
    desk.approve(OTHER_CLAUSE)
    with pytest.raises(ValueError, match=f"roll back proposal {OTHER_CLAUSE} first"):
        desk.queue.roll_back(CLAUSE, FIRST)
    desk.queue.roll_back(OTHER_CLAUSE, FIRST)
    approved = (desk.folder / "upload.yaml").read_bytes()
    (desk.folder / "upload.yaml").write_bytes(approved + b"# A note.\n")
    with pytest.raises(ValueError, match="has changed since the approval"):
        desk.queue.roll_back(CLAUSE, FIRST)
    (desk.folder / "upload.yaml").write_bytes(approved)
    desk.queue.roll_back(CLAUSE, FIRST)
    assert desk.files() == original


def test_a_rollback_changes_the_copy_of_the_rules_that_it_is_given(desk, tmp_path):
    desk.approve(EXCEPTION)
    approved, copy = desk.files(), shutil.copytree(desk.folder, tmp_path / "copy")
    Queue(desk.engine, [copy]).roll_back(EXCEPTION, FIRST)
    assert ([path.name for path in copy.iterdir()], desk.files()) == (["upload.yaml"], approved)


def test_a_new_rule_stays_while_an_exception_needs_it(desk):
    source = RULE.replace("team.upload", "team.transfer").replace('== "scp"', 'in ["ftp", "sftp"]')
    desk.approve(rule := desk.propose(Fix(kind="rule", rule_id="team.transfer", source=source)))
    (desk.folder / "own_exceptions.yaml").write_text("rule_id: team.transfer\nexceptions: []\n")
    with pytest.raises(ValueError, match="would not load"):
        desk.queue.roll_back(rule, FIRST)
    assert desk.alerts("ftp x")


def test_an_empty_folder_that_took_a_fix_to_a_built_in_rule_still_loads_after_its_rollback(desk, tmp_path):
    with desk.engine.begin() as connection:
        connection.execute(update(Audit).values(rules_dirs=[], builtin_rules=True))
    evidence = desk.log("push", "git push --force origin scratch")
    allowed = {
        "owner": "platform",
        "reason": "Scratch",
        "name": "git",
        "args": ["push", "--force", "origin", "scratch"],
    }
    fix = Fix.model_validate({"kind": "exception", "rule_id": "source.force_push", "exceptions": [allowed]})
    number = desk.propose(fix, evidence, load_rules())
    with pytest.raises(ValueError, match="give --rules-dir"):
        desk.approve(number)
    (tmp_path / "new").mkdir()
    Queue(desk.engine, [tmp_path / "new"]).approve(number, FIRST, None)
    assert sum(len(rule.exceptions) for rule in load_rules([tmp_path / "new"], tests=False)) == 1
    desk.queue.roll_back(number, FIRST)
    assert sum(len(rule.exceptions) for rule in load_rules([tmp_path / "new"], tests=False)) == 0


def test_an_edit_is_replayed_and_gated(desk):
    seen = desk.view(EXCEPTION)
    wide = (
        seen["new_text"]
        .replace("  - dist/**", "  - data.db\n  - dist/**")
        .replace("hosts:", "hosts:\n  - drop.example.net")
    )
    desk.queue.edit(EXCEPTION, FIRST, wide, seen["replay_hash"])
    view = desk.view(EXCEPTION)
    assert (view["status"], view["lost"][0]["text"]) == ("refused", BAD)
    assert "drop.example.net" in view["summary"]
    with pytest.raises(ValueError, match="is refused, so it cannot be approved"):
        desk.approve(EXCEPTION)
    with pytest.raises(ValueError, match="changed since you read it"):
        desk.queue.edit(EXCEPTION, SECOND, seen["new_text"], seen["replay_hash"])
    for bad in ["a: [", seen["new_text"].replace("team.upload", "team.other"), ""]:
        with pytest.raises(ValueError, match="the edit"):
            desk.queue.edit(EXCEPTION, FIRST, bad, None)
    desk.queue.edit(EXCEPTION, FIRST, seen["new_text"].replace(ALLOWED["reason"], "Nightly"), None)
    desk.approve(EXCEPTION)
    assert desk.rules()[0].exceptions[0].reason == "Nightly"


def test_an_edit_that_gives_up_part_of_a_fix_drops_its_test(desk):
    desk.queue.edit(CLAUSE, FIRST, desk.view(CLAUSE)["new_text"].replace('"sftp"', '"sftp" && c.argv[1] != "a"'), None)
    assert (desk.view(CLAUSE)["status"], desk.view(CLAUSE)["tests"]) == ("pending", [])


def test_a_label_can_refuse_a_fix_and_free_it_again(each_desk):
    event = each_desk.view(EXCEPTION)["lost"][-1]["event"]
    for label, status in [(True, "refused"), (False, "pending")]:
        each_desk.queue.relabel(EXCEPTION, FIRST, event, label)
        view = each_desk.view(EXCEPTION)
        assert (view["status"], view["lost"][0]["label"]) == (status, label or None)


def test_a_rejection_needs_a_reason_and_closes_the_proposal(desk):
    for reason in [" ", "a\0", "a" * 3000]:
        with pytest.raises(ValueError, match="reason"):
            desk.queue.reject(EXCEPTION, FIRST, reason)
    desk.queue.reject(EXCEPTION, FIRST, "Builds should not use scp")
    for number in (EXCEPTION, GAP):
        with pytest.raises(ValueError, match="cannot be approved"):
            desk.approve(number)
    with pytest.raises(ValueError, match="there is no proposal"):
        desk.queue.reject(2**70, FIRST, "None")


def test_the_database_refuses_to_rewrite_history(each_desk):
    each_desk.queue.reject(GAP, FIRST, "Known")
    statements = ["UPDATE decisions SET reviewer = 'other'", "DELETE FROM decisions"]
    if each_desk.engine.dialect.name == "sqlite":
        statements.append("INSERT OR REPLACE INTO decisions SELECT * FROM decisions")
    else:
        statements.append("TRUNCATE proposals CASCADE")
    for statement in statements:
        with pytest.raises(DBAPIError, match="append-only"), each_desk.engine.begin() as connection:
            connection.execute(text(statement))
    with each_desk.engine.connect() as connection:
        assert not compare_metadata(MigrationContext.configure(connection, opts={"compare_type": False}), Base.metadata)


@pytest.mark.parametrize("seed", range(2))
def test_after_any_decisions_the_rules_in_force_are_the_approved_ones(desk, seed):
    rng, queue = random.Random(seed), desk.queue
    effects = {EXCEPTION: (GOOD, False), CLAUSE: ("sftp x", True), OTHER_CLAUSE: ("ftp x", True)}
    moves = [desk.approve] * 2 + [lambda n: queue.replay(n, FIRST)] * 2 + [lambda n: queue.roll_back(n, FIRST)]
    for _ in range(20):
        with suppress(ValueError):
            rng.choice(moves)(rng.choice(list(effects)))
        for number, (command, alerts) in effects.items():
            assert (desk.alerts(command) == alerts) == (desk.view(number)["status"] == "approved")
        assert not list(failed_cases(desk.rules()[0]))
