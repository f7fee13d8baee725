"""`tamis review prune`."""

import re
from datetime import timedelta
from typing import Any

from pydantic import Field, field_validator

from tamis.cli import command
from tamis.commands.review.queue import ReviewerSettings, open_as_reviewer, print_records


class PruneSettings(ReviewerSettings):
    older_than: timedelta = Field(description="The age from which events go, in hours, days or weeks: 36h, 90d, 4w.")
    dry_run: bool = Field(False, description="Only count them.")

    @field_validator("older_than", mode="before")
    @classmethod
    def _age(cls, text: Any) -> timedelta:
        """A bare number is refused: taken for seconds, it would remove nearly everything."""
        if not (match := re.fullmatch(r"([0-9]{1,4}) ?([hdw])", str(text))):
            raise ValueError("give a number and a unit, such as 36h, 90d or 4w")
        return timedelta(**{{"h": "hours", "d": "days", "w": "weeks"}[match[2]]: int(match[1])})


@command("review prune")
def prune_events(settings: PruneSettings) -> None:
    """Remove old events. Proposals, decisions, reviewers' labels and the events that they rest on stay."""
    from rules.review.pruning import prune
    from rules.store.tables import now

    before = now() - settings.older_than
    with open_as_reviewer(settings) as (queue, reviewer):
        result = prune(queue, before, reviewer, dry_run=settings.dry_run)
    print_records(
        {"schema": 1, "before": f"{before:%Y-%m-%dT%H:%M:%SZ}", **result._asdict(), "dry_run": settings.dry_run}
    )
