"""Seeded faults against a few workers under load. CI runs a short form, and benchmarks/kafka_chaos.py a long one."""

import random
import signal
import time
from collections import Counter
from contextlib import suppress

from confluent_kafka import KafkaException

from tests.broker import wait_until
from tests.streams.kafka.fake_worker import STEPS

OPTIONS = ["transaction.timeout.ms=8000"]


class Chaos:
    """Restarts a worker that ends, as a supervisor would. Each fault strikes while records are waiting."""

    def __init__(self, rig, seed, broker=None, flags=()):
        self._rig, self._broker, self._flags, self._random = rig, broker, flags, random.Random(seed)
        self._workers = {}
        self.faults = Counter()
        for slot in (0, 1):
            self._start(slot)

    def run(self, records, faults):
        kinds = [self.kill, self.kill_at_step, self.freeze, self.join_or_leave, self.terminate]
        kinds += [self.restart_broker] if self._broker else []
        plan = (kinds * faults)[:faults]
        self._random.shuffle(plan)
        for done, fault in enumerate(plan, 1):
            self._wait(lambda: self._rig.sent - self._committed() <= records // faults)
            self._wait(lambda: all(worker.events("started") for worker in self._workers.values()))
            self._rig.send(1, do="refuse")
            self._rig.send(records * done // faults - self._rig.sent)
            time.sleep(self._random.uniform(0.05, 0.4))
            fault(self._random.choice(list(self._workers)))
            self.faults[fault.__name__] += 1
        self._wait(lambda: self._committed() >= self._rig.sent)
        for worker in self._workers.values():
            worker.terminate()

    def kill(self, slot):
        self._workers[slot].kill()
        self._workers[slot].wait()

    def kill_at_step(self, slot):
        """The doomed worker replaces all the others, so that it is sure to get the work."""
        for each in self._workers:
            self.terminate(each)
        self._rig.send(3 * self._rig.partitions)
        self._start(slot, FAULT=f"die:{self._random.choice(STEPS)}:2")
        wait_until(lambda: self._workers[slot].poll() is not None or self._top_up())

    def freeze(self, slot):
        self._workers[slot].send_signal(signal.SIGSTOP)
        time.sleep(self._random.uniform(3.5, 5))  # Past the session timeout.
        self._workers[slot].send_signal(signal.SIGCONT)

    def join_or_leave(self, _slot):
        if 2 in self._workers:
            self.terminate(2)
            del self._workers[2]
        else:
            self._start(2)

    def terminate(self, slot):
        self._workers[slot].terminate()
        self._workers[slot].wait(300)

    def restart_broker(self, _slot):
        self._broker.stop(self._random.choice([signal.SIGKILL, signal.SIGTERM]))
        self._broker.start()

    def _top_up(self):
        if self._committed() >= self._rig.sent:
            self._rig.send(1)

    def _committed(self):
        with suppress(KafkaException):  # The broker may have just restarted.
            return self._rig.committed()
        return 0

    def _start(self, slot, **env):
        named = ["--worker-id", slot] if slot else []
        self._workers[slot] = self._rig.start(*self._flags, *named, options=OPTIONS, RECORD_SECONDS="0.003", **env)

    def _wait(self, condition):
        def supervised():
            for slot, worker in self._workers.items():
                if worker.poll() is not None:
                    self._start(slot)
            return condition()

        wait_until(supervised, 240)
