"""The parts that need no broker."""

import time
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.kafka.batching import SMALL, Batching
from streams.kafka.poison_records import Suspicion
from streams.metrics import Health
from tamis.kafka import KafkaSettings, WorkerSettings

TOPICS = {"brokers": "unused", "group": "g", "input": "in", "output": "out", "dead_letters": "dead"}


@pytest.mark.parametrize(
    "option",
    [
        "enable.auto.commit=true",
        "isolation.level=read_uncommitted",
        "auto.offset.reset=latest",
        "topic.auto.offset.reset=end",
        "acks=1",
        "enable.idempotence=false",
        "transactional.id=shared",
        "group.id=other",
    ],
)
def test_a_setting_that_breaks_the_promise_is_refused(option):
    with pytest.raises(ValueError, match=option.partition("=")[0].removeprefix("topic.")):
        KafkaSettings(brokers="unused", kafka_option=[option]).cluster(1000)


@pytest.mark.parametrize(
    "given",
    [
        ["acks=all", "sasl.password=a=b c"],
        "acks=all\nsasl.password=a=b c",
        {"acks": "all", "sasl": {"password": "a=b c"}},
    ],
)
def test_options_read_the_same_from_flags_a_variable_and_toml(given):
    settings = KafkaSettings(brokers="unused", kafka_option=given)
    assert settings.options() == {"acks": "all", "sasl.password": "a=b c"}
    assert "a=b" not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize("mistake", [{"kafka_option": ["sasl.password: hunter2="]}, {"brokers": "ann:hunter2@unused"}])
def test_a_misplaced_password_is_not_repeated(mistake):
    with pytest.raises(ValueError) as refusal:
        KafkaSettings(**{"brokers": "unused"} | mistake).cluster(1000)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "mistake",
    [{"output": "in"}, {"dead_letters": "out"}, {"route": ["keep=in"]}, {"route": ["keep"]}, {"input": "^pages.*"}],
)
def test_topics_that_would_loop_or_mix_raw_data_with_verdicts_are_refused(mistake):
    with pytest.raises(ValueError, match=r"topic|TOPIC"):
        WorkerSettings(**TOPICS | mistake)


@given(st.lists(st.tuples(st.binary(max_size=30), st.sampled_from([0] * 10 + [1, 2]))), st.integers(1, 40))
def test_batches_keep_order_and_limits_and_a_suspect_runs_alone(items, max_records):
    class Record(bytes):
        pass

    waiting = deque(Record(value) for value, _ in items)
    for record, (_, deaths) in zip(waiting, items, strict=True):
        record.deaths = deaths
    records, taken, batching = list(waiting), [], Batching(max_records, 100)

    def poll():
        waiting.append(end := Record(bytes(100)))
        end.deaths = 2
        return True

    while len(taken) < len(records):
        batch = batching.fill(waiting, poll, lambda record: record.deaths)
        assert 0 < len(batch) <= max_records and sum(map(len, batch[:-1])) < 100
        assert len(batch) == 1 or all(record.deaths < 2 for record in batch)
        batching.observe(len(batch), 0.001)
        taken += batch
    assert taken == records


@pytest.mark.parametrize(("seconds_each", "size"), [(0.001, 512), (0.05, 100), (10, SMALL)])
def test_batch_size_follows_the_models_speed(seconds_each, size):
    batching = Batching(512, 1 << 20)
    for _ in range(10):
        batch = batching.fill(deque([b"x"] * 1000), lambda: True, lambda _: 0)
        batching.observe(len(batch), len(batch) * seconds_each)
    assert len(batch) == size


def test_suspicion_survives_its_storage_and_ends_with_progress():
    stored = Suspicion().after_death(50, alone=False).after_death(40, alone=True)
    assert Suspicion.parse(str(stored)) == stored == (2, 40, 1)
    assert (stored.after_progress(39), stored.after_progress(40)) == ((2, 40, 0), Suspicion())
    assert Suspicion.parse("another program's note") == Suspicion.parse(None) == Suspicion()
    with pytest.raises(ValueError, match="newer Tamis"):
        Suspicion.parse("tamis/2 something else")


def test_health_needs_progress(monkeypatch):
    health = Health(stall_seconds=60)
    assert health.state() == "starting"
    health.progress()
    assert health.state() == "ok"
    later = time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert health.state() == "stalled"
