"""The HTML report of a pages run."""

from collections import Counter, defaultdict
from itertools import zip_longest
from typing import Any

import orjson

from policies.close_calls import runner_up
from policies.conditions import AnswerCheck, Condition, Stored, usable
from policies.images.statuses import SCREENSHOT
from policies.pages.site_ranking import SiteRanking
from policies.policy import SCREENED, Policy
from policies.report import answer_summary, write_report
from policies.report.tallies import Breakdown, Histogram, Lowest, Threshold
from policies.sites.names import site_facts
from streams.files.inputs import AnyPath

ACTIONS = {
    "keep": "Useful, and checked for safety in full",
    "keep_unchecked": "Useful, but only screened or not checked for safety",
    "review": "Too close to call, or not read in full",
    "retry": "A wall or a passing error",
    "drop": "Junk, gone or harmful",
    "error": "Could not be processed",
}
EXAMPLES = 20
SITES = 25
MAX_TEXT_CHARS = 200_000
"""The report says so where it cuts a text."""
# The option of a choice that means nothing is amiss. Its histogram shows the probability of all the others.
_FINE = ("useful", "none")

Result = dict[str, Any]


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
        self._reasons: dict[str, Breakdown] = defaultdict(Breakdown)
        self._languages, self._masked, self._screenshots = Breakdown(), Breakdown(), Breakdown()
        self._sites = SiteRanking()
        self._choices: dict[str, Breakdown] = defaultdict(Breakdown)
        self._histograms: dict[str, Histogram] = {}
        self._measures: dict[str, tuple[str, AnswerCheck]] = {}
        """For each question, its histogram's title and what it measures."""
        self._closest: Lowest[Result] = Lowest(EXAMPLES)
        self._examples: dict[tuple[str, str], Lowest[Result]] = defaultdict(lambda: Lowest(EXAMPLES))
        """By action and rule."""

    def add(self, result_json: bytes) -> None:
        result = orjson.loads(result_json)
        action, margin = result["action"], result.get("margin")
        self._actions[action] += 1
        rule = "" if action == "error" else next(iter(result["reasons"]), "").partition(":")[0]
        self._examples[action, rule].add(1 if margin is None else margin, lambda: result)
        for reason in result["reasons"]:
            if reason.startswith(SCREENED):
                self._screened[reason.removeprefix(SCREENED)] += 1
            elif not (action == "keep_unchecked" and reason.startswith("unanswered:")):  # The notice has these.
                self._reasons[action].add(reason[:120], action)
        if action == "error":
            return
        if margin is not None:
            self._closest.add(margin, lambda: result)
        self._models[result["model"]] += 1
        self._policies[result["policy"]] += 1
        self._unanswered.update(name for name in result["unanswered"] if name in result["asked"])
        self._languages.add(result["language"] or "unknown", action)
        for kind in {marker["type"] for marker in result["pii"]}:
            self._masked.add(kind, action)
        facts = _facts(result)
        if screenshot := facts.get(SCREENSHOT):
            self._screenshots.add(str(screenshot), action)
        if facts["host"]:
            self._sites.add(facts["domain"], facts["host"], action, next(iter(result["reasons"]), "")[:120])
        for name, answer in result["answers"].items():
            if usable(answer):
                self._add_answer(name, answer, action)

    def _add_answer(self, name: str, answer: Stored, action: str) -> None:
        if answer["type"] == "choice":
            self._choices[name].add(answer["choice"], action)
        if name not in self._measures:
            if (measure := _measure(name, answer)) is None:
                return
            title, check, top = measure
            self._measures[name], self._histograms[name] = (title, check), Histogram(top)
        self._histograms[name].add(self._measures[name][1].value(answer), action)

    def write(self, path: AnyPath, policy: Policy) -> None:
        """Thresholds, and the actions that pages nearly got, are shown for the verdicts that this policy gave."""
        counts = {**self._choices, "language": self._languages, "kind of masked data": self._masked}
        counts["status of the screenshot"] = self._screenshots
        gave_all = self._policies.keys() <= {policy.id}
        write_report(
            path,
            "pages.html",
            meanings=ACTIONS,
            actions=self._actions,
            skipped=self.skipped,
            models=list(self._models),
            policies=list(self._policies),
            other_policy=None if gave_all else policy.id,
            unanswered=self._unanswered,
            screened=self._screened,
            reasons={action: self._reasons[action].rows(16) for action in reversed(ACTIONS) if action in self._reasons},
            sites=self._sites.most_stopped(SITES),
            sites_are_exact=self._sites.is_exact,
            counts={name: breakdown.rows(24 if name in self._choices else 12) for name, breakdown in counts.items()},
            histograms=[
                (title, self._histograms[name], _thresholds(policy, check) if gave_all else [])
                for name, (title, check) in self._measures.items()
            ],
            closest=[_example(result, policy) for result in self._closest.items()],
            examples={
                action: [_example(result, policy) for result in self._examples_of(action)]
                for action in ACTIONS
                if self._actions[action]
            },
        )

    def _examples_of(self, action: str) -> list[Result]:
        """Each rule in turn gives its closest call, so that a common reason cannot crowd out a rare one."""
        by_rule = [lowest.items() for (given, _), lowest in self._examples.items() if given == action]
        return [result for turn in zip_longest(*by_rule) for result in turn if result][:EXAMPLES]


def _facts(result: Result) -> dict[str, Any]:
    """Verdicts of 0.1.0 have no host among their facts."""
    facts = result.get("facts", {})
    return facts if "host" in facts else site_facts(result["url"]) | facts


def _measure(name: str, answer: Stored) -> tuple[str, AnswerCheck, float] | None:
    """A histogram's title, the check that gives its values, and the top of its scale."""
    whole = AnswerCheck(Condition(question=name, at_least=0))
    if answer["type"] == "noul":
        return f"{name}: probability of yes", whole, 1
    if answer["type"] == "score":
        return f"{name}: expected score", whole, max(1, len(answer["probabilities"]) - 1)
    for option in _FINE:
        if option in answer["probabilities"]:
            others = AnswerCheck(Condition(question=name, none_of=(option,), at_least=0))
            return f"{name}: probability of anything but {option}", others, 1
    return None


def _thresholds(policy: Policy, measured: AnswerCheck) -> list[Threshold]:
    conditions = [(name, condition) for name, rule in policy.rules.items() for condition in rule.when]
    if policy.locate:
        conditions.append(("locate", policy.locate.when))
    rules_at = defaultdict(list)
    for name, condition in conditions:
        if condition.question and AnswerCheck(condition).measure == measured.measure:
            rules_at[condition.threshold].append(name)
    return [Threshold(value, names) for value, names in sorted(rules_at.items())]


def _example(result: Result, policy: Policy) -> dict[str, Any]:
    answers = result.get("answers", {})
    nearly = None
    if result.get("policy") == policy.id and result["margin"] is not None:
        nearly = runner_up(policy, answers, _facts(result), result.get("gaps", ()), result.get("located"))
    text = result.get("text") or ""
    return {
        **{key: result.get(key) or "" for key in ("id", "url", "title", "action")},
        "reasons": [reason for reason in result["reasons"] if not reason.startswith(SCREENED)],
        "text": text[:MAX_TEXT_CHARS],
        "chars_left_out": max(0, len(text) - MAX_TEXT_CHARS),
        "passages": _passages(result),
        "nearly": nearly,
        "answers": {name: answer_summary(answer) for name, answer in answers.items() if usable(answer)},
        "source": ", ".join(f"{key} {value}" for key, value in result["source"].items()),
    }


def _passages(result: Result) -> list[dict[str, Any]]:
    """Each text once. Only a screen points at one: for another model, the cause may be anywhere in the window."""
    questions = defaultdict(list)
    for passage in result.get("passages") or []:
        is_pointed_at = f"{SCREENED}{passage['question']}" in result.get("gaps", ())
        questions[passage["part"], passage["text"], is_pointed_at].append(passage["question"])
    return [
        {"questions": names, "part": part, "text": text, "is_pointed_at": is_pointed_at}
        for (part, text, is_pointed_at), names in questions.items()
    ]
