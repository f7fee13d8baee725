import signal
import sys
from typing import Annotated

import typer

from tamis.cli import command
from tamis.corpus.export.settings import ExportSettings


@command("export")
def export(
    settings: ExportSettings,
    verdicts: Annotated[
        list[str], typer.Argument(metavar="VERDICTS", help="JSON Lines, Parquet, folders of them, or - for stdin.")
    ],
) -> int:
    """Write the kept pages as a data set, without their duplicates."""
    from streams.terminal import printable
    from tamis.corpus.export.run import run_export

    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # It removes the scratch folder.
    try:
        summary = run_export(verdicts, settings)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    print("\n".join(map(printable, summary.lines(settings.action))), file=sys.stderr)
    return 1 if summary.unreadable or summary.inventory.missing else 0
