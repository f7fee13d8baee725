import gc
from pathlib import Path

from pydantic import Field

from tamis.agent_logs import LogPaths
from tamis.cli import command
from tamis.rules import ScanSettings, scan


class ScanFileSettings(ScanSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz or .jsonl.zst.")


@command("rules scan")
def scan_files(settings: ScanFileSettings, logs: LogPaths) -> int:
    """Write a finding for each action that a rule flags, and a record for each that was not fully analysed."""
    gc.set_threshold(100_000)  # Compiled rules are many small objects that live to the end: visiting them is wasted.
    import orjson

    from streams.agents.reading import log_files
    from streams.files.writers import check_outputs, open_output

    check_outputs([settings.output], log_files(logs))
    status = 0
    with open_output(settings.output, None) as output:
        for record in scan(logs, settings):
            output.file.write(orjson.dumps(record) + b"\n")
            output.file.flush()
            if record["record_type"] == "error":
                status = 1
    return status
