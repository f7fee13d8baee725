import json
import shutil

import pytest
from typer.testing import CliRunner

import tamis.commands.review  # noqa: F401
from rules.engine.matching import Engine
from rules.engine.rule import parse_rule
from rules.review.accounts import Reviewer, os_user
from rules.review.decisions import Queue
from tamis.cli import app
from tests.rules.helpers import command
from tests.rules.review.desk import BAD, CLAUSE, EXCEPTION, FIRST, GAP, GOOD, WIDER


def review(desk, *arguments, status=0, **env):
    result = CliRunner().invoke(
        app, ["review", *map(str, arguments), "--db", desk.place], env=env, catch_exceptions=False
    )
    assert result.exit_code == status, result.stderr
    return result.stderr if status == 2 else result.stdout


def records(desk, *arguments, **options):
    return [json.loads(line) for line in review(desk, *arguments, **options).splitlines()]


def test_the_command_line_does_what_the_pages_do(each_desk, tmp_path):
    desk, original = each_desk, each_desk.files()
    listed = [(each["id"], each["rule_id"], each["status"], each["impact"]) for each in records(desk, "list")]
    assert (listed[0], listed[-1]) == ((EXCEPTION, "team.upload", "pending", 2), (GAP, None, "noted", 0))
    (shown,) = records(desk, "show", EXCEPTION)
    event = shown["lost"][0]["event"]
    assert records(desk, "relabel", EXCEPTION, event, "needs-review", status=1)[0]["status"] == "refused"
    assert "labelled true" in review(desk, "approve", EXCEPTION, status=2)
    review(desk, "relabel", EXCEPTION, event, "routine")
    (tmp_path / "edit.yaml").write_text(shown["new_text"].replace("Builds", "Nightly"), "utf-8-sig", newline="\r\n")
    review(desk, "edit", EXCEPTION, tmp_path / "edit.yaml")
    assert "since you read it" in review(desk, "approve", EXCEPTION, "--replay", shown["replay_hash"], status=2)
    (approved,) = records(desk, "approve", EXCEPTION, "--rules-dir", desk.folder)
    assert (approved["status"], len(approved["files"]), desk.alerts(GOOD)) == ("approved", 2, False)
    assert "tamis review replay" in review(desk, "approve", CLAUSE, status=2)
    review(desk, "replay", CLAUSE)
    review(desk, "reject", CLAUSE, "--reason", "Too wide")
    review(desk, "rollback", EXCEPTION, "--reviewer", "lead", USER="someone", LOGNAME="someone")
    assert desk.files() == original
    assert [each["id"] for each in records(desk, "list", "--status", "rejected")] == [CLAUSE]
    last = records(desk, "history")[-1]
    assert (last["action"], last["reviewer"], last["os_user"]) == ("rollback", "lead", os_user())


def test_once_accounts_exist_each_change_needs_a_token(desk):
    token = records(desk, "add-account", "security")[0]["token"]
    changes = [
        ("approve", 1),
        ("reject", 1, "--reason", "No"),
        ("rollback", 1),
        ("replay", 1),
        ("relabel", 1, 2, "routine"),
    ]
    changes += [("edit", 1, desk.folder / "upload.yaml"), ("add-account", "agent"), ("remove-account", "security")]
    for arguments in changes:
        assert "give your token" in review(desk, *arguments, "--reviewer", "security", status=2)
    assert "no account" in review(desk, "approve", 1, "--token", "tamis_guess", status=2)
    assert "not that of lead" in review(desk, "approve", 1, "--reviewer", "lead", status=2, TAMIS_TOKEN=token)
    assert "last account" in review(desk, "remove-account", "security", status=2, TAMIS_TOKEN=token)
    review(desk, "approve", 1, TAMIS_TOKEN=token)
    review(desk, "add-account", "lead", TAMIS_TOKEN=token)
    review(desk, "remove-account", "security", TAMIS_TOKEN=token)
    assert records(desk, "accounts") == [{"name": "lead"}]
    history = records(desk, "history")
    assert [each["action"] for each in history] == ["add_account", "approve", "add_account", "remove_account"]
    assert (history[1]["reviewer"], history[1]["os_user"]) == ("security", os_user())


def test_a_named_example_is_overruled_and_the_history_says_which(desk):
    first, *others = desk.edit(EXCEPTION, *WIDER, by=Reviewer(os_user(), "cli"))["dangers"]
    assert first["action"] in review(desk, "show", EXCEPTION, "--text")
    assert "no longer alert" in review(desk, "approve", EXCEPTION, status=2)
    assert "no example named" in review(desk, "overrule", EXCEPTION, GOOD, "--reason", "Ours", status=2)
    assert "give a reason" in review(desk, "overrule", EXCEPTION, first["name"], "--reason", " ", status=2)
    review(desk, "overrule", EXCEPTION, first["action"], "--reason", "Our own server", status=1)
    review(desk, "overrule", EXCEPTION, *(example["name"] for example in others), "--reason", "Likewise")
    review(desk, "approve", EXCEPTION)
    assert not desk.alerts(first["action"])
    overruling = records(desk, "history", EXCEPTION)[1]
    assert (overruling["action"], overruling["reason"]) == ("overrule", "Our own server")
    assert overruling["details"]["examples"] == [{"name": first["name"], "action": first["action"]}]


def test_a_label_against_an_approved_fix_brings_a_warning_and_the_fix_can_come_back(desk):
    review(desk, "approve", EXCEPTION)
    event = desk.view(EXCEPTION)["lost"][0]["event"]
    assert records(desk, "relabel", EXCEPTION, event, "needs-review", status=1)[0]["lost_true"] == 1
    text = review(desk, "show", EXCEPTION, "--text")
    assert f"tamis review rollback {EXCEPTION}" in text and "No alert labelled true is lost" not in text
    assert "cannot be reopened" in review(desk, "reopen", EXCEPTION, status=2)
    review(desk, "rollback", EXCEPTION)
    assert records(desk, "reopen", EXCEPTION, status=1)[0]["failed_gates"] == ["true_alerts"]
    review(desk, "relabel", EXCEPTION, event, "routine")
    review(desk, "approve", EXCEPTION)
    assert not desk.alerts(GOOD)
    review(desk, "rollback", EXCEPTION)
    assert desk.alerts(GOOD)


def test_a_missing_folder_of_rules_is_an_error_and_is_not_made(desk, tmp_path):
    for arguments in [("approve", EXCEPTION), ("list",)]:
        assert "no such folder" in review(desk, *arguments, "--rules-dir", tmp_path / "rulse", status=2)
    running = Queue(desk.engine, [desk.folder])
    shutil.rmtree(desk.folder)
    assert "not here" in review(desk, "approve", EXCEPTION, status=2)
    with pytest.raises(ValueError, match="no such folder"):
        running.approve(EXCEPTION, FIRST, None)
    assert not desk.folder.exists() and not (tmp_path / "rulse").exists()


def test_log_text_cannot_steer_the_terminal_or_pass_for_our_lines(desk):
    for number in (EXCEPTION, GAP):
        text, line = (review(desk, "show", number, form) for form in ("--text", "--json"))
        assert all(each.isprintable() for each in (text + line).split("\n"))
        assert r"\x1b[2J\x9b\u202e\x00" in text
        assert "      | Gates pass" in text.split("\n")
    assert desk.view(EXCEPTION)["replay_hash"] in review(desk, "show", EXCEPTION, "--text")


def test_an_export_is_one_plain_rule_that_excuses_no_chained_command(desk):
    pending = review(desk, "export", EXCEPTION)
    desk.approve(EXCEPTION)
    assert review(desk, "export", EXCEPTION) == pending
    engine = Engine([parse_rule(pending)])
    alerts = [bool(engine.evaluate(command(each)).matches) for each in (GOOD, BAD, f"{GOOD} && {BAD}")]
    assert alerts == [False, True, True]
    assert "cannot be exported" in review(desk, "export", GAP, status=2)
