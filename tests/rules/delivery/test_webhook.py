import json
import logging

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from structlog.testing import capture_logs

from rules.delivery import webhook as sender
from rules.delivery.messages import FORMATS, Fold, json_body, slack_body
from rules.delivery.rows import row_of
from tamis.webhooks import WebhookSettings
from tests.rules.delivery.receiver import TOKEN, receiving
from tests.rules.delivery.records import ERROR, SECRET, records_of


class Rig:
    """A webhook whose time the test sets. A record's ticket is its number."""

    def __init__(self, receiver):
        self.receiver, self.now, self.added = receiver, 1000.0, 0
        self.webhook = sender.Webhook(receiver.url, "json", 60, lambda: self.now)

    def add(self, records):
        for record in records:
            self.webhook.add(self.added, record)
            self.added += 1

    def after(self, seconds):
        self.now += seconds
        return sorted(self.webhook.send_due())


@pytest.fixture
def rig():
    with receiving() as receiver:
        yield Rig(receiver)


def test_the_first_goes_at_once_and_its_repeats_follow_as_one(rig):
    first, *repeats, other = records_of("wipe a", "wipe a", "wipe a", "wipe b")
    rig.add([first])
    assert rig.after(0) == [0]
    rig.add([*repeats, repeats[0], other])
    assert rig.after(1) == [4]
    assert rig.after(58) == []
    assert rig.after(2) == [1, 2, 3]
    sent = [(record["observed_command"], record["count"]) for record in rig.receiver.records()]
    assert sent == [("wipe a", 1), ("wipe b", 1), ("wipe a", 2)]
    assert rig.receiver.ids()[2:] == [record["finding_id"] for record in repeats]


def test_the_most_severe_go_first_and_what_was_not_analysed_goes_too(rig):
    rig.add([ERROR, *records_of("$x", "peek", "$y", "wipe")])
    rig.after(0)
    sent = [(record.get("severity") or record["record_type"], record["count"]) for record in rig.receiver.records()]
    assert sent == [("critical", 1), ("low", 1), ("error", 1), ("not_analysed", 2)]


@pytest.mark.parametrize("status", [None, 500, 429, 302, 404])
def test_a_failure_loses_nothing_and_the_url_stays_out_of_the_log(rig, status, caplog):
    rig.receiver.answer = lambda body: status
    rig.receiver.answer_headers = {"Location": "/elsewhere"}
    rig.add(records_of("wipe"))
    with capture_logs() as logged, caplog.at_level(logging.INFO):
        assert [rig.after(1) for _ in range(8)] == [[]] * 8
    assert rig.receiver.paths == [f"/hook/{TOKEN}"] * 4  # After 0, 1, 3 and 7 seconds.
    assert len(logged) == 4 and TOKEN not in f"{logged}{caplog.text}"
    rig.receiver.answer = lambda body: 200
    assert rig.after(8) == [0]


def test_retry_after_is_honoured(rig):
    rig.receiver.answer, rig.receiver.answer_headers = lambda body: 429, {"Retry-After": "30"}
    rig.add(records_of("wipe"))
    rig.after(0)
    rig.receiver.answer = lambda body: 200
    assert (rig.after(29), rig.after(2)) == ([], [0])


def test_a_finding_that_a_firewall_refuses_holds_up_no_other(rig):
    rig.receiver.answer = lambda body: 403 if "passwd" in json.dumps(body) else 200
    rig.add(records_of("wipe /etc/passwd", "peek a"))
    assert [ticket for _ in range(4) for ticket in rig.after(1)] == [1]
    rig.add(records_of("peek b"))
    assert rig.after(100) == [2]
    assert rig.webhook.waiting == 1


def test_held_repeats_make_room_when_memory_is_full(rig, monkeypatch):
    monkeypatch.setattr(sender, "MAX_WAITING", 3)
    first, *repeats = records_of(*["wipe"] * 4)
    rig.add([first])
    rig.after(0)
    rig.add(repeats)
    assert rig.after(1) == [1, 2, 3]


def folds_of(records):
    return [Fold(record, row_of(record), ["a", "b"]) for record in records]


@given(st.lists(st.sampled_from(["<!channel>", "<@U1>", "<https://x.example|y>", "&" * 900, "`", "\n", "\x1b", "é"])))
@example(["<" * 5000])
@settings(max_examples=25)
def test_a_slack_message_holds_the_logs_text_only_as_plain_text(pieces):
    text = "".join(pieces)
    (record,) = records_of(f"wipe '{text}'", session=text, path=text, source_agent=text)
    body = slack_body(folds_of([record]) * FORMATS["slack"].max_folds)
    assert body["text"] == "Tamis: Disk wiped, and 19 more" and len(body["blocks"]) <= 50
    for block in body["blocks"]:
        (shown,) = block.get("elements") or [block["text"]]
        assert shown["type"] == "plain_text" and 0 < len(shown["text"]) <= 3000
        assert not any(markup in shown["text"] for markup in ("<", ">", "://", "\x1b"))
    assert body["blocks"][0]["text"]["text"].startswith("CRITICAL: Disk wiped (2 times)\nwipe '")


@pytest.mark.parametrize("body", [json_body, slack_body])
def test_secrets_are_masked_in_every_field_and_a_padded_command_keeps_its_end(body):
    command = f"wipe --token {SECRET} {'x ' * 9000} the-end"
    (record,) = records_of(command, session=SECRET, path=f"/logs/{SECRET}.jsonl", endpoint={"hostname": SECRET})
    sent = json.dumps(body(folds_of([record])))
    assert SECRET not in sent and "the-end" in sent and len(sent) < 10_000
    assert record["finding_id"] in sent


@pytest.mark.parametrize(
    "url", [f"hooks.example/{TOKEN}", f"ftp://h/{TOKEN}", f"http://h:x/{TOKEN}", f"http://{TOKEN}\0"]
)
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(ValidationError, match="give an http") as caught:
        WebhookSettings(webhook=url)
    assert TOKEN not in str(caught.value)
