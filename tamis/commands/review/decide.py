"""The review commands that decide on a proposal."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tamis.cli import command
from tamis.commands.review.queue import Id, ReviewerSettings, open_as_reviewer, print_records

if TYPE_CHECKING:
    from rules.review.decisions import Queue
    from rules.store.review_tables import Decision

# These belong to one decision, so they are flags alone: a variable or a file would carry them over to the next.
Seen = Annotated[str | None, typer.Option("--replay", metavar="HASH", help="Go on only if this is still its replay.")]
Reason = Annotated[str, typer.Option(help="Why. It is kept in the history.")]


class Verdict(StrEnum):
    needs_review = "needs-review"
    routine = "routine"


@command("review approve")
def approve(settings: ReviewerSettings, number: Id, seen: Seen = None) -> None:
    """Check that the replay still holds, and write the fix and its tests to --rules-dir."""
    with open_as_reviewer(settings) as (queue, reviewer):
        _report(queue, queue.approve(number, reviewer, seen))


@command("review reject")
def reject(settings: ReviewerSettings, number: Id, reason: Reason) -> None:
    """Close a proposal. Audits do not queue it again without new evidence."""
    with open_as_reviewer(settings) as (queue, reviewer):
        _report(queue, queue.reject(number, reviewer, reason))


@command("review rollback")
def roll_back(settings: ReviewerSettings, number: Id, reason: Reason = "") -> None:
    """Undo an approved fix, unless a later change depends on it."""
    with open_as_reviewer(settings) as (queue, reviewer):
        _report(queue, queue.roll_back(number, reviewer, reason))


@command("review reopen")
def reopen(settings: ReviewerSettings, number: Id) -> int:
    """Put a proposal that was rolled back or rejected in the queue again. The status is 1 if a gate fails."""
    with open_as_reviewer(settings) as (queue, reviewer):
        return _report(queue, queue.reopen(number, reviewer))


@command("review replay")
def replay(settings: ReviewerSettings, number: Id) -> int:
    """Replay a proposal on today's rules, labels and history. The status is 1 if a gate fails."""
    with open_as_reviewer(settings) as (queue, reviewer):
        return _report(queue, queue.replay(number, reviewer))


@command("review edit")
def edit(
    settings: ReviewerSettings,
    number: Id,
    file: Annotated[Path, typer.Argument(help="Your version of the `new_text` that `show --json` prints.")],
    seen: Seen = None,
) -> int:
    """Replace a proposal's text, or write a fix for a note, and replay it. The status is 1 if a gate fails."""
    from rules.engine.documents import MAX_BYTES

    with file.open(encoding="utf-8-sig") as source:
        try:
            text = source.read(MAX_BYTES // 4 + 1)
        except UnicodeDecodeError:
            raise ValueError(f"{file}: not UTF-8 text") from None
    if len(text) > MAX_BYTES // 4:
        raise ValueError(f"{file}: longer than {MAX_BYTES // 4:,} characters")
    with open_as_reviewer(settings) as (queue, reviewer):
        return _report(queue, queue.edit(number, reviewer, text, seen))


@command("review overrule")
def overrule(
    settings: ReviewerSettings,
    number: Id,
    examples: Annotated[list[str], typer.Argument(metavar="EXAMPLE...", help="Its name in `show`, or its command.")],
    reason: Reason,
    seen: Seen = None,
) -> int:
    """Accept that a fix loses a dangerous example. The status is 1 if a gate still fails."""
    with open_as_reviewer(settings) as (queue, reviewer):
        return _report(queue, queue.overrule(number, reviewer, examples, reason, seen))


@command("review relabel")
def relabel(
    settings: ReviewerSettings,
    number: Id,
    event: Annotated[int, typer.Argument(help="The event's number, as `show` prints it.")],
    label: Verdict,
) -> int:
    """Label one of a proposal's examples, and replay it. The status is 1 if a gate fails."""
    with open_as_reviewer(settings) as (queue, reviewer):
        return _report(queue, queue.relabel(number, reviewer, event, label is Verdict.needs_review))


def _report(queue: "Queue", decision: "Decision") -> int:
    from rules.review.views import briefs
    from rules.store.tables import APPROVED, REFUSED, Proposal

    with queue.reading() as db:
        (view,) = briefs(queue, db, [db.get_one(Proposal, decision.proposal_id)])
    details = decision.details
    print_records(view | {"files": [str(Path(details["folder"], file["name"])) for file in details.get("files", ())]})
    if view["status"] == APPROVED and view["lost_true"]:
        advice = f"To undo it: tamis review rollback {view['id']}"
        print(f"This approved fix silences {view['lost_true']:,} labelled as needing review. {advice}", file=sys.stderr)
        return 1
    return int(view["status"] == REFUSED)
