"""What a student should answer: labels, or the probabilities stored in verdicts."""

from collections.abc import Mapping, Sequence

import numpy as np

from model_runtime.answers import option_keys
from policies.asking import fits
from policies.policy import SCREENED, Policy
from streams.files.locations import AnyPath
from streams.messages import BadRecord, place
from tamis.evaluation.stored import Parser, distribution, stored_verdicts

Targets = dict[str, np.ndarray]
"""Probabilities, by the question's name."""


def from_labels(values: Mapping[str, str], policy: Policy) -> Targets:
    return {
        name: np.array([key == option for key in option_keys(policy.questions[name])], float)
        for name, option in values.items()
    }


def read_verdicts(policy: Policy, paths: Sequence[AnyPath]) -> dict[str, Targets]:
    """By id. A fit on part of the verdicts would mislead, so a line that is none raises.

    A screen's answer is no target: that a record passed does not show that it is clean.
    """
    parse = Parser(policy.questions, policy.questions)
    targets: dict[str, Targets] = {}
    for line in stored_verdicts(paths):
        try:
            verdict, _ = parse(line)
        except BadRecord as problem:
            raise ValueError(f"{place(line.source)}: {problem}") from None
        for name, answer in (verdict.answers or {}).items():
            if (verdict.asked or {}).get(name) != policy.digests[name]:
                raise ValueError(
                    f"{place(line.source)}: the verdict answers another wording of {name}: give its policy"
                )
            if fits(policy.questions[name], answer) and f"{SCREENED}{name}" not in (verdict.gaps or ()):
                given = np.array([distribution(answer)[key] for key in option_keys(policy.questions[name])])
                targets.setdefault(str(verdict.id), {})[name] = given / given.sum()
    return targets
