import gzip
import json
import threading
import time

import pytest

from streams.batches import IN_FLIGHT, in_batches
from streams.files import pipeline
from streams.files.writers import check_outputs, open_output
from streams.messages import DeadLetter, Message, Result

MESSAGES = [Message(b'{"action": "keep", "n": %d}' % n, {}) for n in range(50)]
EXPECTED = b"".join(message.value + b"\n" for message in MESSAGES)


def echo(batch):
    return [Result("keep", (), message.value) for message in batch]


def test_batches_overlap_and_come_out_in_order():
    together = threading.Barrier(IN_FLIGHT, timeout=30)

    def handler(batch):
        together.wait()
        time.sleep(0.05 if batch[0] is MESSAGES[0] else 0)
        return echo(batch)

    results = [result for batch in in_batches(MESSAGES[:3], handler, batch_records=1) for result in batch]
    assert results == echo(MESSAGES[:3])


def test_a_dead_letter_keeps_its_place():
    items = [*MESSAGES[:2], DeadLetter(reasons=["cut"], source={}), MESSAGES[2]]
    assert [result.action for batch in in_batches(items, echo) for result in batch] == ["keep", "keep", "error", "keep"]


def test_reading_stays_a_bounded_number_of_bytes_ahead():
    read = 0

    def items():
        nonlocal read
        for read in range(1, 200):  # noqa: B007
            yield Message(b"x" * 100, {})

    done = 0
    for batch in in_batches(items(), echo, batch_bytes=200):
        done += len(batch)
        assert read - done <= 2 * (IN_FLIGHT + 1)
    assert done == 199


def test_a_slow_source_gets_each_result_before_its_next_record():
    answered = threading.Semaphore(0)

    def items():
        for message in MESSAGES[:2]:
            yield message
            assert answered.acquire(timeout=30)

    for batch in in_batches(items(), echo):
        assert len(batch) == 1
        answered.release()


def test_a_failure_of_the_reader_is_raised():
    def items():
        yield MESSAGES[0]
        raise OSError("disk")

    with pytest.raises(OSError, match="disk"):
        list(in_batches(items(), echo))


def run(path, key="a" * 16, fail_at=None):
    handled, observed, tally = [], [], pipeline.Tally()

    def handler(batch):
        if fail_at is not None and MESSAGES[fail_at] in batch:
            raise OSError("outage")
        handled.extend(batch)
        return echo(batch)

    with open_output(path, key) as output:
        pipeline.run(MESSAGES, handler, output, tally, observers=[observed.append], batch_records=1)
    assert observed == [message.value for message in MESSAGES]
    assert tally.actions == {"keep": 50}
    return len(handled)


@pytest.mark.parametrize("torn", [b"", b'{"action": "ke', MESSAGES[20].value, b"\0\0\0\n"])
def test_a_run_resumes_after_its_last_whole_result(tmp_path, torn):
    path = tmp_path / "out.jsonl"
    path.write_bytes(b"before")
    with pytest.raises(OSError, match="outage"):
        run(path, fail_at=20)
    assert path.read_bytes() == b"before"
    [journal] = tmp_path.glob("*.partial")
    journal.write_bytes(journal.read_bytes() + torn)
    assert run(path) == 30
    assert path.read_bytes() == EXPECTED
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("first", "second"), [("a" * 16, "b" * 16), (None, None)])
def test_another_job_starts_afresh(tmp_path, first, second):
    path = tmp_path / "out.jsonl.gz"
    with pytest.raises(OSError, match="outage"):
        run(path, first, fail_at=20)
    assert run(path, second) == 50
    assert gzip.decompress(path.read_bytes()) == EXPECTED
    assert list(tmp_path.iterdir()) == [path]


def test_the_key_follows_the_inputs_and_the_settings(tmp_path):
    path = tmp_path / "in"
    path.write_text("a")
    key = pipeline.survey([path], pipeline.Tally(), {"model": "a"})
    assert key == pipeline.survey([path], pipeline.Tally(), {"model": "a"})
    assert key != pipeline.survey([path], pipeline.Tally(), {"model": "b"})
    path.write_text("ab")
    assert key != pipeline.survey([path], pipeline.Tally(), {"model": "a"})
    assert pipeline.survey([path, "-"], pipeline.Tally()) is None


def test_two_runs_cannot_share_a_journal(tmp_path):
    with open_output(tmp_path / "out", "a" * 16) as output:
        output.write(echo(MESSAGES[:1]))
        with pytest.raises(OSError, match="another run"):
            run(tmp_path / "out")
    assert json.loads((tmp_path / "out").read_text())["n"] == 0


def test_an_output_cannot_be_an_input_under_any_name(tmp_path):
    (tmp_path / "in").write_text("{}")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    with pytest.raises(ValueError, match="both an input and an output"):
        check_outputs([tmp_path / "link"], [tmp_path / "in"])
    with pytest.raises(ValueError, match="same name"):
        check_outputs([tmp_path / "out", tmp_path / "out"], [])
    with pytest.raises(ValueError, match="is a folder"):
        check_outputs([tmp_path], [])
