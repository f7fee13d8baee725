"""Runs one process to the end of its job, through any interface, and measures it."""

import asyncio
import os
import re
import signal
import subprocess
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import aiohttp
import psutil
from confluent_kafka import Consumer, TopicPartition

from tests.broker import wait_until

CLIENTS = 32


class Cost(NamedTuple):
    wall: float
    cpu: float
    mib: float


class Process(subprocess.Popen):
    def __init__(self, command, log):
        self.log, self.peak_bytes, self.started = log, 0, time.monotonic()
        with log.open("w") as sink:
            super().__init__(command, stdout=sink, stderr=sink)
        threading.Thread(target=self._watch_memory, daemon=True).start()

    def _watch_memory(self):
        known = []
        while self.returncode is None:
            with suppress(psutil.NoSuchProcess):
                family = [main := psutil.Process(self.pid), *main.children(recursive=True)]
                # A child counts from its second sighting: until its exec, it shows its parent's memory.
                self.peak_bytes = max(self.peak_bytes, sum(each.memory_info().rss for each in family if each in known))
                known = family
            time.sleep(0.05)

    def until(self, condition):
        def alive_and_ready():
            if os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                raise RuntimeError(f"{self.args} stopped:\n{self.log.read_text()[-2000:]}")
            return condition()

        return wait_until(alive_and_ready, 600)

    def url(self):
        return self.until(lambda: re.search(r"http://127\.0\.0\.1:[^\s\"]+", self.log.read_text()))[0]


def measure(command, log, drive=None):
    """A service is stopped once `drive(process)` returns. Its CPU time and memory include its children's."""
    process = Process(command, log)
    try:
        if drive:
            drive(process)
            done = time.monotonic()
            os.kill(process.pid, signal.SIGTERM)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    finally:
        process.kill()
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{log.read_text()[-2000:]}")
    wall = (done if drive else time.monotonic()) - process.started
    return Cost(wall, usage.ru_utime + usage.ru_stime, process.peak_bytes / 2**20)


def post_lines(url, path):
    async def client(session, lines):
        for line in lines:
            async with session.post(url, data=line) as response:
                await response.read()

    async def clients():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            with path.open("rb") as lines:
                await asyncio.gather(*(client(session, lines) for _ in range(CLIENTS)))

    asyncio.run(clients())


def browse(link, times):
    """Sign in, then open the queue and its first proposal in turn."""

    async def visit():
        async with aiohttp.ClientSession(raise_for_status=True, cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
            queue = (await session.get(link)).url
            for number in range(times):
                await (await session.get(queue / "proposals/1" if number % 2 else queue)).read()

    asyncio.run(visit())


def consume(process, brokers, group, topic):
    """Wait until the group has committed all that the topic holds now."""
    with Consumer({"bootstrap.servers": brokers, "group.id": group, "isolation.level": "read_uncommitted"}) as consumer:
        places = [TopicPartition(topic, number) for number in consumer.list_topics(topic, 30).topics[topic].partitions]
        end = sum(consumer.get_watermark_offsets(place, 30)[1] for place in places)
        process.until(lambda: sum(max(0, place.offset) for place in consumer.committed(places, 30)) >= end)
