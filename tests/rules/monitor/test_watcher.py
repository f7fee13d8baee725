"""The monitor's two functions, with no Kafka between them."""

import json
import random

import pytest

from rules.engine.loading import load_rules
from rules.engine.matching import Engine, Scanner
from rules.monitor.watcher import SESSION_BYTES, RuleWatcher
from streams.agents.events import parse_event
from streams.messages import Message
from tests.rules.helpers import chain
from tests.rules.monitor.events import SEQUENCE, UPLOAD, event, first_step, last_step

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
BUILTIN = Engine(load_rules(tests=False))


class Monitor:
    def __init__(self, engine=BUILTIN):
        self.watcher = RuleWatcher(engine)
        self.states, self.offsets, self.notes, self.records = {}, {}, [], []

    def send(self, value, lane=0, sent=0):
        self.offsets[lane] = offset = self.offsets.get(lane, -1) + 1
        reading = self.watcher.read(Message(value, {"topic": "t", "partition": lane, "offset": offset}), sent)
        self.records += [json.loads(value) for _, value in reading.alerts]
        if reading.session:
            self.notes.append((reading.session, reading.note))
            self.fold(*self.notes[-1])

    def fold(self, session, note):
        self.states[session], alerts = self.watcher.fold(self.states.get(session), [note])
        self.records += [json.loads(value) for _, value in alerts]

    def cited(self):
        return [record["cited_event_ids"] for record in self.records if len(record.get("cited_event_ids", ())) > 1]


def scanned(engine, values):
    scanner = Scanner(engine)
    return [record for value in values for record in scanner.feed(parse_event(value, {})).records()]


def timeless(records):
    return [record | {"detected_at": None} for record in records]


def random_case(seed):
    rng = random.Random(seed)
    window = rng.choice([{"within_events": rng.randint(3, 9)}, {"within": "6s"}, {"within": "8s", "within_events": 6}])
    engine = chain(rng.choice(["ab", "abc", "aa", "aba"]), max_matches=rng.choice([1, 16]), **window)
    commands = rng.choices(["a", "b", "c", "ab", "x", "x", "x"], k=rng.randint(5, 16))
    return rng, engine, [event("s", n, command, source_type="hook") for n, command in enumerate(commands)]


def test_events_in_order_give_the_findings_of_a_scan_however_often_they_come():
    found = 0
    for seed in range(200):
        rng, engine, values = random_case(seed)
        monitor = Monitor(engine)
        for number, value in enumerate(values):
            monitor.send(value)
            monitor.fold(*rng.choice(monitor.notes))  # Delivered again after a crash.
            monitor.send(rng.choice(values[: number + 1]))  # Sent again by its producer.
        assert timeless(monitor.records) == timeless(scanned(engine, values))
        found += len(monitor.records)
    assert found > 100


def test_events_in_any_order_lose_no_finding_and_never_cite_steps_out_of_order():
    for seed in range(300):
        rng, engine, values = random_case(seed)
        monitor = Monitor(engine)
        lanes = [rng.randrange(4) for _ in values]
        queues = {lane: [value for value, own in zip(values, lanes, strict=True) if own == lane] for lane in lanes}
        for lane in rng.sample(lanes, len(lanes)):
            monitor.send(queues[lane].pop(0), lane)
        expected = {record["cited_event_ids"][-1] for record in scanned(engine, values)}
        ends = [cited[-1] for cited in monitor.cited()]
        assert len(ends) == len(set(ends)) >= len(expected)
        assert engine.rules[0].sequence.max_matches == 1 or expected <= set(ends)
        assert all(cited == sorted(set(cited), key=lambda name: int(name[2:])) for cited in monitor.cited())


@pytest.mark.parametrize(
    ("first", "last", "sent", "found"),
    [
        ({"timestamp": "2026-03-01T10:00:00Z"}, {"timestamp": "2026-03-01T11:00:01+01:00"}, (9, 1), True),
        ({"timestamp": "2026-03-01T10:00:02Z"}, {"timestamp": "2026-03-01T10:00:01Z"}, (1, 9), False),
        ({"message_index": 0}, {"message_index": 2}, (9, 1), True),
        ({"message_index": 2}, {"message_index": 0}, (1, 9), False),
        ({"evidence": {"line": 4}}, {"evidence": {"line": 3}}, (1, 9), False),
        ({}, {"timestamp": "2020-03-01T10:00:01Z"}, (1, 9), True),
        ({}, {}, (9, 1), False),
        ({}, {}, (5, 5), True),
    ],
)
def test_order_across_partitions_follows_the_best_evidence(first, last, sent, found):
    monitor = Monitor()
    monitor.send(last_step("s", **{"timestamp": ""} | last), 0, sent[1])
    monitor.send(first_step("s", **{"timestamp": ""} | first), 1, sent[0])
    assert monitor.cited() == [["s-0", "s-1"]] * found


@pytest.mark.parametrize(("between", "found"), [(30, True), (31, False)])
def test_the_window_counts_the_events_of_all_partitions(between, found):
    monitor = Monitor()
    monitor.send(last_step("s", 99), 0)
    for second in range(1, between + 1):
        monitor.send(event("s", second), second % 3)
    monitor.send(first_step("s"), 4)
    assert len(monitor.cited()) == found


def test_sessions_stay_apart_and_events_without_one_form_no_sequence():
    monitor = Monitor()
    for value in (first_step("a"), last_step("b"), first_step(""), last_step("")):
        monitor.send(value)
    assert not monitor.cited()


def test_a_change_of_folder_does_not_hide_a_sequence():
    monitor = Monitor()
    monitor.send(first_step("s", project_path="/srv/app"))
    monitor.send(last_step("s", project_path="/tmp"))
    assert monitor.cited() == [["s-0", "s-1"]]


def test_no_secret_or_tool_output_is_forwarded_stored_or_reported():
    monitor = Monitor()
    monitor.send(last_step("s", command=f"{UPLOAD} -H 'Authorization: Bearer {TOKEN}'", tool_input="private"), 0)
    monitor.send(event("s", 2, "echo private"), 0)
    monitor.send(first_step("s", tool_input="private"), 1)
    kept = repr([monitor.notes, monitor.states, monitor.records])
    assert TOKEN not in kept
    assert "private" not in kept
    assert monitor.records[-1]["redacted"]
    assert monitor.records[-1]["observed_command"] == f"{UPLOAD} -H 'Authorization: Bearer [SECRET]'"


def test_a_padded_command_still_gives_a_small_finding_and_an_unread_one_is_marked():
    monitor = Monitor()
    monitor.send(first_step("s"))
    monitor.send(last_step("s", command=f"{UPLOAD} # {'x ' * 100_000}"))
    monitor.send(event("s", 2, "Remove-Item build -Recurse", tool_name="powershell"))
    assert [record.get("rule_id", record["record_type"]) for record in monitor.records[-2:]] == [
        SEQUENCE,
        "not_analysed",
    ]
    assert len(json.dumps(monitor.records[-2])) < 20_000


@pytest.mark.parametrize("tags", [0, 2000])
def test_a_long_session_has_a_bounded_state_and_still_gives_findings(tags):
    monitor = Monitor(chain("ab", within="1m"))
    for second in range(600 if not tags else 40):
        monitor.send(event("s", second, "a", tags=["a-long-tag"] * tags))
    (state,) = monitor.states.values()
    assert len(state) <= (SESSION_BYTES if tags else 90_000)
    monitor.send(event("s", 600 if not tags else 40, "b"))
    assert len(monitor.cited()) == 1


@pytest.mark.parametrize(("steps", "found"), [("ab", 1), ("cb", 0)])
def test_steps_outlive_a_reload_unless_the_rules_steps_change(steps, found):
    monitor = Monitor(chain("ab", within_events=9))
    monitor.send(event("s", 0, "a"))
    monitor.watcher.use(chain(steps, version="2", within_events=20))
    monitor.send(event("s", 1, "b"))
    assert [record["rule_version"] for record in monitor.records] == ["2"] * found


def test_an_input_topic_that_was_made_anew_is_not_taken_for_a_repeat():
    monitor = Monitor()
    monitor.send(first_step("s"), sent=1)
    monitor.offsets.clear()
    monitor.send(last_step("s"), sent=2)
    assert monitor.cited()


@pytest.mark.parametrize(("state", "note"), [(b'{"schema": 3}', b"[1]"), (None, b"[3]")])
def test_state_from_a_newer_version_is_refused(state, note):
    with pytest.raises(OSError, match="version 3"):
        RuleWatcher(BUILTIN).fold(state, [note])
