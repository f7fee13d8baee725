"""The model-labelled real pages that the starter is fitted and scored on. The pages themselves do not ship.

A row of labels.tsv has a page's id, its split (`fit` or `test`), its labels and its source. The id is the first 12 hex
digits of the SHA-256 of the decoded page. The source is `owner/repository@commit:path`, or `manual:path` for the
documentation in a Debian package or a toolchain. An empty label is one that was unclear, and `science/health` names two
topics that fit, the best first.
"""

import csv
import re
from pathlib import Path
from typing import NamedTuple

LABELS = Path(__file__).with_name("labels.tsv")
QUESTIONS = ("kind", "topic", "quality", "audience")
SAME_TEMPLATES = re.compile(
    r"libreoffice-help|gimp-help|debian-reference|rust-docs|aptitude-doc|cloud(?=flare|scraper)"
)
"""Sources whose names share one of these are translations or copies of each other."""


class Labelled(NamedTuple):
    source: str
    labels: dict[str, list[str]]
    """For each question, the answers that count as right, the best first."""

    @property
    def group(self) -> str:
        """Pages of one group are held out together."""
        name = re.split("[@:]", self.source)[0]
        shared = SAME_TEMPLATES.search(name)
        return shared[0] if shared else name

    @property
    def is_manual(self) -> bool:
        return "@" not in self.source.partition(":")[0]


def read_labels(split: str) -> dict[str, Labelled]:
    """By the page's id."""
    with LABELS.open(encoding="utf-8", newline="") as file:
        return {
            row["id"]: Labelled(row["source"], {name: row[name].split("/") for name in QUESTIONS if row[name]})
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            if row["split"] == split
        }
