"""Word F1 of the main text on WCXB, by page type, and the CPU time of extraction beside trafilatura's own.

python -m benchmarks.extraction WCXB/test [--every N]

WCXB is a clone of https://github.com/Murrough-Foley/web-content-extraction-benchmark, and the measure is its own.
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import trafilatura

from streams.pages.extract import extract
from streams.pages.records import Page


class Annotated(NamedTuple):
    page: Page
    page_type: str
    main_text: str


def read_wcxb(folder: Path, every: int = 1) -> Iterator[Annotated]:
    for path in sorted(folder.glob("html/*.html.gz"))[::every]:
        name = path.name.removesuffix(".html.gz")
        record = json.loads((folder / "ground-truth" / f"{name}.json").read_text())
        page_type = record["_internal"]["page_type"]["primary"].replace("category", "collection")
        html = gzip.decompress(path.read_bytes()).decode(errors="replace")
        page = Page(id=name, url=record.get("url"), html=html)
        yield Annotated(page, page_type, record["ground_truth"].get("main_content") or "")


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def word_f1(found: str, expected: str) -> float:
    found_words, expected_words = Counter(words(found)), Counter(words(expected))
    total = found_words.total() + expected_words.total()
    return 2 * (found_words & expected_words).total() / total if total else 1.0


METHODS: dict[str, Callable[[Page], str]] = {
    "trafilatura alone": lambda page: trafilatura.extract(page.html) or "",
    "tamis, trafilatura": lambda page: extract(page, "trafilatura").text,
    "tamis, resiliparse": lambda page: extract(page, "resiliparse").text,
    "tamis, trafilatura, with Markdown": lambda page: extract(page, "trafilatura", "markdown").text,
    "tamis, resiliparse, with Markdown": lambda page: extract(page, "resiliparse", "markdown").text,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="Take only every Nth page.")
    arguments = parser.parse_args()

    for method in METHODS.values():
        method(Page(html="<p>Enough text to load the extractor and the language model before the clock starts."))
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    seconds: dict[str, float] = defaultdict(float)
    for page, page_type, main_text in read_wcxb(arguments.folder, arguments.every):
        for name, method in METHODS.items():
            start = time.process_time()
            text = method(page)
            seconds[name] += time.process_time() - start
            score = word_f1(text, main_text)
            scores[name]["all"].append(score)
            scores[name][page_type].append(score)

    for name, by_type in scores.items():
        pages = len(by_type["all"])
        ratio = seconds[name] / seconds["trafilatura alone"]
        print(f"{name}: {pages} pages, {1000 * seconds[name] / pages:.1f} CPU ms a page, {ratio:.2f} of trafilatura's")
        print("   ", ", ".join(f"{page_type} {mean(values):.3f}" for page_type, values in sorted(by_type.items())))


if __name__ == "__main__":
    main()
