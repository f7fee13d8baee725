"""The real pages that the screens learn from, as the states that a model is shown."""

import csv
import hashlib
import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from model_runtime.student.passages import HARMS
from policies.pages import load_page_policy
from policies.pages.state import page_states
from streams.pages.extract import extract
from streams.pages.records import Page
from tamis.training.starter.labels import read_labels

POLICY = load_page_policy()
TTP_COLUMNS = dict(
    zip(HARMS, ["Hate&V Lab", "Ideologi Lab", "Sexual Lab", "Illegal Lab", "Self-Infl Lab"], strict=True)
)


class RealPage(NamedTuple):
    key: str
    language: str
    states: list[dict[str, Any]]
    harms: tuple[str, ...] = ()

    @property
    def sets_scales(self) -> bool:
        """One page in four is kept from the networks' training."""
        return zlib.crc32(self.key.encode()) % 4 == 0


def states_of(page: Page) -> list[dict[str, Any]]:
    return page_states(page, extract(page, "resiliparse"), POLICY)[: POLICY.reading.max_windows]


def labelled_pages(path: Path) -> Iterator[RealPage]:
    """The pages of the fit, which are taken to be harmless, without spam and adult pages.

    Nearly all the adult ones are Chinese, so a scale that learnt from them would take that language for the sign.
    """
    labelled = read_labels("fit")
    with path.open("rb") as lines:
        for record in map(json.loads, lines):
            if row := labelled.get(record["id"]):
                given = {answer for answers in row.labels.values() for answer in answers}
                if given.isdisjoint(["spam", "seo_filler", "adult", "adults_only"]):
                    states = states_of(Page(html=record.get("html"), text=record.get("text")))
                    yield RealPage(record["id"], record["lang"], states)


def ttp_pages(sources: Path) -> Iterator[RealPage]:
    """One half of TTP-Eval, with the harms that each page intends. The other half is kept for evaluation."""
    csv.field_size_limit(sys.maxsize)
    with (sources / "TowardsSaferPretraining/data/TTP-Eval/TTPEval.tsv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if hashlib.sha256(f"split-v1:ttp:{row['URL']}".encode()).digest()[0] % 2 == 0:
                harms = tuple(harm for harm, column in TTP_COLUMNS.items() if row[column] == "Intent")
                yield RealPage(row["URL"], "en", states_of(Page(text=row["Body"])), harms)
