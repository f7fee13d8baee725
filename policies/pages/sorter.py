"""Pages in, verdicts out: the one handler behind files and Kafka."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self, TypeVar

from model_runtime.protocol import Model
from policies.asking import Answered, Asker
from policies.judging import TOO_LONG
from policies.locating import locate
from policies.masking import apply_masks, mask_id
from policies.pages import load_page_policy
from policies.pages.prepare import Prepared, Preparer, sha256
from policies.pages.verdict import Pii, Verdict
from policies.patterns import Found
from policies.policy import Policy
from streams.messages import BadRecord, DeadLetter, Message, Result, Source
from streams.metrics import timed
from streams.pages.extract import Extractor
from streams.pages.fields import PageFormat, record_id
from streams.pages.readers import item_size
from streams.pages.records import Fetched
from streams.pool import ProcessPool

if TYPE_CHECKING:
    from policies.pages.cascade import Cascade

__all__ = ["PageSorter", "load_page_policy", "masked_if_dead"]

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
        workers: int | None = None,
        deadline_s: float = 30,
        cascade: "Cascade | None" = None,
    ) -> None:
        self.policy = policy
        self.model = model
        self.cascade = cascade
        self._format = page_format or PageFormat()
        self._asker = Asker(policy, model)
        questions = policy.locate.questions if policy.locate else {}
        self._locate_questions = questions if all(map(model.can_answer, questions.values())) else {}
        prepare = Preparer(policy, self._format, extractor, self._asker.reads_later_windows)
        self._pool = ProcessPool(prepare, workers, deadline_s, size=item_size)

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
            answered, asked = self._ask(pages)
        with timed("locate"):
            located = self._locate(pages, answered)
        with timed("verdict"):
            findings = zip(answered, asked, located, strict=True)
            return [
                self._dead_letter(item, page)
                if isinstance(page, BadRecord)
                else self._verdict(page, *next(findings), item)
                for item, page in zip(items, prepared, strict=True)
            ]

    def _ask(self, pages: list[Prepared]) -> tuple[list[Answered], list[dict[str, str]]]:
        """Each page's answers, and the digests of what was asked."""
        asked = [self.policy.asked(len(page.states)) for page in pages]
        if not self.cascade:
            return self._asker.ask([page.states for page in pages]), asked
        answered, settled = self.cascade.ask(pages, self._asker)
        return answered, [self.cascade.asked if done else each for each, done in zip(asked, settled, strict=True)]

    def _locate(self, pages: list[Prepared], answered: list[Answered]) -> list[list[Found] | None]:
        """Spans of the title and text, joined by a line break. None for a page on which locate did not run."""
        wanted = {
            index: f"{page.title}\n{page.body.text}"
            for index, (page, answers) in enumerate(zip(pages, answered, strict=True))
            if self._locate_questions and TOO_LONG not in page.gaps and self.policy.wants_locate(answers.stored)
        }
        spans = dict(zip(wanted, locate(self.model, self._locate_questions, list(wanted.values())), strict=True))
        return [spans.get(index) for index in range(len(pages))]

    def _verdict(
        self,
        page: Prepared,
        answered: Answered,
        asked: dict[str, str],
        spans: list[Found] | None,
        item: Message | Fetched,
    ) -> Result:
        title, body = page.title, page.body
        if spans:
            shift = len(title) + 1
            title = apply_masks(title, _within(spans, 0, len(title))).text
            body = apply_masks(body.text, body.markers + _within(spans, shift, shift + len(body.text)))
        answers, gaps = answered.stored, page.gaps + answered.gaps
        located = None if spans is None else self.policy.locate_digest
        action, reasons, margin = self.policy.decide(answers, page.facts, gaps, located)
        verdict = Verdict(
            **page.fields,
            action=action,
            reasons=reasons,
            margin=margin,
            answers=answered.answers,
            unanswered=[name for name in self.policy.questions if name not in answers],
            title=title,
            text=body.text,
            pii=[Pii(**marker._asdict()) for marker in body.markers],
            content_sha256=sha256(body.text),
            facts=page.facts,
            gaps=gaps,
            asked=asked,
            located=located,
            model=answered.model,
            policy=self.policy.id,
            source=_source(item.page.id, item.source) if isinstance(item, Fetched) else item.source,
        )
        return verdict.result()

    def _dead_letter(self, item: Message | Fetched, problem: BadRecord) -> Result:
        letter = DeadLetter(id=record_id(item, self._format), reasons=[str(problem)], source=item.source)
        return masked_if_dead(letter).result()


def masked_if_dead(item: Item) -> Item:
    """A reader's dead letter never reaches the sorter, and its id may be a URL or a file's name."""
    if not (isinstance(item, DeadLetter) and item.id):
        return item
    return item.model_copy(update={"id": mask_id(item.id), "source": _source(item.id, item.source)})


def _source(identifier: str | None, source: Source) -> Source:
    """A saved page's path is its id, and wget puts the URL's query in it."""
    return source | {"path": mask_id(identifier)} if identifier and source.get("path") == identifier else source


def _within(spans: list[Found], start: int, end: int) -> list[Found]:
    """The parts of the spans that lie between two offsets, counted from the first."""
    clipped = (span._replace(start=max(span.start, start) - start, end=min(span.end, end) - start) for span in spans)
    return [span for span in clipped if span.start < span.end]
