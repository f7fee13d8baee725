import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from streams.forking import PoolError
from streams.messages import BadRecord
from streams.pool import ProcessPool

# The pools here run `eval`, so that each item says what its process does.
PID = "__import__('os').getpid()"


def test_a_crash_a_hang_or_an_exception_fails_one_item_and_quotes_nothing():
    bad = ["__import__('os').kill(" + PID + ", 9)", "sum(range(10**12))", "int('secret')", "lambda: 0"]
    with ProcessPool(eval, 1, deadline_s=1.5) as pool:
        results = pool.map([item for number, each in enumerate(bad) for item in (str(number), each)] + ["4"])
    assert results[::2] == [0, 1, 2, 3, 4]
    assert all(isinstance(result, BadRecord) for result in results[1::2])
    crash, hang, exception, _ = map(str, results[1::2])
    assert "crashed" in crash
    assert "deadline of 1.5 s" in hang
    assert exception == "processing failed with ValueError"


def test_what_the_warm_up_loads_is_in_every_worker_and_counts_against_no_deadline():
    load = f"(__import__('time').sleep(1.2), setattr(__import__('sys'), 'loaded_by', {PID}))"
    with ProcessPool(eval, 1, deadline_s=1, warm_up=[load], recycle_after=1) as pool:
        first, second = (pool.map([f"__import__('sys').loaded_by, {PID}"])[0] for _ in range(2))
    assert first[0] == second[0]
    assert len({first[0], first[1], second[1]}) == 3


def test_closing_the_pool_or_losing_its_server_fails_the_work_in_hand_and_blames_no_item():
    with ThreadPoolExecutor(1) as threads, ProcessPool(eval, 1) as pool:
        [pid] = pool.map([PID])
        work = threads.submit(pool.map, ["sum(range(10**12))"])
        pool.__exit__()
    assert isinstance(work.exception(), PoolError)
    assert not alive(pid)
    with ProcessPool(eval, 1) as pool, pytest.raises(PoolError):
        pool.map(["__import__('os').kill(__import__('os').getppid(), 9), sum(range(10**12))"])


def test_a_large_item_has_more_time():
    with ProcessPool(time.sleep, 1, deadline_s=0.05, size=lambda _: 5 << 20) as pool:
        assert pool.map([0, 0.3]) == [None, None]


def test_threads_get_their_own_results_in_order():
    with ProcessPool(abs, 2) as pool, ThreadPoolExecutor(4) as threads:
        batches = [list(range(start, start + 100)) for start in range(0, 800, 100)]
        assert list(threads.map(pool.map, batches)) == batches


def test_processes_are_recycled():
    with ProcessPool(eval, 1, recycle_after=2) as pool:
        first, second, third = (pool.map([PID])[0] for _ in range(3))
    assert first == second != third


def test_only_a_kill_ends_a_process_and_no_item_is_blamed_for_it():
    with ProcessPool(eval, 1) as pool:
        [pid] = pool.map([PID])
        os.kill(pid, signal.SIGINT)
        os.kill(pid, signal.SIGTERM)
        assert pool.map([PID]) == [pid]
        os.kill(pid, signal.SIGKILL)
        assert pool.map(["1"]) == [1]


class Unloadable:
    def __reduce__(self):
        return __import__, ("no_such_parser",)


def test_an_outage_is_not_a_bad_record():
    with pytest.raises(PoolError, match="no_such_parser"), ProcessPool(Unloadable(), 1):
        pass
    with ProcessPool(eval, 1) as pool, pytest.raises(PoolError, match="no_such_parser"):
        pool.map(["__import__('no_such_parser')", "1", "2", "3"])
    with pytest.raises(PoolError, match="not open"):
        pool.map(["1"])


def alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_script_needs_no_main_guard_and_its_busy_children_die_with_it(tmp_path):
    busy = tmp_path / "busy"
    work = f"(open({str(busy)!r}, 'w'), sum(range(10**12)))"
    (tmp_path / "script.py").write_text(
        "from streams.pool import ProcessPool\n"
        "with ProcessPool(eval, 1) as pool:\n"
        f"    print(*pool.map([{PID!r}]), flush=True)\n"
        f"    pool.map([{work!r}])\n"
    )
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        while not busy.exists():
            time.sleep(0.01)
        parent.kill()
    give_up = time.monotonic() + 20
    while alive(child) and time.monotonic() < give_up:
        time.sleep(0.01)
    assert not alive(child)


def test_a_warm_up_that_fails_names_its_cause_and_starts_nothing():
    with pytest.raises(PoolError, match="/absent/model: No such file"), ProcessPool(open, 1, warm_up=["/absent/model"]):
        pass
    with pytest.raises(PoolError, match="out of memory"), ProcessPool(bytes, 1, warm_up=[1 << 60]):
        pass


def test_a_moment_without_memory_blames_no_item(tmp_path):
    mark = repr(str(tmp_path / "failed"))
    with ProcessPool(eval, 1) as pool:
        assert pool.map([f"__import__('os').path.exists({mark}) or (open({mark}, 'w'), bytes(1 << 60))"]) == [True]


def test_a_failed_system_call_blames_no_item():
    with ProcessPool(exec, 1) as pool, pytest.raises(PoolError, match="No space left"):
        pool.map(["raise OSError(28, 'No space left on device')"])


@pytest.mark.parametrize("failure", ["1 / 0", "__import__('os')._exit(3)", "__import__('time').sleep(3600)"])
def test_an_item_is_blamed_only_while_a_good_one_passes(tmp_path, monkeypatch, failure):
    good = f"__import__('os').path.exists({str(tmp_path / 'broken')!r}) and {failure}"
    with ProcessPool(eval, 1, deadline_s=0.1, warm_up=[good]) as pool:
        assert isinstance(pool.map([failure])[0], BadRecord)
        (tmp_path / "broken").touch()
        monkeypatch.setattr("streams.pool.CHECK_DEADLINE_S", 0.1)
        with pytest.raises(PoolError, match="known to be good"):
            pool.map([failure])
