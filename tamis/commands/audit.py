from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.audit import AuditSettings, audit
from tamis.cli import command

Logs = Annotated[list[Path] | None, typer.Argument(metavar="LOG", help="Log files or folders. Or give --topic.")]


class AuditFileSettings(AuditSettings):
    output: Path | None = Field(None, description="Where to write the results. Default: standard output.")


@command("audit")
def audit_rules(settings: AuditFileSettings, logs: Logs = None) -> int:
    """Find the rules' false alarms and misses, and queue fixes for review."""
    import orjson

    from streams.files.writers import check_outputs, open_output
    from streams.messages import Result

    database = [] if "://" in settings.db else [Path(settings.db)]
    check_outputs([settings.output, *database], [*map(str, [*(logs or []), *settings.labels])])
    with open_output(settings.output, None) as output:
        records = audit(logs or [], settings)
        output.write([Result(record["record_type"], (), orjson.dumps(record)) for record in records])
    return 1 if records[0]["errors"] else 0
