import json

import pytest

from streams.agents.events import Event, parse_event
from streams.agents.reading import Logs
from streams.messages import BadRecord
from tests.streams.agents.logs import SAMPLES

SOURCE = {"topic": "events", "partition": 0, "offset": 7}


def parse(**record):
    return parse_event(json.dumps(record).encode(), SOURCE)


def test_every_event_survives_a_topic():
    events = [*Logs(SAMPLES).events(), Event(event_id="e", event_type="command.result", exit_code=0, message_index=0)]
    assert [parse_event(event.to_json(), SOURCE) for event in events] == events


def test_numbat_records_that_are_not_events_give_none():
    assert parse(record_type="finding", finding_id="f") is None


def test_a_producer_may_write_nulls_numbers_and_objects():
    event = parse(event_type="file.read", command=None, session_id=7, file_path="C:\\a", tool_input={"n": 1})
    assert (event.command, event.session_id, event.file_path, event.arguments) == ("", "7", "C:/a", {"n": 1})


def test_an_event_without_an_id_gets_one_for_its_offset():
    value = b'{"event_type": "command.exec", "command": "ls"}'
    first, again, later = (parse_event(value, SOURCE | {"offset": n}).event_id for n in (1, 1, 2))
    assert first == again != later


@pytest.mark.parametrize("damage", [b"\\ud83d", b"\xff", b"\x00"])
def test_damaged_text_does_not_hide_a_command(damage):
    event = parse_event(b'{"event_type": "command.exec", "command": "rm -rf / #' + damage + b'"}', SOURCE)
    assert event.command.startswith("rm -rf / #")
    assert event.to_json()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b'{"event_type": "hunter2', "not JSON"),
        (b'["hunter2"]', "not a JSON object"),
        (b'{"command": "hunter2"}', "event_type"),
        (b'{"event_type": "hunter2"}', "event_type"),
        (b'{"event_type": "tool.call", "exit_code": "hunter2"}', "exit_code"),
        (b'{"event_type": "tool.call", "exit_code": "99999999999999999999"}', "64 bits"),
        (b'{"event_type": "tool.call", "schema_version": "1.0.0"}', "schema_version"),
        (b"[" * 5000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_bad_record_names_its_cause_and_quotes_nothing(value, cause):
    with pytest.raises(BadRecord, match=cause) as error:
        parse_event(value, SOURCE)
    assert "hunter2" not in str(error.value)
