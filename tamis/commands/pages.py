from typing import Annotated

import typer

from tamis.cli import command
from tamis.pages import PageFileSettings, run_pages


@command("pages")
def pages(
    settings: PageFileSettings,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT", help="WARC, WET, WACZ, JSONL or HTML files, folders, or - for stdin."),
    ],
) -> int:
    """Give a verdict on each crawled page: keep, drop, retry or review."""
    return run_pages(inputs, settings).exit_status
