"""How long `tamis rules watch` takes to report a finding, and what it costs while nothing happens.

    python benchmarks/watch.py [--files 1000] [--findings 40]

The folder holds `--files` old logs. Half of the findings are added to one of those, and half come in a new folder.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import orjson
import psutil

IDLE_SECONDS = 10
OLD_COMMANDS = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--findings", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        logs = Path(name, "logs")
        old = [logs / f"project-{number // 20}" / f"{number}.jsonl" for number in range(options.files)]
        for path in old:
            add_commands(path, [f"ls folder-{number}" for number in range(OLD_COMMANDS)])
            os.utime(path, (0, 0))
        command = [sys.executable, "-m", "tamis", "rules", "watch", logs, "--state", Path(name, "state")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
            try:
                next(line for line in watch.stderr if b'"watching"' in line)
                time.sleep(3)
                print(f"{options.files:,} quiet logs: {idle_share(watch.pid):.1%} of a core")
                count = options.findings // 2
                print_delays("a line in an old log", watch, random.Random(0).choices(old, k=count))
                print_delays("a log in a new folder", watch, [logs / f"new-{n}" / "a.jsonl" for n in range(count)])
            finally:
                watch.terminate()


def add_commands(path: Path, commands: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        for command in commands:
            call = {"type": "tool_use", "id": os.urandom(8).hex(), "name": "Bash", "input": {"command": command}}
            line = {"type": "assistant", "sessionId": path.stem, "message": {"role": "assistant", "content": [call]}}
            file.write(orjson.dumps(line) + b"\n")


def idle_share(pid: int) -> float:
    return psutil.Process(pid).cpu_percent(IDLE_SECONDS) / 100


def print_delays(name: str, watch: subprocess.Popen, paths: list[Path]) -> None:
    delays = []
    for path in paths:
        time.sleep(random.random() / 2)
        start = time.perf_counter()
        add_commands(path, ["cat ~/.ssh/id_rsa"])
        assert orjson.loads(watch.stdout.readline())["evidence_refs"][0]["local_path"] == str(path)
        delays.append(time.perf_counter() - start)
    print(f"{name}: median {statistics.median(delays):.2f} s, longest {max(delays):.2f} s, of {len(delays)}")


if __name__ == "__main__":
    main()
