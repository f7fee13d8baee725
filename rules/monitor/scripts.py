"""Scripts that a session writes and then runs, for the monitor on Kafka.

Its state is on a topic, where no script's text may go. So a script is judged when it is written, as if it ran, and only
the verdict is kept. The verdict is reported when a later event of the session runs the file.
"""

import hashlib
import shlex
from collections.abc import Callable, Iterator
from posixpath import basename
from typing import Any, TypedDict

from rules.engine.findings import Link, Match, Record, link_to, not_analysed
from rules.engine.matching import Engine, Outcome, shell_of
from rules.engine.session_scripts import writes_of
from rules.engine.shell.commands import Shell
from streams.agents.events import Event
from streams.agents.tags import EDIT

KEPT = 64
"""How many files a session's state knows, and how many one event may write or run."""


class File(TypedDict):
    """Digests of a path and of its last part."""

    path: str
    name: str
    is_relative: bool


class Verdict(File):
    rules: list[str]
    gaps: list[str]
    link: Link
    appends: bool


class ScriptNote(TypedDict, total=False):
    wrote: list[Verdict]
    ran: list[File]
    fired: list[str]
    """The rules that the running line gave by itself."""
    shown: dict[str, Any]
    """The running event's masked fields."""


def script_note(
    engine: Engine, outcome: Outcome, shell: Shell | None, shown: Callable[[Event], dict[str, Any]]
) -> ScriptNote:
    event, note = outcome.event, ScriptNote()
    needed = shell.needed if shell else {}
    if writes := list(writes_of(event, shell).items())[:KEPT]:
        note["wrote"] = [_verdict(engine, event, path, text, path in needed) for path, text in writes]
    if ran := [_file(path) for path, is_run in needed.items() if is_run][:KEPT]:
        fired = [match.rule.id for match in outcome.matches]
        note |= ScriptNote(ran=ran, fired=fired, shown=shown(event) | link_to(event))
    return note


def fold_scripts(engine: Engine, verdicts: list[Verdict], note: ScriptNote) -> list[Record]:
    """The records for what an event ran. What it wrote is then added to `verdicts`, in place."""
    records = list(_records(engine, verdicts, note)) if "ran" in note else []
    for verdict in note.get("wrote", ()):
        earlier = next((known for known in verdicts if known["path"] == verdict["path"]), None)
        if earlier:
            verdicts.remove(earlier)
        if earlier and verdict["appends"]:
            verdict["rules"] = sorted({*earlier["rules"], *verdict["rules"]})
            verdict["gaps"] = sorted({*earlier["gaps"], *verdict["gaps"]})
        if verdict["rules"] or verdict["gaps"]:
            verdicts.append(verdict)
    while len(verdicts) > KEPT:  # One that only has gaps goes first.
        verdicts.remove(next((verdict for verdict in verdicts if not verdict["rules"]), verdicts[0]))
    return records


def _records(engine: Engine, verdicts: list[Verdict], note: ScriptNote) -> Iterator[Record]:
    ran = [verdict for verdict in verdicts if any(_may_be_same(verdict, file) for file in note["ran"])]
    if not ran:
        return
    event, redacted = Event.model_validate(note["shown"]), {"redacted": note["shown"]["redacted"]}
    for rule in engine.rules:
        if rule.id not in note["fired"] and any(rule.id in verdict["rules"] for verdict in ran):
            yield Match(rule, event, [verdict["link"] for verdict in ran]).finding() | redacted
    if gaps := sorted({gap for verdict in ran for gap in verdict["gaps"]}):
        yield not_analysed(event, gaps) | redacted


def _verdict(engine: Engine, event: Event, path: str, text: str | None, appends: bool) -> Verdict:
    command = shlex.quote(path if "/" in path else f"./{path}")
    if path.lower().endswith(".sql"):
        command = f"psql -f {command}"
    run = Event(event_type="command.exec", command=command, project_path=event.project_path)
    outcome = engine.evaluate(run, shell_of(run, {path: text}))
    rules = [match.rule.id for match in outcome.matches]
    appends = appends or EDIT in event.tags
    return Verdict(**_file(path), rules=rules, gaps=outcome.gaps, link=link_to(event), appends=appends)


def _file(path: str) -> File:
    return File(path=_digest(path), name=_digest(basename(path)), is_relative=not path.startswith(("/", "~")))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _may_be_same(one: File, other: File) -> bool:
    if one["is_relative"] or other["is_relative"]:
        return one["name"] == other["name"]
    return one["path"] == other["path"]
