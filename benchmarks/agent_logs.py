"""Events read per second of CPU time: python benchmarks/agent_logs.py LOG... [--numbat BINARY]

numbat reads Claude Code and Codex files only, and only under their usual folder names, such as .claude/projects.
"""

import argparse
import os
import resource
import subprocess
import time
from pathlib import Path

from streams.agents.reading import Logs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("logs", nargs="+")
parser.add_argument("--numbat")
options = parser.parse_args()

for path in options.logs:
    start = time.process_time()
    count = sum(1 for _ in Logs([path]).events())
    ours = time.process_time() - start
    print(f"{path}: {count:,} events, {count / ours:,.0f} a second")
    if options.numbat:
        start = time.process_time()
        with Path(os.devnull).open("wb") as sink:
            sink.writelines(event.to_json() for event in Logs([path]).events())
        ours = time.process_time() - start
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        scan = [options.numbat, "scan", "--path", path, "--emit", "events"]
        subprocess.run(scan, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        theirs = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"  read and written: {ours:.2f} s unmasked; numbat {theirs:.2f} s with start-up and its redaction")
