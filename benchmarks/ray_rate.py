"""The rate of `tamis pages --ray local`, as a share of a plain run's on the same cores.

python -m benchmarks.ray_rate PAGES.jsonl [--pages 4000] [--files 16] [--rounds 2] [flags for tamis pages]

Each way of running also sorts a crawl of one page a file. Its time is the start-up, which a long run pays once.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

WAYS = {"plain": [], "ray": ["--ray=local"]}


def write_crawl(folder: Path, lines: list[bytes], files: int) -> None:
    folder.mkdir()
    for number in range(files):
        (folder / f"{number}.jsonl").write_bytes(b"".join(lines[number::files]))


def sort_crawl(crawl: Path, flags: list[str]) -> tuple[float, dict[str, bytes]]:
    """The seconds on the clock, and the shards."""
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", "tamis", "pages", str(crawl), "-o", output, "--cache-size=0", *flags]
        started = time.monotonic()
        run = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
        seconds = time.monotonic() - started
        if run.returncode > 1:
            sys.exit(run.stderr)
        return seconds, {path.name: path.read_bytes() for path in Path(output).iterdir() if path.is_file()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("source", type=Path)
    parser.add_argument("--pages", type=int, default=4000)
    parser.add_argument("--files", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=2)
    options, flags = parser.parse_known_args()
    with options.source.open("rb") as source:
        lines = [line.rstrip() + b"\n" for line in islice(cycle(source), options.pages)]

    seconds, shards = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as folder:
        write_crawl(Path(folder, "start"), lines[: options.files], options.files)
        write_crawl(Path(folder, "whole"), lines, options.files)
        for _ in range(options.rounds):
            for crawl in ("start", "whole"):
                for way, own_flags in WAYS.items():
                    taken, shards[way] = sort_crawl(Path(folder, crawl), [*flags, *own_flags])
                    seconds[way, crawl].append(taken)
                    print(f"{way}, {crawl}: {taken:.1f} s", file=sys.stderr)

    print("The shards are the same" if shards["ray"] == shards["plain"] else "The shards differ")
    overall, steady = {}, {}
    for way in WAYS:
        start, whole = (statistics.median(seconds[way, crawl]) for crawl in ("start", "whole"))
        if whole <= start:
            sys.exit(f"The start of the {way} run hides its rate: give more --pages")
        overall[way], steady[way] = len(lines) / whole, (len(lines) - options.files) / (whole - start)
        print(f"{way:<6}{start:6.1f} s to start{steady[way]:8.1f} pages/s after it{overall[way]:8.1f} pages/s in all")
    print(f"Ray keeps {steady['ray'] / steady['plain']:.0%} of the rate after the start")
    print(f"Ray keeps {overall['ray'] / overall['plain']:.0%} of the rate in all")


if __name__ == "__main__":
    main()
