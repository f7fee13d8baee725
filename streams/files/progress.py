"""The progress bar and the closing summary of a file run, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from streams.files.locations import AnyPath
from streams.files.pipeline import Tally
from streams.files.writers import is_stdout


@contextmanager
def show_progress(tally: Tally, noun: str, output: AnyPath | None) -> Iterator[None]:
    """Draws the bar on a terminal, unless results are printed there too, and ends with the summary."""
    started = time.monotonic()

    def bar() -> RenderableType:
        line = Table.grid(padding=(0, 1))
        share = f"{min(1, tally.bytes_read / tally.bytes_total):4.0%}" if tally.bytes_total else ""
        line.add_row(ProgressBar(tally.bytes_total, tally.bytes_read, width=30), share, _pace(tally, noun, started))
        return line

    drawn = sys.stderr.isatty() and not (is_stdout(output) and sys.stdout.isatty())
    live = Live(console=Console(stderr=True), get_renderable=bar, transient=True, redirect_stdout=False)
    try:
        with live if drawn else nullcontext():
            yield
    except KeyboardInterrupt:
        resumable = not is_stdout(output) and tally.bytes_total and tally.records
        advice = " Run the same command again to go on." if resumable else ""
        print(f"Interrupted after {tally.records:,} {noun}.{advice}", file=sys.stderr)
        raise
    lines = [_pace(tally, noun, started)]
    if tally.resumed:
        lines[0] += f", {tally.resumed:,} of them from an interrupted run"
    width = max([15, *map(len, tally.actions)])
    lines += [f"  {action:<{width}}{count:>10,}" for action, count in tally.actions.most_common()]
    print("\n".join([*lines, *tally.skipped_lines()]), file=sys.stderr)


def _pace(tally: Tally, noun: str, started: float) -> str:
    elapsed = time.monotonic() - started
    noun = noun.removesuffix("s") if tally.records == 1 else noun
    return f"{tally.records:,} {noun} in {elapsed:,.1f} s"
