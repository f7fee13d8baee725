"""How well answers, and the rules that test them, agree with labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Decision, Noul, Score
from policies.conditions import AnswerCheck, Condition, Stored
from policies.intervals import Bin, Estimate, auc, calibration, group_codes, mean, proportion
from policies.policy import Policy
from tamis.evaluation.cases import Case, Coverage
from tamis.evaluation.stored import distribution

MISTAKES = 10
LANGUAGES, MIN_LANGUAGE_RECORDS = 12, 10
CURVE_POINTS = 300


class Rates(BaseModel):
    """Of a yes-or-no call."""

    records: int
    positives: int
    precision: Estimate | None
    recall: Estimate | None
    false_alarms: Estimate | None
    """The share of the negatives that were called positive."""
    auc: Estimate | None
    calibration_error: Estimate | None


class Mistake(NamedTuple):
    case: Case
    value: float


class Point(NamedTuple):
    false_alarms: float
    recall: float
    precision: float


class TestScores(Rates):
    """Of one condition on an answer, at its threshold."""

    rules: list[str]
    condition: str
    measure: str = Field(exclude=True)
    by_language: dict[str, Rates]
    curve: list[Point] = Field(exclude=True)
    bins: list[Bin] = Field(exclude=True)
    worst: dict[str, list] = Field(exclude=True)


class QuestionScores(BaseModel):
    labelled: int
    unanswered: int
    """Labelled records with no answer, which no figure below includes."""
    not_asked: int
    """Those of the unanswered that the model was never asked, as when a fact settled them."""
    accuracy: Estimate | None = None
    calibration_error: Estimate | None = None
    absolute_error: Estimate | None = None
    accuracy_by_language: dict[str, Estimate | None] = {}
    options: dict[str, Rates] = {}
    tests: list[TestScores] = []
    bins: list[Bin] = Field([], exclude=True)
    worst: list = Field([], exclude=True)


class Evaluation(BaseModel):
    schema_version: Literal[1] = Field(default=1, serialization_alias="schema")
    policy: str
    coverage: Coverage
    questions: dict[str, QuestionScores]
    actions: dict[str, Counter[str]]
    """By the action that the labels call for, the actions that the answers gave."""
    agreement: Estimate | None
    """The share of the records that get the action that their labels call for."""
    flips: list = []


def evaluate(policy: Policy, cases: Sequence[Case], coverage: Coverage) -> Evaluation:
    labelled = {name: [case for case in cases if name in case.labels] for name in policy.questions}
    actions: dict[str, Counter[str]] = defaultdict(Counter)
    agreed = []
    tested = {name for name in policy.questions if policy.checks_on(name)}
    for case in cases:
        if right := {name: _certain(policy.questions[name], case.labels[name]) for name in tested & case.labels.keys()}:
            stored = case.verdict
            wanted = policy.decide(case.answers | right, stored.facts or {}, stored.gaps or (), stored.located)
            actions[wanted.action][case.outcome.action] += 1
            agreed.append((wanted.action == case.outcome.action, case.group))
    questions = {name: _question(policy, name, each) for name, each in labelled.items() if each}
    agreement = proportion([same for same, _ in agreed], group_codes([group for _, group in agreed]))
    return Evaluation(policy=policy.id, coverage=coverage, questions=questions, actions=actions, agreement=agreement)


def likeliest(stored: Stored) -> str:
    probabilities = distribution(stored)
    return max(sorted(probabilities), key=probabilities.__getitem__)


def positives(question: Decision, check: AnswerCheck) -> list[str]:
    """The labels for which the condition ought to hold."""
    if isinstance(question, Score) and not check.named:
        return [key for key in option_keys(question) if check.excess(_certain(question, key)) >= 0]
    return [key for key in option_keys(question) if bool(check.value(_certain(question, key))) == check.rising]


def describe(question: Decision, check: AnswerCheck) -> str:
    """What a condition measures."""
    if check.named:
        return f"P({'not ' * check.others}{' or '.join(check.named)})"
    return "P(yes)" if isinstance(question, Noul) else "expected score"


def _certain(question: Decision, label: str) -> Stored:
    return vars(answer(question, [float(key == label) for key in option_keys(question)]))


def _question(policy: Policy, name: str, labelled: Sequence[Case]) -> QuestionScores:
    question, keys = policy.questions[name], option_keys(policy.questions[name])
    cases = [case for case in labelled if name in case.answers]
    not_asked = sum(name not in case.answers and name not in (case.verdict.asked or {}) for case in labelled)
    scores = QuestionScores(labelled=len(labelled), unanswered=len(labelled) - len(cases), not_asked=not_asked)
    if not cases:
        return scores
    groups, languages = group_codes([case.group for case in cases]), _languages(cases)
    table = np.array([list(map(distribution(case.answers[name]).__getitem__, keys)) for case in cases], float)
    truth = np.array([keys.index(case.labels[name]) for case in cases])
    chosen, confidence = table.argmax(axis=1), table.max(axis=1)
    right = chosen == truth
    scores.accuracy = proportion(right, groups)
    scores.accuracy_by_language = {key: proportion(right[rows], groups[rows]) for key, rows in languages.items()}
    scores.calibration_error, scores.bins = calibration(confidence, right, groups)
    scores.worst = _worst(cases, ~right, confidence, confidence)
    if isinstance(question, Score):
        scores.absolute_error = mean(np.abs(table @ np.arange(len(keys)) - truth), groups, len(keys) - 1)
    if not isinstance(question, Noul):
        scores.options = {
            key: _rates(truth == index, chosen == index, table[:, index], groups)
            for index, key in enumerate(keys)
            if index in truth or index in chosen
        }
    scores.tests = [_test(question, test, rules, cases) for test, rules in _conditions(policy, name).items()]
    return scores


def _conditions(policy: Policy, name: str) -> dict[Condition, list[str]]:
    """Each condition on the question, with the rules that have it. Those that make a whole rule come first."""
    found: dict[Condition, list[str]] = defaultdict(list)
    for title, rule in sorted(policy.rules.items(), key=lambda named: len(named[1].when) > 1):
        for condition in rule.when:
            if condition.question == name:
                found[condition].append(title)
    if policy.locate and policy.locate.when.question == name:
        found[policy.locate.when].append("locate")
    if not found and isinstance(policy.questions[name], Noul):
        found[Condition(question=name, at_least=0.5)] = []
    return found


def _test(question: Decision, condition: Condition, rules: list[str], cases: Sequence[Case]) -> TestScores:
    check = AnswerCheck(condition)
    wanted, groups = positives(question, check), group_codes([case.group for case in cases])
    truth = np.array([case.labels[check.question] in wanted for case in cases])
    values = np.array([check.value(case.answers[check.question]) for case in cases], float)
    holds, scores = check.sign * values + check.offset >= 0, values if check.rising else 1 - values
    probable = bool(check.named) or isinstance(question, Noul)
    return TestScores(
        **vars(_rates(truth, holds, scores, groups, probable)),
        rules=rules,
        condition=f"{describe(question, check)} {'≥' if check.rising else '<'} {check.threshold:g}",
        measure=repr((check.measure, wanted)),
        by_language={
            language: _rates(truth[rows], holds[rows], scores[rows], groups[rows], probable)
            for language, rows in _languages(cases).items()
        },
        curve=_curve(scores, truth),
        bins=calibration(scores, truth, groups)[1] if probable else [],
        worst={
            "False alarms": _worst(cases, holds & ~truth, scores, values),
            "Misses": _worst(cases, ~holds & truth, -scores, values),
        },
    )


def _rates(
    truth: np.ndarray, called: np.ndarray, scores: np.ndarray, groups: np.ndarray, probable: bool = True
) -> Rates:
    return Rates(
        records=len(truth),
        positives=int(truth.sum()),
        precision=proportion(truth[called], groups[called]),
        recall=proportion(called[truth], groups[truth]),
        false_alarms=proportion(called[~truth], groups[~truth]),
        auc=auc(scores.round(9), truth, groups),
        calibration_error=calibration(scores, truth, groups)[0] if probable else None,
    )


def _curve(scores: np.ndarray, truth: np.ndarray) -> list[Point]:
    """A point for each threshold, from the strictest down, thinned to what a chart can show."""
    if truth.all() or not truth.any():
        return []
    _, rank = np.unique(-scores.round(9), return_inverse=True)
    found, called = np.bincount(rank, truth).cumsum(), np.bincount(rank).cumsum()
    points = np.column_stack([(called - found) / (~truth).sum(), found / truth.sum(), found / called])
    _, kept = np.unique((points[:, :2].sum(axis=1) * CURVE_POINTS / 2).astype(int), return_index=True)
    return [Point(*row) for row in points[kept].tolist()]


def _worst(cases: Sequence[Case], wrong: np.ndarray, gravity: np.ndarray, values: np.ndarray) -> list[Mistake]:
    rows = np.flatnonzero(wrong)
    return [Mistake(cases[row], values[row]) for row in rows[np.argsort(-gravity[rows], kind="stable")][:MISTAKES]]


def _languages(cases: Sequence[Case]) -> dict[str, np.ndarray]:
    """Which records are in each common language, and in the rest. Empty if that would be one row."""
    names = [case.language or "unknown" for case in cases]
    common = [name for name, count in Counter(names).most_common(LANGUAGES) if count >= MIN_LANGUAGE_RECORDS]
    rows = {name: np.array(names) == name for name in common} | {"(other)": ~np.isin(names, common)}
    rows = {name: each for name, each in rows.items() if each.any()}
    return rows if len(rows) > 1 else {}
