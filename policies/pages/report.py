"""The HTML report of a pages run."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import orjson

from policies.conditions import Stored
from policies.policy import SCREENED
from policies.report import write_report
from policies.report.tallies import Breakdown, Histogram, Lowest

ACTIONS = {
    "keep": "Useful, and checked for safety in full",
    "keep_unchecked": "Useful, but only screened or not checked for safety",
    "review": "Too close to call, or not read in full",
    "retry": "A wall or a passing error",
    "drop": "Junk, gone or harmful",
    "error": "Could not be processed",
}
EXAMPLES = 20
EXCERPT_CHARS = 600
# The option of a choice that means nothing is amiss. Its histogram shows the probability of all the others.
_FINE = ("useful", "none")


class PageReport:
    """Fed with every result of a run, it holds only counts and a few examples."""

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        """Files and records that got no verdict, by cause."""
        self._actions: Counter[str] = Counter()
        self._models: Counter[str] = Counter()
        self._policies: Counter[str] = Counter()
        self._unanswered: Counter[str] = Counter()
        self._screened: Counter[str] = Counter()
        self._reasons, self._languages, self._masked = Breakdown(), Breakdown(), Breakdown()
        self._choices: dict[str, Breakdown] = defaultdict(Breakdown)
        self._histograms: dict[str, Histogram] = {}
        self._closest: Lowest[dict[str, Any]] = Lowest(EXAMPLES)
        self._examples: dict[str, Lowest[dict[str, Any]]] = defaultdict(lambda: Lowest(EXAMPLES))

    def add(self, result_json: bytes) -> None:
        result = orjson.loads(result_json)
        action, margin = result["action"], result.get("margin")
        self._actions[action] += 1
        self._examples[action].add(1 if margin is None else margin, lambda: _example(result))
        for reason in result["reasons"]:
            if reason.startswith(SCREENED):
                self._screened[reason.removeprefix(SCREENED)] += 1
            elif not (action == "keep_unchecked" and reason.startswith("unanswered:")):  # The notice has these.
                self._reasons.add(reason[:120], action)
        if action == "error":
            return
        if margin is not None:
            self._closest.add(margin, lambda: _example(result))
        self._models[result["model"]] += 1
        self._policies[result["policy"]] += 1
        self._unanswered.update(name for name in result["unanswered"] if name in result["asked"])
        self._languages.add(result["language"] or "unknown", action)
        for kind in {marker["type"] for marker in result["pii"]}:
            self._masked.add(kind, action)
        for name, answer in result["answers"].items():
            if answer["type"] == "choice":
                self._choices[name].add(answer["choice"], action)
            if measure := _measure(name, answer):
                title, value, top = measure
                if title not in self._histograms:
                    self._histograms[title] = Histogram(top)
                self._histograms[title].add(value, action)

    def write(self, path: Path) -> None:
        counts = {
            "reason": self._reasons,
            **self._choices,
            "language": self._languages,
            "kind of masked data": self._masked,
        }
        write_report(
            path,
            "pages.html",
            meanings=ACTIONS,
            actions=self._actions,
            models=list(self._models),
            policies=list(self._policies),
            unanswered=self._unanswered,
            screened=self._screened,
            counts={name: each.rows(24 if name in self._choices else 12) for name, each in counts.items()},
            histograms=self._histograms,
            closest=self._closest.items(),
            examples={action: self._examples[action].items() for action in ACTIONS if self._actions[action]},
        )


def _measure(name: str, answer: Stored) -> tuple[str, float, float] | None:
    """A histogram's title, the value, and the top of its scale."""
    if answer["type"] == "noul":
        return f"{name}: probability of yes", answer["noul"], 1
    if answer["type"] == "score":
        return f"{name}: expected score", answer["score"], max(1, len(answer["probabilities"]) - 1)
    for option in _FINE:
        if option in answer["probabilities"]:
            return f"{name}: probability of anything but {option}", 1 - answer["probabilities"][option], 1
    return None


def _example(result: dict[str, Any]) -> dict[str, Any]:
    def short(key: str, chars: int) -> str:
        value = result.get(key) or ""
        return " ".join(value[:chars].split()) + ("…" if len(value) > chars else "")

    return {
        "id": short("id", 200),
        "url": short("url", 200),
        "title": short("title", 160),
        "text": short("text", EXCERPT_CHARS),
        "action": result["action"],
        "reasons": result["reasons"],
        "margin": result.get("margin"),
        "answers": {name: _summary(answer) for name, answer in result.get("answers", {}).items()},
        "source": ", ".join(f"{key} {value}" for key, value in result["source"].items()),
    }


def _summary(answer: Stored) -> str:
    if answer["type"] != "choice":
        return f"{answer[answer['type']]:.2f}"
    best = sorted(answer["probabilities"].items(), key=lambda option: -option[1])[:3]
    return ", ".join(f"{option} {p:.2f}" for index, (option, p) in enumerate(best) if not index or p >= 0.05)
