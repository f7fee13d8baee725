"""Time and peak memory of `tamis export` by the number of pages. Linux only.

python -m benchmarks.export.memory [--pages 100000 1000000] [flags for tamis export]

The pages are generated, with 60 words each. A tenth are copies of one page, a tenth are near copies of another, a tenth
share a template, and a tenth are near copies of the page before.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.export.running import EXPORT, measure, write_verdicts

WORDS = 60
TEMPLATE_WORDS = 48


def texts(count: int) -> Iterator[tuple[str, str]]:
    generator = random.Random(0)
    vocabulary = ["".join(generator.choices("etaoinshrdlu", k=5)) for _ in range(20_000)]
    copied, edited, template, words = (generator.choices(vocabulary, k=WORDS) for _ in range(4))
    for number in range(count):
        own = generator.choices(vocabulary, k=WORDS)
        words = {
            0: copied,
            1: edited[:-2] + own[-2:],
            2: template[:TEMPLATE_WORDS] + own[TEMPLATE_WORDS:],
            9: words[:-2] + own[-2:],
        }.get(number % 10, own)
        yield str(number), " ".join(words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments, flags = parser.parse_known_args()
    for count in arguments.pages:
        with tempfile.TemporaryDirectory() as folder:
            write_verdicts(texts(count), verdicts := Path(folder, "verdicts.jsonl"))
            cost = measure(
                [*EXPORT, verdicts, "-o", f"{folder}/out.jsonl", "--removed", f"{folder}/gone.jsonl", *flags]
            )
        print(f"{count:,} pages: {cost.peak_mib:.0f} MiB, {cost.cpu_s:.0f} s of CPU time", flush=True)


if __name__ == "__main__":
    main()
