"""The pages job: its settings, the handler that files and Kafka share, and a run to one output."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from streams.pages.crawlers import MAX_PAGE_BYTES, Crawler
from tamis.notices import Say, UnseenImages, check_questions, to_log, to_stderr
from tamis.settings import ImageSettings, Location, Settings

if TYPE_CHECKING:
    from policies.pages.sorter import PageSorter
    from policies.policy import Policy
    from streams.files.inputs import AnyPath
    from streams.files.pipeline import Tally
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


class PageSettings(PageFormatSettings, ImageSettings):
    policy: Path | None = Field(None, description="A policy file. Default: the built-in one.")
    extractor: Literal["trafilatura", "resiliparse"] = Field(
        "trafilatura", description="Finds the main text. Resiliparse is much faster and a little less exact."
    )
    text_format: Literal["plain", "markdown"] = Field(
        "plain", description="Markdown keeps headings, lists, tables, code and links. The action is the same in both."
    )
    workers: int | None = Field(
        None, gt=0, description="Extraction processes; on Ray, cores an actor. Default: one a core."
    )
    deadline_s: float = Field(
        30, gt=0, le=86_400, description="A page that takes longer to extract, with 6 s more a MiB, is a dead letter."
    )
    first: str | None = Field(None, description="A student that settles clear junk before the model reads it.")
    first_error: float = Field(0.01, gt=0, lt=1, description="The most of the good pages that --first may settle.")
    first_checked: float = Field(
        0.02, ge=0, le=1, description="The share of settled pages that the model reads anyway."
    )


class ListingSettings(Settings):
    prefix: Location | None = Field(
        None, description="The inputs are listings such as warc.paths.gz, whose paths start at this folder or URL."
    )


class PageFileSettings(ListingSettings, PageSettings):
    output: Location | None = Field(
        None, description="A path or URL: .jsonl, .jsonl.gz, .jsonl.zst, .parquet, or FOLDER/ for a shard an input."
    )
    output_format: Literal["jsonl", "jsonl.gz", "jsonl.zst", "parquet"] | None = Field(
        None, description="The format of shards. Default: jsonl."
    )
    overwrite: bool = Field(False, description="Delete all of the folder's shards first.")
    report: Location | None = Field(None, description="Write a self-contained HTML report to this path or URL.")
    ray: str | None = Field(None, description="Write the shards on Ray: local, auto, or a cluster's address.")
    ray_actors: int | None = Field(None, gt=0, description="How many actors. Default: what the cluster has room for.")


@contextmanager
def open_sorter(
    settings: PageSettings,
    *,
    service: bool = False,
    say: Say | None = None,
    refuse: bool = True,
    policy: Policy | None = None,
) -> Iterator[PageSorter]:
    """Loads the policy and the model and starts extraction. The sorter is the handler for files and for Kafka.

    `say` and `refuse` are those of `check_questions`. `policy` is the one in the settings, if it is loaded already.
    """
    from policies.pages import load_page_policy
    from policies.pages.sorter import PageSorter
    from tamis.models import load_model, open_student

    policy = policy or load_page_policy(settings.policy)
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
        sight=settings.sight(model),
    ) as sorter:
        yield sorter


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
    from streams.files.folders import check_inputs, find_files
    from streams.files.listings import expand_listings
    from streams.files.writers import NOWHERE, check_outputs
    from streams.messages import DeadLetter
    from streams.pages.readers import item_size, read_pages, split_inputs
    from tamis.runs import check_results, open_run, run_key

    target = settings.output or (NOWHERE if quiet else None)
    inputs, paths = split_inputs(inputs)
    if only_files := inputs == paths:
        inputs = paths = expand_listings(paths, settings.prefix)
    check_inputs(paths)
    files = list(find_files(paths))  # Once, so that the files that are read are those in the key.
    if only_files and files:
        inputs = files
    tally, report, unseen = pipeline.Tally(), PageReport(), UnseenImages()
    items = map(masked_if_dead, read_pages(inputs, settings.page_format(), tally.skipped, tally.on_read))
    check_outputs([target, *filter(None, [settings.report])], [*files, *filter(None, [settings.policy])])
    observers = [*observers, report.add] if settings.report else observers

    with open_sorter(settings, say=warnings.warn if quiet else None) as sorter:
        names = [sorter.policy.id, sorter.model.name, sorter.cascade.name if sorter.cascade else ""]
        key = run_key(settings, files, tally, *names) if only_files else None
        with open_run(target, key, tally, None if quiet else "pages", [Verdict, DeadLetter]) as output:
            pipeline.run(items, sorter, output, tally, observers=[*observers, unseen.add], size=item_size)
            check_results(target, output, tally, "pages")
            if settings.report:
                report.skipped.update(tally.skipped)
                report.write(settings.report, sorter.policy)  # Before the journal goes: a failure loses no work.
    unseen.tell(warnings.warn if quiet else to_stderr)
    if sorter.cascade and not quiet:
        print(sorter.cascade.summary(), file=sys.stderr)
    return tally
