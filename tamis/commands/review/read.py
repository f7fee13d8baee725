"""The review commands that only read."""

import sys
from typing import Annotated, Literal

import typer
from pydantic import Field

from tamis.cli import command
from tamis.commands.review.queue import Id, QueueSettings, open_queue, print_records


class ListSettings(QueueSettings):
    status: Literal["pending", "refused", "noted", "approved", "rejected", "rolled_back", "superseded"] | None = Field(
        None, description="List only the proposals in this state."
    )


@command("review list")
def list_proposals(settings: ListSettings) -> None:
    """Print a line for each proposal, the greatest impact first."""
    from rules.review.views import briefs, ranked

    with open_queue(settings) as queue, queue.reading() as db:
        print_records(*briefs(queue, db, ranked(db, [settings.status] if settings.status else [])))


@command("review show")
def show(
    settings: QueueSettings,
    number: Id,
    text: Annotated[bool | None, typer.Option("--text/--json", help="Default: text on a terminal, else JSON.")] = None,
    examples: Annotated[int, typer.Option(min=1, help="How many to show of each list.")] = 20,
) -> None:
    """Print a proposal: the change, its replay and gates, the alerts lost and gained, and the evidence."""
    from rules.review.rendering import render
    from rules.review.views import LISTS, detail

    with open_queue(settings) as queue, queue.reading() as db:
        view = detail(queue, db, number, dict.fromkeys(LISTS, slice(examples)))
    if text or (text is None and sys.stdout.isatty()):
        print(render("proposal.txt", p=view).rstrip())
    else:
        print_records(view)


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
        print_records(*history(db, number))
