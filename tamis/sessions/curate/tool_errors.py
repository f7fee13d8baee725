"""Tells an agent's tool errors from faults of the infrastructure, by rule."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tamis.sessions.curate.schemas import Toolbox
from tamis.sessions.steps import Call, Rollout, Step

AGENT, INFRASTRUCTURE = "agent", "infrastructure"
ENDS_CHARS = 400
"""The cause is at the start or the end of an output. The middle may be any text."""

_INFRASTRUCTURE = re.compile(
    # Services and networks.
    r"\b(?:http\S{0,12}|status(?:[ _]code)?|error(?:[ _]code)?)\W{1,4}(?:5(?:0[0234]|2\d)|429|408)\b"
    r"|internal server error|bad gateway|service (?:is )?(?:temporarily |currently )?unavailable"
    r"|too many requests|rate.?limit(?:ed|error| exceeded| reached)|overloaded|quota exceeded|try again later"
    r"|timed out|timeouterror|(?:gateway|read|connect|connection|request|upstream) ?time-?out"
    r"|^\W*+(?:error\W++)?timeout\W*+$|temporarily unavailable"
    r"|timeout (?:after|exceeded|of \d)|deadline.exceeded|connection ?(?:reset|refused|aborted|closed|error)"
    r"|\be(?:connreset|connrefused|timedout|ai_again)\b|network is unreachable|failure in name resolution"
    # The sandbox and the harness.
    r"|no space left on device|out of memory|oomkilled"
    r"|\b(?:sandbox|container|runtime|kernel|worker|mcp server)\b[^\n]{0,40}"
    r"\b(?:died|crashed|terminated|unavailable|unreachable|disconnected|not running|not responding|failed to start)"
    r"|command not found|no module named|missing optional dependency|has not been executed"
    r"|unrecognized service|not been booted with systemd"
    r"|error while loading shared libraries|\blib[\w.-]{1,40} is not (?:available|installed)"
    r"|(?:connect to|open) (?:the )?(?:display|docker daemon)",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"\b401\W{1,3}(?:client error\W{1,3})?unauthori[sz]ed|(?:token|credentials?|session) (?:has |have |is )?expired"
    r"|cannot execute multiple commands|read-only file system",
    re.IGNORECASE,
)
_NOT_AN_ERROR = re.compile(r"interrupted by user|user doesn't want to proceed|rejected by (?:the )?user", re.IGNORECASE)
_STILL_RUNNING, _INTERRUPTED, _TIMED_OUT, _NOT_ALLOWED, _KILLED = -1, 130, 124, 126, 137


class Failure(NamedTuple):
    call: Call
    blame: str
    hint: str = ""
    """From the schema, if the call breaks it."""


def failures(rollout: Rollout, toolbox: Toolbox) -> Iterator[Failure]:
    """A call that breaks its schema is the agent's error, whatever came back."""
    for call in (call for step in rollout.steps for call in step.calls):
        result = None if call.result is None else rollout.steps[call.result]
        blame = blame_for(result) if result else None
        if hint := toolbox.hint(call, result.content[:ENDS_CHARS] if result and result.failed else ""):
            yield Failure(call, AGENT, hint)
        elif blame:
            yield Failure(call, blame)


def blame_for(result: Step) -> str | None:
    """None if nothing went wrong. A silent exit with 1 is how grep, diff and test say no."""
    ends = _ends(result)
    if not result.failed or result.exit_code in (_STILL_RUNNING, _INTERRUPTED) or _NOT_AN_ERROR.search(ends):
        return None
    if result.exit_code == 1 and ends in ("", "Exit code 1"):
        return None
    is_outside = result.exit_code in (_TIMED_OUT, _KILLED) or _INFRASTRUCTURE.search(ends) or is_refusal(result)
    return INFRASTRUCTURE if is_outside else AGENT


def is_refusal(result: Step) -> bool:
    """The environment's limit, and so no error. But a call that was refused is nothing to imitate."""
    return result.exit_code == _NOT_ALLOWED or bool(_REFUSED.search(_ends(result)))


def _ends(result: Step) -> str:
    text = result.content.strip()
    return text if len(text) <= 2 * ENDS_CHARS else f"{text[:ENDS_CHARS]}\n{text[-ENDS_CHARS:]}"
