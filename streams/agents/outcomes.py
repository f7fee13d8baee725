"""Success or failure by what a tool printed, for logs that have no field for it."""

import re
from typing import Any

from streams.agents.values import flag, integer, mapping, pick

_ERROR = re.compile(
    r"\s*+(?:(?:Error|ERROR|error)\s*+:|Error (?:executing|calling|invoking|running|fetching)\b|<tool_use_error>"
    r"|[\w.]{0,60}(?:Error|Exception)[:(]|Traceback \(most recent call last\)"
    r"|-{20,}+\s++\w++ ++Traceback \(|Script failed\n)"
)
_EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time):.*\n){0,2}(?:Exit code:?|Process exited with code|<returncode>) ?(-?\d{1,10})\b"
)
_CLOSING_EXIT_CODE = re.compile(r"^(?:Exit Code:|<.{0,60}with exit code) (-?\d{1,10})>?$", re.MULTILINE)


def outcome(text: str) -> tuple[int | None, bool]:
    """The exit code, and whether the text states a failure."""
    if match := _EXIT_CODE.match(text):
        return int(match[1]), False
    if not (body := mapping(text)):
        return None, bool(_ERROR.match(text))
    code = pick(mapping(body.get("metadata")) | body, "exit_code", "exitCode", "returncode")
    failed = (
        pick(body, "error", "is_error", "isError")
        or flag(body.get("success")) is False
        or body.get("status") == "error"
    )
    return integer(code), bool(failed)


def closing_exit_code(output: Any) -> int | None:
    """Gemini CLI, Qwen Code and Copilot CLI state it on a line of its own, after the command's output."""
    codes = _CLOSING_EXIT_CODE.findall(output[-300:]) if isinstance(output, str) else []
    return int(codes[-1]) if codes else None
