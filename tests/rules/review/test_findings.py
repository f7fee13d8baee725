import re

import pytest

from rules.engine.documents import write_yaml
from rules.review import findings
from rules.store.history import entries
from tests.rules.review.samples import BUILDS, DANGEROUS, open_sampled

CHAIN = {
    "id": "team.chain",
    "version": "1",
    "title": "Packed, then sent",
    "severity": "high",
    "sequence": {
        "within_events": 200,
        "steps": [{"expr": f'event.command.startsWith("{program}")'} for program in ("tar", "scp")],
    },
}


@pytest.fixture
def site(tmp_path, either_database):
    with open_sampled(tmp_path, either_database) as site:
        (site.rules_dir / "chain.yaml").write_text(write_yaml(CHAIN))
        site.log("long", 20, "tar cf a.tar src", *(f"rm file-{number}" for number in range(60)), "scp a.tar far:")
        site.audit(token_budget=0)
        yield site


def listed(client, query):
    page = client.get(f"/findings?{query}")
    assert page.status_code == 200
    return re.findall(r"<pre><span>(.*?)</span></pre>", page.text)


def test_findings_are_grouped_filtered_and_all_can_be_reached(site, monkeypatch):
    client = site.client()
    assert listed(client, "") == listed(client, "severity=high") == ["scp a.tar far:"]
    assert listed(client, "severity=low")[:3] == ["rm file-59", "rm file-58", "rm file-57"]
    assert listed(client, "rule=team.rule&since=2020-01-02&until=2020-01-04T10:00%2B01:00") == [BUILDS[2], BUILDS[1]]
    for nothing in ("severity=critical", "rule=gone%00", "since=2021-01-01", "rule=team.rule&page=9"):
        assert listed(client, nothing) == []
    assert client.get("/findings?since=yesterday").status_code == 400
    assert client.get("/findings?page=0").status_code == client.get("/events/99999").status_code == 404

    [session] = re.findall(r"session=([0-9a-f]+)", client.get("/findings?rule=team.rule").text)
    pages = [listed(client, f"rule=team.rule&session={session}&page={page}") for page in (1, 2)]
    assert pages[0] + pages[1] == [f"rm file-{number}" for number in reversed(range(60))]
    monkeypatch.setattr(findings, "SESSIONS_A_PAGE", 2)
    assert listed(client, "rule=team.rule&page=2")[0] == DANGEROUS

    with site.queue.reading() as db:
        [sent] = entries(db, site.numbers("scp a.tar far:"))
        timeline = findings.timeline(db, sent)
    assert [step.text for step in timeline.chain] == ["tar cf a.tar src"]
    assert (timeline.earlier, len(timeline.steps), timeline.later) == (*site.numbers("rm file-39"), 21, None)
    assert "tar cf a.tar src" in client.get(f"/events/{sent.id}").text

    # A later audit's findings take the place of the earlier ones.
    (site.rules_dir / "chain.yaml").unlink()
    site.audit(token_budget=0)
    with site.queue.reading() as db:
        assert [(rule.id, count) for rule, count in findings.by_rule(db, findings.Period())] == [("team.rule", 68)]
