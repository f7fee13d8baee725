"""Seeded faults against a few workers under load. CI runs a short form, and benchmarks/kafka_chaos.py a long one."""

import random
import signal
import time
from collections import defaultdict
from contextlib import suppress

from confluent_kafka import KafkaException

from streams.kafka.cluster import checked
from tests.broker import wait_until
from tests.streams.kafka.fake_worker import STEPS

OPTIONS = ["transaction.timeout.ms=8000"]


class Chaos:
    """Restarts a worker that ends, as a supervisor would. Each fault strikes while records are waiting."""

    def __init__(self, rig, seed, broker=None, flags=()):
        self._rig, self._broker, self._flags, self._random = rig, broker, flags, random.Random(seed)
        self._workers = {}
        self.recoveries = defaultdict(list)
        """For each kind of fault, the seconds from the end of each blow until every partition had moved on."""
        for slot in (0, 1):
            self._start(slot)

    def run(self, records, faults):
        kinds = [self.kill, self.kill_at_step, self.freeze, self.join_or_leave, self.terminate]
        if self._broker and len(self._broker.nodes) > 1:
            kinds += [self.kill_leader, self.kill_group_coordinator, self.kill_transaction_coordinator, self.stop_node]
        elif self._broker:
            kinds.append(self.restart_broker)
        plan = (kinds * faults)[:faults]
        self._random.shuffle(plan)
        for done, fault in enumerate(plan, 1):
            self._wait(lambda: self._rig.sent - self._committed() <= records // faults)
            self._wait(lambda: all(worker.events("started") for worker in self._workers.values()))
            self._rig.send(1, do="refuse")
            self._rig.send(records * done // faults - self._rig.sent)
            time.sleep(self._random.uniform(0.05, 0.4))
            fault(self._random.choice(list(self._workers)))
            self.recoveries[fault.__name__].append(self._time_to_recover())
            self._repair()
        self._wait(lambda: self._committed() >= self._rig.sent)
        for worker in self._workers.values():
            worker.terminate()

    def kill(self, slot):
        self._workers[slot].kill()
        self._workers[slot].wait()

    def kill_at_step(self, slot):
        """The doomed worker replaces all the others, so that it is sure to get the work."""
        for other in self._workers:
            self.terminate(other)
        self._rig.send(3 * self._rig.partitions)
        self._start(slot, FAULT=f"die:{self._random.choice(STEPS)}:2")
        wait_until(lambda: self._workers[slot].poll() is not None or self._top_up())

    def freeze(self, slot):
        """It stays frozen until the others have taken over its partitions."""
        self._workers[slot].send_signal(signal.SIGSTOP)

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

    def kill_leader(self, _slot):
        self._broker.leader_of(self._random.choice([self._rig.input, self._rig.output])).stop()

    def kill_group_coordinator(self, _slot):
        self._broker.leader_of("__consumer_offsets").stop()

    def kill_transaction_coordinator(self, _slot):
        self._broker.leader_of("__transaction_state").stop()

    def stop_node(self, _slot):
        self._random.choice(self._broker.nodes).stop(signal.SIGTERM)

    def _time_to_recover(self):
        struck = time.monotonic()
        before = wait_until(self._offsets)
        self._rig.send(self._rig.partitions)
        self._wait(lambda: (now := self._offsets()) and all(new > old for new, old in zip(now, before, strict=True)))
        return time.monotonic() - struck

    def _repair(self):
        for worker in self._workers.values():
            worker.send_signal(signal.SIGCONT)
        if self._broker:
            self._broker.start()

    def _top_up(self):
        if self._committed() >= self._rig.sent:
            self._rig.send(1)

    def _committed(self):
        return sum(self._offsets())

    def _offsets(self):
        with suppress(KafkaException):  # The broker may have just restarted.
            return [max(0, place.offset) for place in checked(self._rig.offsets(2))]
        return []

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
