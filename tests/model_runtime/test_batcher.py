import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from model_runtime import batcher as module
from model_runtime.batcher import Batcher, Blamed
from model_runtime.protocol import ModelError
from tests.tamis.server.running import until


class Handler:
    """Doubles numbers. It holds a batch with "hold" until released, and raises any exception that is in one."""

    def __init__(self):
        self.batches, self.release, self.broken = [], threading.Event(), None

    def __call__(self, items):
        self.batches.append(list(items))
        if "hold" in items:
            assert self.release.wait(60)
        if error := next((item for item in [self.broken, *items] if isinstance(item, Exception)), None):
            raise error
        return [2 * item for item in items]


@pytest.fixture
def handler():
    return Handler()


@pytest.fixture
def held(handler):
    """One lane, busy until the handler is released."""
    with Batcher(handler, lambda: 0, batch_bytes=100, lanes=1) as batcher:
        batcher.submit("hold", 1)
        until(lambda: handler.batches)
        yield batcher
        handler.release.set()


def test_a_lone_request_does_not_wait_for_company(handler, monkeypatch):
    monkeypatch.setattr(module, "QUIET_S", 1000)
    with Batcher(handler, lambda: 0, batch_bytes=100) as batcher:
        assert batcher.submit(2, 1).result(30) == 4


def test_a_second_lane_runs_beside_a_slow_batch(handler):
    with Batcher(handler, lambda: 0, batch_bytes=100) as batcher:
        batcher.submit("hold", 90)
        until(lambda: handler.batches)
        assert batcher.submit(2, 1).result(30) == 4
        assert batcher.busy_s() > 0
        handler.release.set()


def test_waiting_requests_go_in_order_in_bounded_batches_unless_cancelled(handler, held):
    futures = [held.submit(n, size) for n, size in enumerate([30, 30, 30, 30, 30, 500, 1])]
    assert futures.pop(1).cancel()
    handler.release.set()
    assert [future.result(30) for future in futures] == [0, 4, 6, 8, 10, 12]
    assert handler.batches[1:] == [[0, 2, 3], [4], [5], [6]]


@pytest.mark.parametrize(("error", "raised"), [(KeyError("private"), Blamed), (ModelError("no memory"), ModelError)])
def test_one_bad_request_fails_alone(handler, held, error, raised):
    futures = [held.submit(item, 1) for item in (1, 2, error, 3, 4)]
    handler.release.set()
    assert isinstance(futures.pop(2).exception(30), raised)
    assert [future.result(30) for future in futures] == [2, 4, 6, 8]
    assert held.failure is None


@pytest.mark.parametrize("error", [ModelError("the device is lost"), KeyError("private")])
def test_an_outage_blames_no_request_and_its_end_is_noticed_without_traffic(handler, monkeypatch, error):
    monkeypatch.setattr(module, "RECHECK_S", 0.01)
    handler.broken = error
    with Batcher(handler, lambda: 0, batch_bytes=100) as batcher:
        assert isinstance(batcher.submit(1, 1).exception(30), ModelError)
        assert "private" not in batcher.failure
        handler.broken = None
        until(lambda: batcher.failure is None)


def test_a_missing_result_is_an_outage():
    with Batcher(lambda items: items[1:], lambda: 0, batch_bytes=100) as batcher:
        assert isinstance(batcher.submit(1, 1).exception(30), ModelError)


@pytest.mark.parametrize("lanes", [1, 2, 4])
def test_every_caller_gets_its_own_result(handler, monkeypatch, lanes):
    monkeypatch.setattr(module, "RECHECK_S", 1000)  # A lost wake-up must show.
    sizes = random.Random(lanes).choices([0, 1, 10, 200], k=600)
    with Batcher(handler, lambda: 0, batch_bytes=100, lanes=lanes) as batcher, ThreadPoolExecutor(16) as callers:
        results = list(callers.map(lambda n: batcher.submit(n, sizes[n]).result(30), range(600)))
    assert results == [2 * n for n in range(600)]
    assert sum(map(len, handler.batches)) == 600
