"""Reads the pages to export from a file of verdicts."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from streams.files.lines import parse_line
from streams.messages import BadRecord, DeadLetter, Message, Source, place
from tamis.evaluation.columns import DamagedFile
from tamis.evaluation.stored import check_schema, read_messages


class Answer(msgspec.Struct, gc=False):
    """One of these is set, but for an answer to locate."""

    choice: str | None = None
    score: float | None = None
    noul: float | None = None


class Page(msgspec.Struct, gc=False):
    """What is exported of a verdict. Older verdicts lack some of it, and a dead letter nearly all."""

    schema: float
    action: str
    id: str | int | None = None
    text: str | None = None
    text_format: str | None = None
    url: str | None = None
    canonical_url: str | None = None
    title: str | None = None
    language: str | None = None
    fetched_at: str | None = None
    published_date: str | None = None
    answers: dict[str, Answer] | None = None
    producer: dict[str, Any] | None = None
    source: Source | None = None
    model: str | None = None
    policy: str | None = None

    @property
    def place(self) -> str:
        """Where it was crawled to, such as `a.warc.gz:1024`, or `pages:0:17` for a topic's partition and offset."""
        source = self.source or {}
        where = [source[key] for key in ("path", "topic", "partition", "request") if key in source]
        position = [source[key] for key in ("record", "line", "offset") if key in source]
        return ":".join(map(str, where + position[:1]))


@dataclass
class Survey:
    """What the verdicts held."""

    actions: Counter[str] = field(default_factory=Counter)
    text_formats: Counter[str] = field(default_factory=Counter)
    """Of the pages that have one of the wanted actions."""
    written: int = 0
    unreadable: int = 0
    first_problem: str = ""
    checksum: bytes = b""
    """Of one file's wanted texts. It tells whether a second reading gave the same pages."""

    def add(self, later: "Survey") -> None:
        self.actions += later.actions
        self.text_formats += later.text_formats
        self.written += later.written
        self.unreadable += later.unreadable
        self.first_problem = self.first_problem or later.first_problem


_decode = msgspec.json.Decoder(Page).decode


def read_pages(path: str, actions: Collection[str], survey: Survey) -> Iterator[tuple[Page, bytes]]:
    """Each page with one of the actions, and the digest of its text. `survey` is filled in on the way."""
    for page in _readable_pages(path, survey):
        survey.actions[page.action] += 1
        if page.action in actions:
            digest = hashlib.sha256((page.text or "").encode()).digest()[:16]
            survey.text_formats[page.text_format or "plain"] += 1
            survey.checksum = hashlib.sha256(survey.checksum + digest).digest()
            yield page, digest


def _readable_pages(path: str, survey: Survey) -> Iterator[Page]:
    try:
        for message in read_messages(path, Page.__struct_fields__):
            try:
                yield _parse(message)
            except BadRecord as problem:
                survey.add(Survey(unreadable=1, first_problem=f"{place(message.source)}: {problem}"))
    except DamagedFile as problem:
        survey.add(Survey(unreadable=1, first_problem=str(problem)))


def _parse(message: Message | DeadLetter) -> Page:
    if isinstance(message, DeadLetter):
        raise BadRecord(message.reasons[0])
    try:
        page = _decode(message.value)
    except (ValueError, RecursionError):
        record = parse_line(message)  # It names the cause of broken JSON.
        check_schema(record.get("schema"), message.source)
        if not record.keys() >= {"schema", "action"}:
            raise BadRecord("not a verdict: run `tamis pages` on the pages first") from None
        raise BadRecord("a field of the verdict has the wrong type") from None
    check_schema(page.schema, message.source)
    if page.action != "error" and (page.id is None or page.text is None):
        raise BadRecord("not the verdict of a page: it lacks id or text")
    return page
