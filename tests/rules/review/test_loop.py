import json

from fastapi.testclient import TestClient

from rules.engine.loading import load_rules
from rules.engine.matching import Engine
from rules.monitor.reloading import Reloader
from rules.review.access import Access
from rules.review.app import create_app
from rules.review.decisions import Queue
from rules.store.database import open_database
from tamis.audit import audit_logs
from tests.rules.helpers import command
from tests.rules.review.desk import BAD, FIRST, GOOD, RULE

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def test_an_audits_fix_is_shown_masked_and_reaches_the_monitor(tmp_path):
    folder, log, labels, place = (tmp_path / name for name in ("rules", "log.ndjson", "labels.jsonl", "review.db"))
    folder.mkdir()
    (folder / "upload.yaml").write_text(RULE)
    texts = [f"export GITHUB_TOKEN={SECRET}", GOOD, GOOD, GOOD, BAD]
    log.write_bytes(b"\n".join(command(each, event_id=n, session_id="s").to_json() for n, each in enumerate(texts)))
    marks = [{"id": str(n), "labels": {"needs_review": each == BAD}} for n, each in enumerate(texts)]
    labels.write_text("\n".join(map(json.dumps, marks)))
    _, proposal = audit_logs(log, db=place, labels=labels, rules_dir=folder, no_builtin_rules=True)
    monitor = Reloader([folder], lambda: Engine(load_rules([folder], builtin=False, tests=False)))

    def alerts():
        monitor.poll(), monitor.poll()
        return [bool(monitor.engine.evaluate(command(each)).matches) for each in (GOOD, BAD)]

    with open_database(place) as engine:
        queue, access = Queue(engine), Access("http://localhost")
        client = TestClient(create_app(queue, access), access.url)
        assert ">25%<" in client.get(access.first_link("lead")).text
        page = client.get(f"/proposals/{proposal['id']}").text
        assert "GITHUB_TOKEN=[SECRET]" in page and SECRET not in page
        assert alerts() == [True, True]
        queue.approve(proposal["id"], FIRST, None)
        assert alerts() == [False, True]
        queue.roll_back(proposal["id"], FIRST)
        assert alerts() == [True, True]
