"""The pages job: its settings, the handler that files and Kafka share, and the whole job as one call."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, TypeAdapter, model_validator

from streams.pages.crawlers import MAX_PAGE_BYTES, Crawler
from tamis.installation import check_packages
from tamis.notices import Say, check_questions, to_log, to_stderr
from tamis.settings import ModelSettings, Settings

if TYPE_CHECKING:
    from policies.pages.sorter import PageSorter
    from policies.pages.verdict import Verdict
    from streams.files.inputs import AnyPath
    from streams.files.pipeline import Tally
    from streams.messages import DeadLetter
    from streams.pages.fields import PageFormat

    PageInput = AnyPath | Mapping[str, Any]


class PageFormatSettings(Settings):
    crawler: Crawler = Field("default", description="Whose JSON records these are.")
    field: list[str] = Field(
        [], description="NAME=PATH: where a record keeps a part of the page, such as html=response.body. Repeatable."
    )
    base64: bool = Field(False, description="The html field holds bytes in base64.")
    max_page_bytes: int = Field(MAX_PAGE_BYTES, gt=0, description="A larger page becomes a dead letter.")

    @model_validator(mode="after")
    def _check_mapping(self) -> Self:
        self.page_format()
        return self

    def page_format(self) -> PageFormat:
        from streams.pages.fields import PageFormat

        fields: dict[str, str] = {}
        for pair in self.field:
            name, sign, path = pair.partition("=")
            if not sign or "=" in path:
                raise ValueError(f"--field {pair}: write NAME=PATH, such as html=response.body")
            fields[name] = f"{fields[name]},{path}" if name in fields else path
        return PageFormat(self.crawler, fields, self.base64, self.max_page_bytes)


class PageSettings(PageFormatSettings, ModelSettings):
    policy: Path | None = Field(None, description="A policy file. Default: the built-in one.")
    extractor: Literal["trafilatura", "resiliparse"] = Field(
        "trafilatura", description="Finds the main text. Resiliparse is much faster and a little less exact."
    )
    text_format: Literal["plain", "markdown"] = Field(
        "plain", description="Markdown keeps headings, lists, tables, code and links. The action is the same in both."
    )
    workers: int | None = Field(None, gt=0, description="Extraction processes. Default: one for each core.")
    deadline_s: float = Field(
        30, gt=0, le=86_400, description="A page that takes longer to extract, with 6 s more a MiB, is a dead letter."
    )
    first: str | None = Field(None, description="A student that settles clear junk before the model reads it.")
    first_error: float = Field(0.01, gt=0, lt=1, description="The most of the good pages that --first may settle.")
    first_checked: float = Field(
        0.02, ge=0, le=1, description="The share of settled pages that the model reads anyway."
    )


class PageFileSettings(PageSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or .parquet.")
    report: Path | None = Field(None, description="Write a self-contained HTML report here.")


@contextmanager
def open_sorter(
    settings: PageSettings, *, service: bool = False, say: Say | None = None, refuse: bool = True
) -> Iterator[PageSorter]:
    """Loads the policy and the model and starts extraction. The sorter is the handler for files and for Kafka.

    `say` and `refuse` are those of `check_questions`.
    """
    from policies.pages import load_page_policy
    from policies.pages.sorter import PageSorter
    from tamis.models import load_model, open_student

    policy = load_page_policy(settings.policy)
    cascade = None
    if settings.first:
        from policies.pages.cascade import Cascade  # It imports scipy.

        cascade = Cascade(policy, open_student(settings.first), settings.first_error, settings.first_checked)
    model = load_model(settings, service=service)
    check_questions(policy, model, say or (to_log if service else to_stderr), refuse=refuse)
    with PageSorter(
        policy,
        model,
        page_format=settings.page_format(),
        extractor=settings.extractor,
        text_format=settings.text_format,
        workers=settings.workers,
        deadline_s=settings.deadline_s,
        cascade=cascade,
    ) as sorter:
        yield sorter


def sort_pages(
    inputs: PageInput | Iterable[PageInput],
    output: AnyPath | None = None,
    report: AnyPath | None = None,
    **settings: Any,
) -> Sequence[Verdict | DeadLetter]:
    """Does what `tamis pages` does, and returns one Verdict or DeadLetter for each page, in order.

    `inputs` is a file, a folder or a page as a dict, or any number of these. `settings` are the command's flags, such
    as `model="starter"`. With `output`, the results stay on disk and are read as they are asked for. A warning
    counts the files and WARC records that were skipped, and others name the questions that the model cannot answer.
    """
    check_packages("model_runtime", "policies")
    from policies.pages.verdict import Verdict
    from streams.files.spool import Spool
    from streams.messages import DeadLetter

    result: TypeAdapter[Verdict | DeadLetter] = TypeAdapter(Annotated[Verdict | DeadLetter, Discriminator("action")])
    results = Spool(result.validate_json)
    settings |= {"output": output, "report": report}
    tally = run_pages(inputs, PageFileSettings(**settings), observers=[results.add], quiet=True)
    if tally.skipped:
        warnings.warn(". ".join(tally.skipped_lines()), stacklevel=2)
    return results if output else list(results)


def run_pages(
    inputs: PageInput | Iterable[PageInput],
    settings: PageFileSettings,
    *,
    observers: Sequence[Callable[[bytes], object]] = (),
    quiet: bool = False,
) -> Tally:
    """A quiet run prints nothing: no progress and, without an output file, no results."""
    from policies.pages.report import PageReport
    from policies.pages.sorter import masked_if_dead
    from policies.pages.verdict import Verdict
    from streams.files import pipeline
    from streams.files.folders import list_files
    from streams.files.writers import NOWHERE, check_outputs
    from streams.messages import DeadLetter
    from streams.pages.readers import item_size, read_pages, split_inputs
    from tamis.runs import check_results, open_run, run_key

    target = settings.output or (NOWHERE if quiet else None)
    inputs, paths = split_inputs(inputs)
    tally, report = pipeline.Tally(), PageReport()
    items = map(masked_if_dead, read_pages(inputs, settings.page_format(), tally.skipped, tally.on_read))
    check_outputs([target, *filter(None, [settings.report])], list_files(filter(None, [*paths, settings.policy])))
    observers = [*observers, report.add] if settings.report else observers

    with open_sorter(settings, say=warnings.warn if quiet else None) as sorter:
        names = [sorter.policy.id, sorter.model.name, sorter.cascade.name if sorter.cascade else ""]
        key = run_key(settings, list_files(paths), tally, *names) if inputs == paths else None
        with open_run(target, key, tally, None if quiet else "pages", [Verdict, DeadLetter]) as output:
            pipeline.run(items, sorter, output, tally, observers=observers, size=item_size)
            check_results(target, output, tally, "pages")
            if settings.report:
                report.write(settings.report, sorter.policy)  # Before the journal goes: a failure loses no work.
    if sorter.cascade and not quiet:
        print(sorter.cascade.summary(), file=sys.stderr)
    return tally
