"""The commands for reviewers' accounts."""

from typing import Annotated

import typer

from tamis.cli import command
from tamis.commands.review.queue import QueueSettings, ReviewerSettings, open_as_reviewer, open_queue, print_records

Name = Annotated[str, typer.Argument(metavar="NAME")]


@command("review accounts")
def list_accounts(settings: QueueSettings) -> None:
    """Print a line for each account."""
    from sqlalchemy import select

    from rules.store.review_tables import Account

    with open_queue(settings) as queue, queue.reading() as db:
        print_records(*({"name": name} for name in db.scalars(select(Account.name).order_by(Account.name))))


@command("review add-account")
def add_account(settings: ReviewerSettings, name: Name) -> None:
    """Make an account, or give one a new token. The token is printed this once."""
    from rules.review import accounts

    with open_as_reviewer(settings) as (queue, reviewer), queue.deciding() as db:
        print_records({"name": name, "token": accounts.add_account(db, name, reviewer)})


@command("review remove-account")
def remove_account(settings: ReviewerSettings, name: Name) -> None:
    """Remove an account, and sign it out."""
    from rules.review import accounts

    with open_as_reviewer(settings) as (queue, reviewer), queue.deciding() as db:
        accounts.remove_account(db, name, reviewer)
