import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import typer
from pydantic import Field, HttpUrl, IPvAnyNetwork, SecretStr, model_validator

from tamis.cli import command, group
from tamis.rules import RuleSettings

if TYPE_CHECKING:
    from rules.review.accounts import Reviewer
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


class QueueSettings(RuleSettings):
    db: str = Field(min_length=1, description="The review database: a SQLite file or a postgresql:// URL.")


class NamedSettings(QueueSettings):
    reviewer: str | None = Field(None, description="Your name in the history. Default: your account, or the OS user.")


class ReviewerSettings(NamedSettings):
    token: SecretStr | None = Field(None, description="Your reviewer's token, once the queue has accounts.")


class SiteSettings(NamedSettings):
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(8100, ge=0, lt=65_536, description="The port to listen on. 0 takes any free one.")
    public_url: HttpUrl | None = Field(None, description="What reviewers open, such as https://review.example.org.")
    trusted_proxy: list[IPvAnyNetwork] = Field(
        default_factory=list, description="The address or network of a proxy that signs reviewers in. May be repeated."
    )
    proxy_header: str = Field("X-Forwarded-User", description="The header in which that proxy names the reviewer.")
    proxy_secret: SecretStr | None = Field(None, description="What that proxy sends as X-Tamis-Proxy-Secret.")

    @model_validator(mode="after")
    def _safe(self) -> Self:
        from ipaddress import ip_address

        from model_runtime.hosted.targets import is_loopback

        if url := self.public_url:
            if url.path != "/" or url.query or url.username:
                raise ValueError("--public-url is a scheme, a host and a port: the queue needs a host to itself")
            name = (url.host or "").strip("[]")
            if url.scheme != "https" and not (is_loopback(name) or name.endswith(".localhost")):
                raise ValueError("--public-url has to be https://, or tokens would cross the network in the clear")
        elif not is_loopback(self.host.strip("[]")):
            raise ValueError(f"--host {self.host} is open to other machines: give --public-url")
        local = any(
            network.is_loopback or ip_address(address) in network
            for network in self.trusted_proxy
            for address in ("127.0.0.1", "::1")
        )
        if local and not (self.proxy_secret and self.proxy_secret.get_secret_value().strip()):
            raise ValueError("any program on this machine could pass for a proxy on loopback: set --proxy-secret")
        return self


class ListSettings(QueueSettings):
    status: Literal["pending", "refused", "noted", "approved", "rejected", "rolled_back", "superseded"] | None = Field(
        None, description="List only the proposals in this state."
    )


@command("review serve")
def serve_pages(settings: SiteSettings) -> None:
    """Serve the queue's web pages, until SIGTERM."""
    from rules.review.access import Access
    from rules.review.accounts import count_accounts, os_user
    from rules.review.app import create_app
    from streams import logs
    from tamis.server.listening import http_server, listen, url_of
    from tamis.server.settings import ServerSettings

    logs.configure()
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: sys.exit(0))
    with open_queue(settings) as queue, listen(settings.host, settings.port, authenticated=True) as listener:
        url = urlsplit(str(settings.public_url or url_of(listener)))._replace(path="").geturl()
        access = Access(url, settings.trusted_proxy, settings.proxy_header, _revealed(settings.proxy_secret))
        with queue.reading() as db:
            if settings.trusted_proxy or count_accounts(db):
                message = f"The review queue is at {url}"
            else:
                message = (
                    f"To sign in, open this link. It works once: {access.first_link(settings.reviewer or os_user())}"
                )
        print(message, file=sys.stderr, flush=True)
        http_server(create_app(queue, access), ServerSettings.model_construct()).run([listener])


@command("review list")
def list_proposals(settings: ListSettings) -> None:
    """Print a line for each proposal, the greatest impact first."""
    from rules.review.views import briefs, ranked

    with open_queue(settings) as queue, queue.reading() as db:
        _print(*briefs(queue, db, ranked(db, [settings.status] if settings.status else [])))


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
            reviewer = at_terminal(db, settings.reviewer, _revealed(settings.token))
        yield queue, reviewer


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def _report(queue: "Queue", decision: "Decision") -> int:
    from rules.review.views import briefs
    from rules.store.tables import APPROVED, REFUSED, Proposal

    with queue.reading() as db:
        (view,) = briefs(queue, db, [db.get_one(Proposal, decision.proposal_id)])
    details = decision.details
    _print(view | {"files": [str(Path(details["folder"], file["name"])) for file in details.get("files", ())]})
    if view["status"] == APPROVED and view["lost_true"]:
        advice = f"To undo it: tamis review rollback {view['id']}"
        print(f"This approved fix silences {view['lost_true']:,} labelled as needing review. {advice}", file=sys.stderr)
        return 1
    return int(view["status"] == REFUSED)


def _print(*records: dict[str, Any]) -> None:
    """In ASCII, so that no character from a log can steer the terminal."""
    for record in records:
        print(json.dumps(record, separators=(",", ":")))
