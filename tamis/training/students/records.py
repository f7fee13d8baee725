"""Training records: the states that a model would be shown, each with its targets and its group."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self, TypeVar, get_args
from urllib.parse import urlsplit

from policies.agent_actions.images import split_images
from policies.agent_actions.state import event_state
from policies.json.records import MAX_RECORD_BYTES, WITHHELD, id_text
from policies.judging import fit_state
from policies.labels import Label, LabelBook, group_of
from policies.masking.text import mask_id
from policies.pages.state import page_states
from policies.policy import Policy
from streams.agents.events import parse_event
from streams.files.lines import parse_object, read_lines
from streams.messages import BadRecord, DeadLetter, Message, place
from streams.pages.extract import Extractor, extract
from streams.pages.fields import PageFormat, parse_page
from streams.pages.readers import read_pages
from streams.pages.records import Fetched, Page
from streams.pool import ProcessPool
from tamis.evaluation import fingerprints
from tamis.evaluation.settings import LabelSettings
from tamis.training.students.targets import Targets, from_labels, read_verdicts

BATCH = 256
TEXT_ONLY = "text only"
PLACES_SHOWN = 3

View = TypeVar("View")


class Viewed(NamedTuple):
    views: dict[str, Any]
    """The record's state, in each of the forms that it may arrive in."""
    language: str | None = None
    whole: bool = True
    """Whether one state holds all of it, so that a safety label speaks of that state."""
    prompt_bytes: int = 0
    """Of all its windows and their questions."""
    fingerprints: frozenset[int] = frozenset()


class Record(NamedTuple):
    viewed: Viewed
    targets: Targets
    group: str
    real: bool


class Identity(NamedTuple):
    id: str
    group: str
    content: Any
    html_only: bool = False
    place: str = ""


class Subject(NamedTuple):
    """How one kind of record is studied."""

    identify: Callable[[Message | Fetched, PageFormat, set[str]], Identity]
    view: Callable[[Policy, Any], Viewed]
    ignored: tuple[str, ...] = ()
    """Keys of the state that would give labels away. Rules can still test them as facts."""
    shape_only: tuple[str, ...] = ()
    safety_only: tuple[str, ...] = ()
    prose_only: bool = False
    """The encoder's layers are spared a record that has no line of prose."""


def _identify_page(item: Message | Fetched, page_format: PageFormat, _: set[str]) -> Identity:
    page = parse_page(item, page_format)
    try:
        host = urlsplit(page.url or "").hostname
    except ValueError:
        host = None
    return Identity(str(page.id), host.removeprefix("www.") if host else str(page.id), page)


def _view_page(policy: Policy, page: Page) -> Viewed:
    """Under both extractors, and as a WET file would hold it."""
    identifier = str(page.id)
    found = {name: (page, extract(page, name)) for name in (get_args(Extractor) if page.html else ())}
    if found:
        extracted = found["trafilatura"][1]
        page = Page(text=f"{extracted.title}\n{extracted.visible_text}")
    found[TEXT_ONLY] = page, extract(page, "resiliparse")
    states = {name: page_states(*pair, policy) for name, pair in found.items()}
    language = next(iter(found.values()))[1].language
    whole = all(len(windows) == 1 for windows in states.values())
    read = next(iter(states.values()))
    asked = [*policy.questions, *policy.safety * (len(read) - 1)]
    prompt = [read, *((policy.questions[name].instructions, policy.questions[name].criteria) for name in asked)]
    size = len(json.dumps(prompt, ensure_ascii=False).encode(errors="replace"))
    hashes = frozenset(value for pair in found.values() for value in fingerprints.of_page(identifier, *pair))
    return Viewed({name: windows[0] for name, windows in states.items()}, language, whole, size, hashes)


def _identify_json(item: Any, _: PageFormat, label_keys: set[str]) -> Identity:
    record = parse_object(item.value)
    identifier = id_text(record.get("id")) or hashlib.sha256(item.value).hexdigest()[:16]
    withheld = {*WITHHELD, *label_keys}
    return Identity(identifier, identifier, {key: value for key, value in record.items() if key not in withheld})


def _identify_event(item: Any, _: PageFormat, __: set[str]) -> Identity:
    event = parse_event(item.value, item.source)
    if event is None:
        raise BadRecord("the record is not an event")
    return Identity(event.event_id, event.session_id or event.event_id, event_state(split_images(event)[0]))


def shown_fields(policy: Policy, record: dict[str, Any]) -> dict[str, Any]:
    if lacking := [name for name in policy.fields if record.get(name) is None]:
        raise BadRecord(f"the record lacks the field {lacking[0]}, or it holds labels")
    return {name: record[name] for name in policy.fields or record}


def _view_fields(policy: Policy, record: dict[str, Any]) -> Viewed:
    states, _ = fit_state(shown_fields(policy, record), policy)
    return Viewed({"record": states[0]}, whole=len(states) == 1)


SUBJECTS = {
    "pages": Subject(
        _identify_page, _view_page, ("url", "status"), ("visible_text", "other_text"), ("hidden_text",), prose_only=True
    ),
    "json": Subject(_identify_json, _view_fields),
    "agent-actions": Subject(_identify_event, _view_fields),
}


@dataclass
class Collector:
    """Joins records to their targets, and makes their states."""

    book: LabelBook
    """Reads a record's own labels: always if it names their fields, and otherwise if nothing else gives targets."""
    page_format: PageFormat = field(default_factory=PageFormat)
    targets: Mapping[str, Targets] = field(default_factory=dict)
    """From verdicts. The record's own labels outrank them, and the label files outrank both."""
    filed: LabelBook | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    skipped_at: dict[str, list[str]] = field(default_factory=dict)
    """For each reason, the places of its first few records."""

    @classmethod
    def of(cls, policy: Policy, settings: LabelSettings, page_format: PageFormat, verdicts: Sequence[str]) -> Self:
        book = settings.label_book(policy)
        collector = cls(book, page_format, read_verdicts(policy, verdicts))
        if settings.labels:
            collector.filed = LabelBook(policy, names=book.names)
            collector.filed.read(map(str, settings.labels))
        return collector

    def read(self, inputs: Sequence[str]) -> Iterable[Message | Fetched | DeadLetter]:
        if self.book.policy.records == "pages":
            return read_pages(inputs, self.page_format, self.skipped)
        return (line for path in inputs for line in read_lines(path, MAX_RECORD_BYTES))

    def skip(self, reason: str, where: str) -> None:
        self.skipped[reason] += 1
        if len(places := self.skipped_at.setdefault(reason, [])) < PLACES_SHOWN:
            places.append(where)

    def left_out(self) -> Iterator[str]:
        """A line for each reason."""
        for reason, count in self.skipped.most_common():
            places = self.skipped_at.get(reason, [])
            more = " and others" if count > len(places) else ""
            yield f"Left out {count:,}: {reason}." + (f" At {'; '.join(places)}{more}." if places else "")
        if unknown := sum(book.unknown_questions.total() for book in (self.book, self.filed) if book):
            yield f"Left out {unknown:,}: the label is for no question of the policy."

    def collect(self, items: Iterable[Message | Fetched | DeadLetter], real: bool, limit: int) -> list[Record]:
        """A real record finds its targets by its id. An example has `labels`, and perhaps `group` and `html_only`."""
        policy, labelled, records = self.book.policy, self.labelled(items, real), []
        view = partial(SUBJECTS[policy.records].view, policy)
        for identity, targets, viewed in self.viewed(islice(labelled, limit), view):
            if identity.html_only and len(viewed.views) > 1:
                del viewed.views[TEXT_ONLY]
            by_id = fingerprints.of_verdict(policy.records, {"id": mask_id(identity.id)})
            viewed = viewed._replace(fingerprints=viewed.fingerprints | by_id)
            records.append(Record(viewed, targets, identity.group, real))
        if next(labelled, None):
            self.skipped[f"files read only as far as --max-records {limit}"] += 1
        return records

    def viewed(
        self, labelled: Iterator[tuple[Identity, Targets]], view: Callable[[Any], View]
    ) -> Iterator[tuple[Identity, Targets, View]]:
        """`view` runs in other processes, on each record's content."""
        with ProcessPool(view) as pool:
            while batch := list(islice(labelled, BATCH)):
                views = pool.map([identity.content for identity, _ in batch])
                for (identity, targets), viewed in zip(batch, views, strict=True):
                    if isinstance(viewed, BadRecord):
                        self.skip(str(viewed), identity.place)
                    else:
                        yield identity, targets, viewed

    def labelled(
        self, items: Iterable[Any], real: bool = True, keep_unlabelled: bool = False
    ) -> Iterator[tuple[Identity, Targets]]:
        book, policy = self.book, self.book.policy
        label_keys = {"group", *book.fields.values(), *filter(None, [book.group_field])}
        seen = set()
        for item in items:
            try:
                if isinstance(item, DeadLetter):
                    raise BadRecord(item.reasons[0])
                identity = SUBJECTS[policy.records].identify(item, self.page_format, label_keys)
                raw = parse_object(item.value) if isinstance(item, Message) else {}
            except BadRecord as error:
                self.skip(str(error), place(item.source))
                continue
            identity = identity._replace(place=place(item.source))
            if not real:
                example = identity._replace(group=str(raw.get("group") or ""), html_only=raw.get("html_only") is True)
                yield example, from_labels(book.values_in(raw, item.source), policy)
                continue
            filed = (self.filed and self.filed.find(identity.id)) or Label(identity.id)
            own = book.values_in(raw, item.source) if book.fields or not (self.filed or self.targets) else {}
            stored = self.targets.get(identity.id) or self.targets.get(mask_id(identity.id), {})  # Verdicts mask ids.
            targets = {**stored, **from_labels(own | filed.values, policy)}
            digest = hash(json.dumps(identity.content, default=lambda page: page.html or page.text))
            if not (targets or keep_unlabelled):
                self.skip("no label or verdict has the record's id", identity.place)
            elif digest in seen:  # In another group, it would flatter the figures.
                self.skip("a copy of an earlier record", identity.place)
            else:
                seen.add(digest)
                group = filed.group or (group_of(raw, book.group_field) if book.group_field else identity.group)
                if not group:
                    raise ValueError(f"{place(item.source)}: the record has no {book.group_field} to group by")
                yield identity._replace(group=group), targets
