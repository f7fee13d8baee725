"""Peak memory of `tamis pages` on an input, and on the same input ten times over. Linux only.

python benchmarks/file_memory.py PAGES.jsonl.gz [flags for tamis pages]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def peak_mib(pid: int | str) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) / 1024


def children(pid: int | str) -> list[str]:
    return [child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()]


def measure(inputs: list[str], flags: list[str]) -> tuple[float, float]:
    """The peaks of the main process and of its largest extraction process."""
    main = child = 0.0
    with tempfile.TemporaryDirectory() as folder:
        outputs = ["-o", f"{folder}/verdicts.parquet", "--report", f"{folder}/report.html"]
        run = subprocess.Popen([sys.executable, "-m", "tamis", "pages", *inputs, *outputs, *flags])
        while run.poll() is None:
            with suppress(OSError, KeyError):  # A process may end between two reads.
                main = peak_mib(run.pid)
                # The workers are forks of one server, which is the command's child.
                workers = (worker for server in children(run.pid) for worker in children(server))
                child = max([child, *map(peak_mib, workers)])
            time.sleep(0.1)
    if run.returncode > 1:
        sys.exit(run.returncode)
    return main, child


if __name__ == "__main__":
    for copies in (1, 10):
        main, child = measure([sys.argv[1]] * copies, sys.argv[2:])
        print(f"{copies:>2}x: main process {main:.0f} MiB, largest extraction process {child:.0f} MiB", flush=True)
