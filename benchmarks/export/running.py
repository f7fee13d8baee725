"""Writes texts as verdicts, and measures a command."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import orjson

EXPORT = [sys.executable, "-m", "tamis", "export", "--workers", "1"]


class Cost(NamedTuple):
    clock_s: float
    cpu_s: float
    peak_mib: float


def write_verdicts(texts: Iterable[tuple[str, str]], path: Path) -> None:
    """From pairs of an id and a text. They have only the fields that a page needs, and datatrove reads them too."""
    with path.open("wb") as file:
        for name, text in texts:
            verdict = {"schema": 1, "id": name, "action": "keep", "url": f"https://example.org/{name}", "text": text}
            file.write(orjson.dumps(verdict) + b"\n")


def measure(command: list) -> Cost:
    started = time.monotonic()
    with subprocess.Popen(command) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
