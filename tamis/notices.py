"""Tells the user, before a run, what the model cannot answer and which rules on sites are amiss."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from model_runtime.protocol import Model
    from policies.policy import Policy

Say = Callable[[str], object]


def check_questions(policy: Policy, model: Model, say: Say, *, refuse: bool = True) -> None:
    """Raises ValueError if a rule needs an answer that the model cannot give. Without `refuse`, it only says so."""
    from policies.answerable import blocker, notices
    from policies.site_notices import site_notices

    if problem := blocker(policy, model):
        if refuse:
            raise ValueError(problem)
        say(problem)
    for notice in [*notices(policy, model), *site_notices(policy)]:
        say(notice)


def to_stderr(notice: str) -> None:
    print(notice, file=sys.stderr)


def to_log(notice: str) -> None:
    import structlog

    structlog.get_logger(__name__).warning("policy notice", detail=notice)
