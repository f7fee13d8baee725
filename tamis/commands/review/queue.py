"""What the review commands share: their settings, and opening the queue."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import Field, SecretStr

from tamis.rules import RuleSettings

if TYPE_CHECKING:
    from rules.review.accounts import Reviewer
    from rules.review.decisions import Queue

Id = Annotated[int, typer.Argument(metavar="ID", help="The proposal.")]


class QueueSettings(RuleSettings):
    db: str = Field(min_length=1, description="The review database: a SQLite file or a postgresql:// URL.")


class NamedSettings(QueueSettings):
    reviewer: str | None = Field(None, description="Your name in the history. Default: your account, or the OS user.")


class ReviewerSettings(NamedSettings):
    token: SecretStr | None = Field(None, description="Your reviewer's token, once the queue has accounts.")


@contextmanager
def open_queue(settings: QueueSettings) -> Iterator["Queue"]:
    """What goes wrong inside is reworded for a terminal."""
    from rules.review.decisions import Lapsed, Queue
    from rules.review.views import visible
    from rules.store.database import open_database

    with open_database(settings.db) as engine:
        try:
            yield Queue(engine, settings.rules_dir, not settings.no_builtin_rules)
        except ValueError as error:
            advice = ": run `tamis review replay`, and read it again" if isinstance(error, Lapsed) else ""
            raise ValueError(visible(f"{error}{advice}")) from None


@contextmanager
def open_as_reviewer(settings: ReviewerSettings) -> Iterator[tuple["Queue", "Reviewer"]]:
    from rules.review.accounts import at_terminal

    with open_queue(settings) as queue:
        with queue.reading() as db:
            reviewer = at_terminal(db, settings.reviewer, revealed(settings.token))
        yield queue, reviewer


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def print_records(*records: dict[str, Any]) -> None:
    """In ASCII, so that no character from a log can steer the terminal."""
    for record in records:
        print(json.dumps(record, separators=(",", ":")))
