import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal

import typer
from pydantic import Field

from tamis.cli import command
from tamis.rules import Scan, ScanSettings, Severity

if TYPE_CHECKING:
    from rules.delivery.summary import Summary

_LOGS = typer.Argument(
    metavar="LOG", help="Log files, folders, or - for standard input. Default: those of this machine's agents."
)


class ScanFileSettings(ScanSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .ocsf.jsonl or .sarif. Add .gz to compress.")
    output_format: Literal["jsonl", "ocsf", "sarif"] | None = Field(
        None, description="Default: by the output's name, or jsonl."
    )
    report: Path | None = Field(None, description="Write the summary here, as one HTML file.")
    fail_on: Severity | None = Field(
        None, description="Exit with 1 for a finding of this severity or above, or for an event that was not analysed."
    )
    allow_not_analysed: bool = Field(False, description="With --fail-on, let events that were not analysed pass.")


@command("rules scan")
def scan_files(settings: ScanFileSettings, logs: Annotated[list[Path] | None, _LOGS] = None) -> int:
    """Write a finding for each action that a rule flags, and a record for each that was not fully analysed."""
    gc.set_threshold(100_000)  # Compiled rules are many small objects that live to the end: visiting them is wasted.
    from rules.delivery.lines import format_by_name, line_writer
    from streams.files.locations import suffix
    from streams.files.writers import OTHER_FORMATS, check_outputs, open_output

    if settings.output and (ending := suffix(settings.output)) in (*OTHER_FORMATS, ".parquet"):
        raise ValueError(f"a scan does not write {ending} files: give -o a .jsonl, .ocsf.jsonl or .sarif file")
    scan = Scan(logs or None, settings)
    check_outputs([settings.output, *filter(None, [settings.report])], scan.logs.paths)
    output_format = settings.output_format or format_by_name(settings.output)
    with open_output(settings.output, None) as output:
        if output_format == "sarif":
            _write_sarif(scan, output.file)
        else:
            as_line = line_writer(output_format)
            for record in scan.records():
                output.file.write(as_line(record))
                output.file.flush()
    if settings.report:
        from rules.delivery.report import write_findings_report

        write_findings_report(settings.report, scan.summary, scan.engine.rules, scan.notes())
    scan.print_summary()
    if failure := _failure(scan.summary, settings):
        print(f"Failed: {failure}", file=sys.stderr)
    return 1 if failure or scan.summary.not_read else 0


def _write_sarif(scan: Scan, file: BinaryIO) -> None:
    from importlib.metadata import version

    from rules.delivery.lines import json_line
    from rules.delivery.sarif import GITHUB_RESULTS, sarif_log

    records = list(scan.records())
    file.write(json_line(sarif_log(records, scan.engine.rules, scan.notes(), version("tamis"))))
    file.flush()
    if len(records) > GITHUB_RESULTS:
        print(f"GitHub takes at most {GITHUB_RESULTS:,} results: raise --min-severity, or scan less", file=sys.stderr)


def _failure(summary: "Summary", settings: ScanFileSettings) -> str:
    """What was not analysed could hide a finding of any severity, so it fails whatever the threshold."""
    if not settings.fail_on:
        return ""
    causes = []
    if count := summary.findings_from(settings.fail_on):
        causes.append(f"findings of severity {settings.fail_on} or above: {count:,}")
    if summary.not_analysed and not settings.allow_not_analysed:
        causes.append(f"events not fully analysed: {summary.not_analysed:,} (--allow-not-analysed lets them pass)")
    if summary.not_read:
        causes.append(f"files not fully read: {len(summary.not_read):,}")
    return "; ".join(causes)
