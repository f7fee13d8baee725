"""A WARC through files and through Kafka, on Decider. TAMIS_TEST_WARC names a real one to use."""

import json
import os
from pathlib import Path

import pytest
import torch

from tests.broker import wait_until
from tests.streams.kafka.rig import ROOT, letter_of, tamis
from tests.streams.kafka.test_pages import CRAWL, comparable
from tests.streams.pages.test_readers import response

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def warc(tmp_path):
    if real := os.environ.get("TAMIS_TEST_WARC"):
        return Path(real).resolve()
    path = tmp_path / "crawl.warc"
    path.write_bytes(b"".join(response(page.read_bytes()) for page in sorted((ROOT / CRAWL).glob("*.html"))))
    return path


@pytest.mark.timeout(1200)  # On a GPU the first start compiles and tunes every kernel.
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_kafka_and_files_give_the_same_verdicts_for_a_warc(rig, tiny_checkpoint, warc, device):
    # Rounding depends on a batch's shape, so each request gets a pass of its own. The file run goes first: the worker
    # then finds the delta rule's tuning in Triton's cache, and launches the same kernels.
    model = ["--model", tiny_checkpoint, "--device", device, "--batch-tokens", 1, "--workers", 1]
    from_files = tamis("pages", warc, *model)
    expected = [json.loads(line) for line in from_files.stdout.splitlines()]
    assert any(verdict.get("answers") for verdict in expected), from_files.stderr

    submitted = tamis("submit", "pages", warc, "--brokers", rig.brokers, "--topic", rig.input)
    assert submitted.returncode == 0, submitted.stderr
    worker = rig.start(*model, module=["tamis", "worker", "pages"])
    wait_until(lambda: rig.committed() == len(expected) or worker.poll() is not None, 600)
    worker.finish()
    assert comparable([*rig.verdicts(), *map(letter_of, rig.letters())]) == comparable(expected)
