"""Judges held-out predictions, and writes what they show."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest
from sklearn.tree import DecisionTreeClassifier

from model_runtime.answers import answer
from policies.intervals import proportion
from policies.pages.cascade import HeldOut, try_out
from policies.policy import Policy
from tamis.training.students.fit import cross_entropy
from tamis.training.students.records import TEXT_ONLY, Record

SIGNIFICANCE = 0.01
MIN_CORRECTION_GAIN = 0.02
"""Of cross-entropy. Calibration alone gains a little on the predictions that it was fitted on."""
MIN_LANGUAGE_RECORDS = 50


class Prediction(NamedTuple):
    record: Record
    view: str
    probabilities: np.ndarray
    base: np.ndarray | None = None
    """The starter's probabilities, which these correct."""


class Judgement(NamedTuple):
    ships: bool
    row: str


def share(flags: Sequence[bool] | np.ndarray) -> str:
    estimate = proportion(flags, np.arange(len(flags)))
    if not estimate:
        return "none"
    return f"{estimate.value:.1%} ({np.sum(flags)}/{estimate.n}; {estimate.low:.1%} to {estimate.high:.1%})"


def judge(name: str, predictions: Sequence[Prediction]) -> Judgement:
    """Each record counts once, in its first view. The length rule is fitted on the very labels that it is scored on."""
    first = [found for found in predictions if found.view == next(iter(found.record.viewed.views))]
    targets = np.array([found.record.targets[name] for found in first])
    predicted = np.array([found.probabilities for found in first])
    groups = [found.record.group for found in first]
    truth = targets.argmax(axis=1)
    right = predicted.argmax(axis=1) == truth
    if first[0].base is None:
        states = [found.record.viewed.views[found.view] for found in first]
        lengths = [[len(str(state.get("text", ""))), len(str(state))] for state in states]
        trivial = DecisionTreeClassifier(max_depth=1, random_state=0).fit(lengths, truth).predict(lengths) == truth
        ships = _is_clear(right.astype(int) - trivial, groups)
        verdict, baseline = "yes" if ships else "no: not clearly better", f"{trivial.mean():.1%}"
    else:
        base = np.array([found.base for found in first])
        base_right = base.argmax(axis=1) == truth
        is_closer = cross_entropy(targets, predicted) < (1 - MIN_CORRECTION_GAIN) * cross_entropy(targets, base)
        ships = bool(is_closer and right.sum() >= base_right.sum())
        verdict, baseline = "yes" if ships else "by the starter: no better", f"starter {base_right.mean():.1%}"
    return Judgement(ships, f"| `{name}` | {verdict} | {share(right)} | {baseline} | {len(set(groups))} |")


def _is_clear(gain: np.ndarray, groups: Sequence[str]) -> bool:
    """A sign test over the records, and a gain in more groups than a loss."""
    by_group: Counter[str] = Counter()
    for group, points in zip(groups, gain, strict=True):
        by_group[group] += points
    return bool(
        gain.any()
        and binomtest(int((gain > 0).sum()), np.count_nonzero(gain), alternative="greater").pvalue < SIGNIFICANCE
        and np.sign(list(by_group.values())).sum() > 0
    )


def outcomes(policy: Policy, predicted: Mapping[str, Sequence[Prediction]]) -> list[str]:
    """A table of how often the policy stops a record on the student's answers, against what it does on the targets."""
    passing = policy.clean_action, policy.kind.unchecked
    tested = [name for name in predicted if policy.rules_needing(name)]
    if not tested:
        return []

    def action(probabilities: Mapping[str, np.ndarray]) -> str:
        answers = {name: vars(answer(policy.questions[name], each.tolist())) for name, each in probabilities.items()}
        return policy.decide(answers, {}).action

    joined: dict[tuple[int, str], dict[str, Prediction]] = defaultdict(dict)
    for name in tested:
        for each in predicted[name]:
            joined[id(each.record), each.view][name] = each
    languages = Counter(each.record.viewed.language for each in predicted[tested[0]] if each.view == TEXT_ONLY)
    table: dict[tuple[str, str], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for (_, view), found in joined.items():
        record = next(iter(found.values())).record
        language = record.viewed.language
        common = language and languages[language] >= MIN_LANGUAGE_RECORDS
        wanted = action({name: record.targets[name] for name in found}) not in passing
        taken = action({name: each.probabilities for name, each in found.items()})
        for part in ["all", *([str(language) if common else "other"] if languages else [])]:
            table[view, part][wanted].append(taken)

    def cells(should_pass: list[str], should_stop: list[str]) -> str:
        shares = (share([each not in passing for each in taken]) for taken in (should_stop, should_pass))
        wrong = Counter(each for each in should_pass if each not in passing)
        return " | ".join([*shares, ", ".join(f"{name} {number}" for name, number in wrong.most_common())])

    order = sorted(table, key=lambda key: (key[1] != "all", key[1] == "other", key[1]))
    return [
        "",
        "Records that the policy stops on the student's answers alone, with no help from facts such as the status:",
        "",
        "| Read as | Language | Of those it should stop | Of those it should pass | Those, by action |",
        "|---|---|---|---|---|",
        *(f"| {' | '.join(key)} | {cells(*table[key])} |" for key in order),
    ]


def savings(policy: Policy, records: Sequence[Record], held_out: Mapping[str, HeldOut]) -> list[str]:
    """A table of what a cascade would spare the main model, from the tightest error bound that the records support."""
    trial = try_out(policy, held_out)
    if not trial.should_pass.any():
        return []
    sizes = np.array([record.viewed.prompt_bytes for record in records if record.real])[trial.records]
    least, rows = trial.least_error, []
    for error in [least, *(each for each in (0.01, 0.02, 0.05) if each > least)]:
        settled = trial.margins[:, 0] > trial.bar(error)
        cells = f"{settled.mean():.1%} | {sizes[settled].sum() / sizes.sum():.1%} | {settled[trial.should_pass].sum()}"
        rows.append(f"| {error:.2%} | {cells} |")
    return [
        "",
        f"As the first stage of a cascade, on {len(sizes):,} records of which {trial.should_pass.sum():,} should pass.",
        "Bytes of prompt stand in for tokens.",
        "",
        "| `--first-error` | Pages settled | Prompt saved | Wrongly settled |",
        "|--:|--:|--:|--:|",
        *rows,
    ]


def card(policy: Policy, records: Sequence[Record], rows: Sequence[str], effects: Sequence[str]) -> list[str]:
    real = sum(record.real for record in records)
    return [
        f"## Policy `{policy.name}`",
        "",
        f"Fitted on {real:,} real records and {len(records) - real:,} examples. Every figure is on real records, each",
        "predicted by networks fitted without its whole group; the few numbers that calibrate them were fitted",
        "on those predictions. Intervals are 95% and take records as independent, so they are too narrow where groups",
        "are few. The baseline is the starter where it is named, or else the best threshold on length.",
        "",
        "| Question | Answered | Accuracy | Baseline | Groups |",
        "|---|---|---|--:|--:|",
        *rows,
        *effects,
    ]
