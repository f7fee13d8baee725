"""Tells the user what the model cannot answer, which rules on sites are amiss, and which images it did not see."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from model_runtime.protocol import Model
    from policies.policy import Policy

Say = Callable[[str], object]
_IMAGE_FACT = re.compile(rb'"(?:screenshot|images)":"(\w+)"')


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


class UnseenImages:
    """Counts verdicts by the reason why the model did not see their images."""

    def __init__(self) -> None:
        self._statuses: Counter[str] = Counter()

    def add(self, result: bytes) -> None:
        facts = result.find(b'"facts":')
        if fact := _IMAGE_FACT.search(result, facts, result.find(b'"gaps":', facts)):
            self._statuses[fact[1].decode()] += 1

    def tell(self, say: Say) -> None:
        from policies.images.statuses import UNSEEN

        for status, count in self._statuses.most_common():
            if status in UNSEEN:
                say(f"Images were not seen in {count:,} record{'s' if count > 1 else ''} ({status}): {UNSEEN[status]}.")


def to_stderr(notice: str) -> None:
    print(notice, file=sys.stderr)


def to_log(notice: str) -> None:
    import structlog

    structlog.get_logger(__name__).warning("policy notice", detail=notice)
