"""Pages in, verdicts out: the one handler behind files and Kafka."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self, TypeVar

from model_runtime.protocol import Model
from policies.asking import Answered
from policies.images.statuses import NOT_READ, SCREENSHOT, Sight
from policies.judging import TOO_LONG, Judge, Subject
from policies.masking.locating import locate
from policies.masking.patterns import Found
from policies.masking.repeats import repeats
from policies.masking.text import apply_masks, mask_id
from policies.pages.passages import Stopping, stopping_passages, within
from policies.pages.prepare import WARM_UP, Prepared, Preparer, masked_source, sha256
from policies.pages.verdict import Verdict
from policies.policy import Policy
from streams.messages import BadRecord, DeadLetter, Message, Result
from streams.metrics import timed
from streams.pages.extract import Extractor, TextFormat
from streams.pages.fields import PageFormat, record_id
from streams.pages.readers import item_size
from streams.pages.records import Fetched
from streams.pool import ProcessPool

if TYPE_CHECKING:
    from policies.pages.cascade import Cascade

Item = TypeVar("Item")


class PageSorter:
    """Call it from two or three threads, so that one batch is extracted while the model reads another."""

    def __init__(
        self,
        policy: Policy,
        model: Model,
        *,
        page_format: PageFormat | None = None,
        extractor: Extractor = "trafilatura",
        text_format: TextFormat = "plain",
        workers: int | None = None,
        deadline_s: float = 30,
        cascade: "Cascade | None" = None,
        sight: Sight = NOT_READ,
    ) -> None:
        self.policy = policy
        self.model = model
        self.cascade = cascade
        self._format = page_format or PageFormat()
        self._judge = Judge(policy, model, Verdict)
        questions = policy.locate.questions if policy.locate else {}
        self._locate_questions = questions if all(map(model.can_answer, questions.values())) else {}
        prepare = Preparer(policy, self._format, extractor, self._judge.asker.reads_later_windows, text_format, sight)
        self._pool = ProcessPool(prepare, workers, deadline_s, size=item_size, warm_up=[WARM_UP])

    def __enter__(self) -> Self:
        self._pool.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.__exit__(*error)

    def __call__(self, items: Sequence[Message | Fetched]) -> list[Result]:
        """One result for each item, in order. ModelError passes through: an outage is no page's verdict."""
        with timed("extract"):
            prepared = self._pool.map(items)
        pages = [page for page in prepared if not isinstance(page, BadRecord)]
        with timed("decide"):
            asker = self._judge.asker
            if self.cascade:
                answered = self.cascade.ask(pages, asker)
            else:
                answered = asker.ask([page.states for page in pages], [page.images for page in pages])
        with timed("locate"):
            passages = [
                list(stopping_passages(self.policy, page, answers))
                for page, answers in zip(pages, answered, strict=True)
            ]
            located = self._locate(pages, passages, answered)
        with timed("verdict"):
            verdicts = map(self._judge.verdict, map(self._subject, pages, answered, passages, located), answered)
            return [
                (self._dead_letter(item, page) if isinstance(page, BadRecord) else next(verdicts)).result()
                for item, page in zip(items, prepared, strict=True)
            ]

    def _locate(
        self, pages: list[Prepared], passages: list[list[Stopping]], answered: list[Answered]
    ) -> list[list[Found] | None]:
        """Spans of `_shown_text`. None for a page on which locate did not run."""
        wanted = {
            index: _shown_text(page, passages[index])
            for index, (page, answers) in enumerate(zip(pages, answered, strict=True))
            if self._locate_questions and TOO_LONG not in page.gaps and self.policy.wants_locate(answers.stored)
        }
        spans = dict(zip(wanted, locate(self.model, self._locate_questions, list(wanted.values())), strict=True))
        return [spans.get(index) for index in range(len(pages))]

    def _subject(
        self, page: Prepared, answered: Answered, passages: list[Stopping], spans: list[Found] | None
    ) -> Subject:
        title, body = page.title, page.body
        if spans:
            spans = [*spans, *repeats(_shown_text(page, passages), spans)]
            in_title, in_body, *in_passages = _by_text(spans, _shown_texts(page, passages))
            title = apply_masks(title, in_title).text
            body = apply_masks(body.text, body.markers + in_body)
            passages = [
                passage._replace(masked=apply_masks(passage.masked.text, passage.masked.markers + found))
                for passage, found in zip(passages, in_passages, strict=True)
            ]
        extra = page.fields | {
            "title": title,
            "text": body.text,
            "pii": [marker._asdict() for marker in body.markers],
            "passages": [
                {"question": question, "part": part, "text": masked.text} for question, part, masked in passages
            ],
            "content_sha256": sha256(body.text),
            "located": None if spans is None else self.policy.locate_digest,
        }
        facts = page.facts
        if page.screenshot:  # It is noted and leaves no gap: the questions are answered for all of the text.
            facts = facts | {SCREENSHOT: answered.image_status(page.screenshot)}
        return Subject(page.id, page.states, page.source, facts, page.gaps, extra, page.masked_facts)

    def _dead_letter(self, item: Message | Fetched, problem: BadRecord) -> DeadLetter:
        return masked_if_dead(DeadLetter(id=record_id(item, self._format), reasons=[str(problem)], source=item.source))


def masked_if_dead(item: Item) -> Item:
    """A reader's dead letter never reaches the sorter, and its id may be a URL or a file's name."""
    if not (isinstance(item, DeadLetter) and item.id):
        return item
    return item.model_copy(update={"id": mask_id(item.id), "source": masked_source(item.id, item.source)})


def _shown_texts(page: Prepared, passages: list[Stopping]) -> list[str]:
    return [page.title, page.body.text, *(passage.masked.text for passage in passages)]


def _shown_text(page: Prepared, passages: list[Stopping]) -> str:
    """All of a page's text that its verdict shows."""
    return "\n".join(_shown_texts(page, passages))


def _by_text(spans: list[Found], texts: list[str]) -> Iterator[list[Found]]:
    """Spans of the joined texts, as spans of each."""
    start = 0
    for text in texts:
        yield within(spans, start, start + len(text))
        start += len(text) + 1
