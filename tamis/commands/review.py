import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from pydantic import Field

from tamis.cli import command, group
from tamis.review import QueueSettings, ReviewerSettings, SiteSettings, open_as_reviewer, open_queue, serve

if TYPE_CHECKING:
    from rules.review.decisions import Queue
    from rules.store.review_tables import Decision

group("review", "Decide on the fixes that audits propose.")

Id = Annotated[int, typer.Argument(metavar="ID", help="The proposal.")]
Name = Annotated[str, typer.Argument(metavar="NAME")]
# These belong to one decision, so they are flags alone: a variable or a file would carry them over to the next.
Seen = Annotated[str | None, typer.Option("--replay", metavar="HASH", help="Go on only if this is still its replay.")]
Reason = Annotated[str, typer.Option(help="Why. It is kept in the history.")]


class Verdict(StrEnum):
    needs_review = "needs-review"
    routine = "routine"


class ListSettings(QueueSettings):
    status: Literal["pending", "refused", "noted", "approved", "rejected", "rolled_back", "superseded"] | None = Field(
        None, description="List only the proposals in this state."
    )


@command("review serve")
def serve_pages(settings: SiteSettings) -> None:
    """Serve the queue's web pages, until SIGTERM."""
    serve(settings)


@command("review list")
def list_proposals(settings: ListSettings) -> None:
    """Print a line for each proposal, the greatest impact first."""
    from rules.review.views import listing

    with open_queue(settings) as queue, queue.reading() as db:
        _print(*listing(db, [settings.status] if settings.status else []))


@command("review show")
def show(
    settings: QueueSettings,
    number: Id,
    text: Annotated[bool | None, typer.Option("--text/--json", help="Default: text on a terminal, else JSON.")] = None,
    examples: Annotated[int, typer.Option(min=1, max=500, help="How many to show of each list.")] = 20,
) -> None:
    """Print a proposal: the change, its replay and gates, the alerts lost and gained, and the evidence."""
    from rules.review.rendering import render
    from rules.review.views import detail

    with open_queue(settings) as queue, queue.reading() as db:
        view = detail(db, number, examples)
    if text or (text is None and sys.stdout.isatty()):
        print(render("proposal.txt", p=view).rstrip())
    else:
        _print(view)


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
    """Replace a proposal's text, and replay it. The status is 1 if a gate fails."""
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


@command("review export")
def export(settings: QueueSettings, number: Id) -> None:
    """Print the rule with the fix in it, as a file that numbat loads."""
    with open_queue(settings) as queue:
        print(queue.export(number), end="")


@command("review history")
def show_history(settings: QueueSettings, number: Annotated[int | None, typer.Argument(metavar="[ID]")] = None) -> None:
    """Print who decided what, oldest first."""
    from rules.review.views import history

    with open_queue(settings) as queue, queue.reading() as db:
        _print(*history(db, number))


@command("review accounts")
def list_accounts(settings: QueueSettings) -> None:
    """Print a line for each account."""
    from sqlalchemy import select

    from rules.store.review_tables import Account

    with open_queue(settings) as queue, queue.reading() as db:
        _print(*({"name": name} for name in db.scalars(select(Account.name).order_by(Account.name))))


@command("review add-account")
def add_account(settings: ReviewerSettings, name: Name) -> None:
    """Make an account, or give one a new token. The token is printed this once."""
    from rules.review import accounts

    with open_as_reviewer(settings) as (queue, reviewer), queue.deciding() as db:
        _print({"name": name, "token": accounts.add_account(db, name, reviewer)})


@command("review remove-account")
def remove_account(settings: ReviewerSettings, name: Name) -> None:
    """Remove an account, and sign it out."""
    from rules.review import accounts

    with open_as_reviewer(settings) as (queue, reviewer), queue.deciding() as db:
        accounts.remove_account(db, name, reviewer)


def _report(queue: "Queue", decision: "Decision") -> int:
    from rules.review.views import brief
    from rules.store.tables import REFUSED, Proposal

    with queue.reading() as db:
        view = brief(db.get_one(Proposal, decision.proposal_id))
    details = decision.details
    _print(view | {"files": [str(Path(details["folder"], file["name"])) for file in details.get("files", ())]})
    return int(view["status"] == REFUSED)


def _print(*records: dict[str, Any]) -> None:
    """In ASCII, so that no character from a log can steer the terminal."""
    for record in records:
        print(json.dumps(record, separators=(",", ":")))
