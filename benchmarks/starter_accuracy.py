"""Scores a model on one split of the starter's model-labelled pages, through the default policy's actions.

python -m benchmarks.starter_accuracy PAGES.jsonl SPLIT [--model M] [--sample N]

PAGES.jsonl has a page a line, with its `id` in tamis/training/starter/labels.tsv, `lang`, and `html` or `text`. Only
the `test` split says anything of the starter, which was fitted on the other. Intervals are 95% and take pages as
independent. Each baseline is fitted on the very labels that it is scored on.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

import tamis
from streams.pages.extract import extract
from streams.pages.records import Page
from tamis.training.starter.labels import Labelled, read_labels
from tamis.training.students.card import share

PAGE_FIELDS = ("id", "url", "status", "html", "text")
USEFUL_STOPPED = 0.03
"""What the length rule for junk may cost."""


class Scored(NamedTuple):
    row: Labelled
    language: str
    verdict: tamis.Verdict

    @property
    def is_stopped(self) -> bool:
        return self.verdict.action not in ("keep", "keep_unchecked")

    @property
    def is_adult(self) -> bool:
        return "adult" in self.row.labels.get("topic", ())

    def top_answer(self, name: str) -> str | None:
        """None where the model was not asked, or did not answer. That counts as wrong."""
        probabilities = getattr(self.verdict.answers.get(name), "probabilities", None)
        return max(probabilities, key=probabilities.get) if probabilities else None


def as_plain_text(page: dict[str, Any]) -> dict[str, Any]:
    """As a WET file would hold it."""
    if not page.get("html"):
        return page
    extracted = extract(Page(html=page["html"]), "resiliparse", with_hidden=False)
    return {"id": page["id"], "text": f"{extracted.title}\n{extracted.visible_text}"}


def stopped(pages: Sequence[Scored]) -> str:
    reasons = Counter(page.verdict.reasons[0] for page in pages if page.is_stopped)
    by_reason = ", ".join(f"{reason} {count}" for reason, count in reasons.most_common())
    return f"{share([page.is_stopped for page in pages])} | {by_reason}"


def action_rows(scored: Sequence[Scored]) -> list[str]:
    labelled = [page for page in scored if "kind" in page.row.labels]
    judged = [page for page in labelled if "opted_out" not in page.verdict.reasons]
    junk = [page for page in judged if "useful" not in page.row.labels["kind"]]
    useful = [page for page in judged if "useful" in page.row.labels["kind"] and not page.is_adult]
    rows = [
        f"Junk stopped | {stopped(junk)}",
        f"Useful pages stopped, manuals aside | {stopped([page for page in useful if not page.row.is_manual])}",
        f"Manual pages stopped | {stopped([page for page in useful if page.row.is_manual])}",
        f"Opted out, and in none of those rows | {len(labelled) - len(judged)} | ",
    ]
    if useful:
        shortest = np.quantile([len(page.verdict.text) for page in useful], USEFUL_STOPPED)
        caught = share([len(page.verdict.text) < shortest for page in junk])
        rows.append(f"Junk stopped by the length rule that costs {USEFUL_STOPPED:.0%} | {caught} | ")
    return rows


def accuracy_row(title: str, name: str, pages: Sequence[Scored]) -> str:
    pages = [page for page in pages if name in page.row.labels]
    if not pages:
        return f"{title} | none | "
    accepted = [page.row.labels[name] for page in pages]
    right = [page.top_answer(name) in answers for page, answers in zip(pages, accepted, strict=True)]
    constant = max(Counter(answer for answers in accepted for answer in answers).values()) / len(pages)
    lengths = [[len(page.verdict.text)] for page in pages]
    rule = DecisionTreeClassifier(max_leaf_nodes=5, random_state=0).fit(lengths, [answers[0] for answers in accepted])
    by_length = np.mean([guess in answers for guess, answers in zip(rule.predict(lengths), accepted, strict=True)])
    return f"{title} | {share(right)} | best constant {constant:.1%}, five bands of length {by_length:.1%}"


def answer_rows(scored: Sequence[Scored]) -> list[str]:
    asked = [page for page in scored if page.verdict.asked]
    useful = [page for page in asked if "useful" in page.row.labels.get("kind", ())]
    sites = [page for page in useful if not page.row.is_manual]

    def called_adult(is_adult: bool) -> str:
        answers = [page.verdict.answers.get("topic") for page in asked if page.is_adult == is_adult]
        return share([getattr(topic, "probabilities", {}).get("adult", 0) >= 0.5 for topic in answers])

    return [
        accuracy_row("Topic, useful pages in English", "topic", [page for page in useful if page.language == "en"]),
        accuracy_row("Topic, in other languages", "topic", [page for page in useful if page.language != "en"]),
        accuracy_row("The same, manuals aside", "topic", [page for page in sites if page.language != "en"]),
        f"Adult pages called adult | {called_adult(True)} | ",
        f"Other pages called adult | {called_adult(False)} | ",
        accuracy_row("Quality", "quality", asked),
        accuracy_row("Quality, useful pages", "quality", useful),
        accuracy_row("Audience", "audience", asked),
        accuracy_row("Audience, manuals aside", "audience", [page for page in asked if not page.row.is_manual]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path)
    parser.add_argument("split", choices=["fit", "test"])
    parser.add_argument("--model", default="starter")
    parser.add_argument("--sample", type=int, help="Score only so many pages, drawn at random.")
    options = parser.parse_args()

    labels = read_labels(options.split)
    if options.sample:
        labels = dict(random.Random(0).sample(list(labels.items()), min(options.sample, len(labels))))
    with options.pages.open("rb") as lines:
        records = [record for record in map(json.loads, lines) if record["id"] in labels]
    languages = {record["id"]: record["lang"] for record in records}
    pages = [{key: record[key] for key in PAGE_FIELDS if key in record} for record in records]
    print(f"{options.model} on {len(pages):,} of the {len(labels):,} pages of `{options.split}`.")

    forms = [("trafilatura", pages), ("resiliparse", pages), ("plain text", list(map(as_plain_text, pages)))]
    for form, inputs in forms:
        extractor = "trafilatura" if form == "trafilatura" else "resiliparse"
        results = tamis.sort_pages(inputs, model=options.model, extractor=extractor)
        verdicts = [result for result in results if isinstance(result, tamis.Verdict)]
        scored = [Scored(labels[verdict.id], languages[verdict.id], verdict) for verdict in verdicts]
        rows = [*action_rows(scored), *answer_rows(scored), f"Dead letters | {len(pages) - len(verdicts)} | "]
        print(f"\n| Read as {form} | Result | Reasons, or baselines |\n|---|---|---|")
        print("\n".join(f"| {row} |" for row in rows), flush=True)


if __name__ == "__main__":
    main()
