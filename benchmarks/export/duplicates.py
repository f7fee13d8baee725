"""How many planted near copies `tamis export` finds, how many distinct pages it loses, and its time beside datatrove's.

python -m benchmarks.export.duplicates VERDICTS [--datatrove PYTHON] [--corpus FILE]

VERDICTS are those of `tamis pages` on a few thousand real pages, in plain text. PYTHON is that of an environment with
`datatrove[io,processing]` and spaCy. Both tools get one process.
"""

import argparse
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import orjson

from benchmarks.export.planting import corpus
from benchmarks.export.running import EXPORT, Cost, measure, write_verdicts
from tamis.corpus.export.pages import Survey, read_pages


def families(path: Path) -> Counter[str]:
    """For each distinct page, how many of it and its copy are in the file."""
    with path.open("rb") as file:
        return Counter(orjson.loads(line)["id"].removesuffix("/copy") for line in file)


def report(tool: str, before: Counter[str], after: Counter[str], cost: Cost) -> None:
    print(f"{tool}: {before.total():,} pages in {cost.clock_s:.1f} s, {cost.cpu_s:.1f} s of CPU time")
    for group in sorted({name.partition("/")[0] for name in before}):
        pages = [name for name in before if name.startswith(f"{group}/")]
        pairs = [name for name in pages if before[name] == 2]
        found, lost = sum(after[name] < 2 for name in pairs), sum(not after[name] for name in pages)
        print(
            f"  {group:<22} pairs found {found:>5,} of {len(pairs):>5,} ({found / max(1, len(pairs)):6.1%})"
            f"   distinct pages lost {lost:>5,} of {len(pages):>5,} ({lost / len(pages):7.2%})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verdicts")
    parser.add_argument("--datatrove", metavar="PYTHON")
    parser.add_argument("--corpus", type=Path, help="Keep the planted pages here, for the next run.")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        planted = arguments.corpus or folder / "planted.jsonl"
        if not planted.exists():
            kept = read_pages(arguments.verdicts, ["keep", "keep_unchecked"], Survey())
            pages = list(corpus([page.text or "" for page, _ in kept]))
            write_verdicts(random.Random(0).sample(pages, len(pages)), planted)
        (folder / "in").mkdir()
        shutil.copy(planted, folder / "in/pages.jsonl")
        before = families(planted)

        ours = measure([*EXPORT, folder / "in", "-o", folder / "out.jsonl"])
        report("Tamis", before, families(folder / "out.jsonl"), ours)
        if arguments.datatrove:
            script = Path(__file__).with_name("with_datatrove.py")
            theirs = measure([arguments.datatrove, "-P", script, folder / "in", folder / "datatrove"])
            report("datatrove", before, families(folder / "datatrove/out.jsonl"), theirs)
            clock, cpu = theirs.clock_s / ours.clock_s, theirs.cpu_s / ours.cpu_s
            print(f"Tamis is {clock:.1f}x as fast on the clock, and {cpu:.1f}x in CPU time")


if __name__ == "__main__":
    main()
