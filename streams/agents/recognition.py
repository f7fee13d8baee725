"""Which format a record is in."""

from typing import Any

from streams.agents.formats.atif import Atif
from streams.agents.formats.chat import Chat
from streams.agents.formats.claude_code import ClaudeCode
from streams.agents.formats.codex import Codex
from streams.agents.formats.commands import Commands
from streams.agents.formats.copilot import Copilot
from streams.agents.formats.cursor import Cursor
from streams.agents.formats.dialogue import Dialogue
from streams.agents.formats.gemini_cli import GeminiCli
from streams.agents.formats.hooks import Hooks
from streams.agents.formats.numbat import Numbat
from streams.agents.formats.opencode import OpenCode
from streams.agents.formats.openhands import OpenHands
from streams.agents.formats.otel import OpenTelemetry
from streams.agents.formats.qwen_code import QwenCode
from streams.agents.reader import Reader
from streams.messages import BadRecord

# The first that recognises a record reads it, so those that know it by one common key come last.
READERS: dict[str, type[Reader]] = {
    reader.name: reader
    for reader in (
        *(OpenTelemetry, Atif, OpenHands, Dialogue, QwenCode, ClaudeCode, GeminiCli, OpenCode, Chat, Numbat, Codex),
        *(Commands, Copilot, Cursor, Hooks),
    )
}


def as_record(value: Any) -> dict[str, Any]:
    """A JSON object, where a bare list stands for a session of those messages or events."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {"messages" if Chat.recognises(value[0]) else "events": value}
    if not isinstance(value, dict):
        raise BadRecord("not a JSON object")
    return value


def reader_for(record: dict[str, Any], format: str | None = None) -> type[Reader] | None:
    for reader in [READERS[format]] if format else READERS.values():
        if reader.recognises(record):
            return reader
    return None
