"""The real commands, with real pages."""

import json
import random

from tests.broker import create_topic, read_topic, unique, wait_until
from tests.streams.kafka.rig import ROOT, letter_of, tamis
from tests.streams.pages.test_readers import response

CRAWL = "examples/crawl"


def comparable(outputs):
    return sorted(json.dumps(output | {"source": None}, sort_keys=True) for output in outputs)


def test_kafka_and_files_give_the_same_verdicts_and_dead_letters(rig, tmp_path):
    words = random.Random(0)
    large = "".join(f'<div data-x="{words.randbytes(5000).hex()}"></div>' for _ in range(500))
    lines = [json.dumps({"id": "five-megabytes", "html": f"<p>A short note on a large page.</p>{large}"}), '{"id": "cu']
    (tmp_path / "odd.jsonl").write_text("\n".join(lines))
    (tmp_path / "crawl.warc").write_bytes(response(min((ROOT / CRAWL).glob("*.html")).read_bytes()))
    inputs = [CRAWL, tmp_path / "crawl.warc", tmp_path / "odd.jsonl"]
    model = ["--model", "starter", "--workers", 1]
    rig.input, rig.partitions = unique("pages"), 2

    submitted = tamis(
        "submit", "pages", *inputs, "--brokers", rig.brokers, "--topic", rig.input, "--create-topics", "--partitions", 2
    )
    assert submitted.returncode == 0, submitted.stderr
    worker = rig.start(*model, module=["tamis", "worker", "pages"])
    from_files = tamis("pages", *inputs, *model)
    assert from_files.returncode == 1, from_files.stderr
    expected = [json.loads(line) for line in from_files.stdout.splitlines()]
    rig.sent = len(expected)
    assert submitted.stderr.startswith(f"Sent {rig.sent} records")
    wait_until(lambda: rig.committed() == rig.sent or worker.poll() is not None)
    assert 'tamis_stage_seconds_count{stage="extract"}' in worker.get("/metrics")[1]
    worker.finish()
    assert "five-megabytes" in [verdict["id"] for verdict in rig.verdicts()]
    assert rig.letters()[-1].value() == b'{"id": "cu'
    assert comparable([*rig.verdicts(), *map(letter_of, rig.letters())]) == comparable(expected)


def test_submit_applies_its_mapping_and_lists_what_does_not_fit(brokers, tmp_path):
    topic = create_topic(brokers, max_bytes=50_000)
    bodies = ["<p>One.</p>", f"<p>{random.Random(0).randbytes(100_000).hex()}</p>", "<p>Three.</p>"]
    (path := tmp_path / "pages.jsonl").write_text(
        "".join(json.dumps({"got": {"page": body}}) + "\n" for body in bodies)
    )
    done = tamis("submit", "pages", path, "--brokers", brokers, "--topic", topic, "--field", "html=got.page")
    assert done.returncode == 1
    letter = json.loads(done.stdout)
    assert letter["source"] == {"path": str(path), "line": 2}
    assert "over the limit of 50,000 bytes" in letter["reasons"][0]
    assert [json.loads(record.value())["html"] for record in read_topic(brokers, topic)] == bodies[::2]
