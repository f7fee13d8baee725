"""The training file: OpenAI chat messages with a treatment on each of the agent's turns.

Hugging Face `datasets` takes each column's type from the first lines. So every message has every key, no value is
null, and JSON of no fixed shape stays in a string.
"""

import shutil
from typing import IO, Any

import orjson

from streams.agents.values import encoded, listed
from tamis.sessions.curate.case import CORRECT, Case
from tamis.sessions.steps import Step

SCHEMA_VERSION = 1
HEAD_BYTES = 256 << 10
"""Less than the first block that Arrow or `datasets` reads."""


def chat_message(step: Step) -> dict[str, Any]:
    return {
        "role": step.role,
        "content": step.content,
        "reasoning_content": step.reasoning,
        "name": step.name,
        "tool_calls": [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in step.calls
        ],
        "tool_call_id": step.answers.id if step.answers else "",
    }


def training_record(case: Case) -> dict[str, Any]:
    rollout, messages = case.rollout, []
    for at, step in enumerate(rollout.steps):
        treatment = case.treatment(at) if step.role == "assistant" else ""
        mistake = case.mistakes.get(at)
        hint = mistake.hint if mistake and treatment == CORRECT else ""
        messages.append(
            chat_message(step) | {"treatment": treatment, "hint": hint, "error": mistake.kind if mistake else ""}
        )
    return {
        "schema": SCHEMA_VERSION,
        "id": rollout.name,
        "session_id": rollout.session_id,
        "outcome": case.outcome if case.outcome in ("success", "failure") else "unknown",
        "messages": messages,
        "tools": encoded(listed(rollout.fields.get("tools"))),
    }


class Export:
    """An empty list has no type, so a session with a tool call is moved to the front if none would be near it."""

    def __init__(self, file: IO[bytes], waiting: IO[bytes]) -> None:
        self._file, self._waiting = file, waiting
        self._has_calls = False

    def write(self, record: dict[str, Any]) -> None:
        line = orjson.dumps(record) + b"\n"
        if self._has_calls:
            self._file.write(line)
        elif any(message["tool_calls"] for message in record["messages"]):
            self._has_calls = True
            (self._file if self._waiting.tell() > HEAD_BYTES else self._waiting).write(line)
            self.flush()
        else:
            self._waiting.write(line)

    def flush(self) -> None:
        self._waiting.seek(0)
        shutil.copyfileobj(self._waiting, self._file)
        self._waiting.seek(0)
        self._waiting.truncate()
        self._file.flush()
