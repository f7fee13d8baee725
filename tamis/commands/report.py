import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field, ValidationError

from tamis.cli import command
from tamis.settings import Location, Settings


class ReportSettings(Settings):
    output: Location = Field(description="Write the self-contained HTML report here.")
    policy: Path | None = Field(None, description="The policy that gave the verdicts. Default: their built-in one.")


@command("report")
def report(
    settings: ReportSettings,
    verdicts: Annotated[list[str], typer.Argument(metavar="VERDICTS", help="Files or folders of pages' verdicts.")],
) -> int:
    """Write the report of a finished crawl from its stored verdicts, with no model."""
    from policies.pages.report import PageReport
    from policies.pages.verdict import Verdict
    from streams.files.shards import list_result_files, take_inventory
    from streams.files.writers import check_outputs
    from streams.messages import BadRecord, DeadLetter, Message
    from streams.terminal import printable
    from tamis.evaluation.stored import Parser, open_verdicts

    files = list_result_files(verdicts)
    check_outputs([settings.output], [*files, *filter(None, [settings.policy])])
    policy, messages = open_verdicts(files, settings.policy)
    if policy.records != "pages":
        raise ValueError(f"this report is of pages, and {policy.id} is a policy for {policy.records} records")
    page_report, parse, unreadable = PageReport(), Parser(), 0
    inventory = take_inventory(verdicts)
    page_report.skipped.update(inventory.skipped)
    if inventory.missing:
        page_report.skipped["input files (their shard is missing, outdated or altered)"] = len(inventory.missing)
    for message in messages:
        try:
            stored, _ = parse(message)
            assert isinstance(message, Message)
            (DeadLetter if stored.action == "error" else Verdict).model_validate_json(message.value)
            page_report.add(message.value)
        except (BadRecord, ValidationError) as problem:
            cause = str(problem) if isinstance(problem, BadRecord) else "not the verdict of a page"
            page_report.add(DeadLetter(reasons=[cause], source=message.source).result().value)
            unreadable += 1
    page_report.write(settings.output, policy)
    if unreadable:
        print(f"Lines that are not verdicts of pages, shown as errors: {unreadable:,}", file=sys.stderr)
    for remark in inventory.remarks():
        print(printable(remark), file=sys.stderr)
    return 1 if unreadable or inventory.missing else 0
