from typing import Annotated

import typer

from tamis.cli import command
from tamis.corpus.sorting import run_job
from tamis.pages import PageFileSettings


@command("pages")
def pages(
    settings: PageFileSettings,
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT",
            help="WARC, WET, WACZ, JSONL, Parquet, CSV or HTML: files, folders, globs, URLs, or - for stdin.",
        ),
    ],
) -> int:
    """Give a verdict on each crawled page: keep, drop, retry or review."""
    return run_job(inputs, settings).exit_status
