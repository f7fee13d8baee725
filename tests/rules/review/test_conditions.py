"""A queue that Tamis 0.1.0 stored, with an approved condition and a pending one."""

import gzip
import re
import shutil
from pathlib import Path

import pytest

from rules.review.decisions import Queue
from rules.store.database import open_database
from tests.rules.review.desk import FIRST, Desk, signed_in

STORED = Path(__file__).parents[1] / "audit" / "stored_by_0_1_0"
APPROVED, PENDING = 1, 2
ATTACK = "rm -rf /srv/postgres"


@pytest.fixture
def desk(tmp_path):
    shutil.copytree(STORED / "rules", tmp_path / "rules")
    (place := tmp_path / "review.db").write_bytes(gzip.decompress((STORED / "review.db.gz").read_bytes()))
    with open_database(place) as engine:
        desk = Desk(place, engine, tmp_path / "rules")
        desk.queue = Queue(engine, [desk.folder])
        yield desk


def test_a_pending_condition_opens_and_cannot_be_approved_by_any_route(desk):
    client, view, files = signed_in(desk), desk.view(PENDING), desk.files()
    page = client.get(f"/proposals/{PENDING}").text
    assert set(re.findall(r'action="/proposals/\d+/(\w+)', page)) == {"reject", "relabel"}
    form = dict(re.findall(r'name="(csrf|replay)" value="(\w+)"', page))
    form |= {"text": view["new_text"], "reason": "Known", "example-a": "on"}
    desk.queue.relabel(PENDING, FIRST, view["lost"][0]["event"], False)
    replies = [client.get(f"/proposals/{PENDING}/export")]
    for action in ("approve", "replay", "edit", "overrule", "reject", "reopen"):
        replies.append(client.post(f"/proposals/{PENDING}/{action}", data=form))
    assert [reply.status_code for reply in replies] == [409, 409, 409, 409, 409, 200, 409]
    assert all("can no longer be approved" in reply.text for reply in replies if reply.status_code == 409)
    assert (desk.files(), desk.actions(PENDING)) == (files, ["relabel", "reject"])


def test_an_approved_condition_shows_what_it_lets_through_until_it_is_rolled_back(desk):
    client = signed_in(desk)
    assert not desk.alerts(ATTACK)
    assert f"Approved proposal {APPROVED} lets" in client.get("/").text
    page = client.get(f"/proposals/{APPROVED}").text
    assert ATTACK in page and f"Roll back proposal {APPROVED}" in page
    desk.queue.roll_back(APPROVED, FIRST)
    assert desk.alerts(ATTACK)
    assert "Approved proposal" not in client.get("/").text
