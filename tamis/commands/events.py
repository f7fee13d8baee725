from pathlib import Path

from pydantic import Field

from tamis.agent_logs import LogPaths, LogSettings, open_logs
from tamis.cli import command


class EventsSettings(LogSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz or .jsonl.zst.")


@command("events")
def events(settings: EventsSettings, paths: LogPaths) -> int:
    """Print the events that agent logs hold, with secrets masked, and say what was not understood."""
    from policies.masking.events import mask_event
    from streams.files.writers import check_outputs, open_output

    with open_output(settings.output, None) as output, open_logs(paths, settings) as logs:
        check_outputs([settings.output], logs.paths)
        for event in logs.events():
            output.file.write(mask_event(event).to_json() + b"\n")
        output.file.flush()
    return 1 if logs.lost else 0
