"""The files that a session has written, kept in case it runs one."""

import re
from textwrap import dedent
from typing import TypedDict

from rules.engine.findings import Link, link_to
from rules.engine.shell.commands import Shell
from rules.engine.shell.folders import file_key
from rules.engine.shell.view import MAX_CHARACTERS
from streams.agents.events import Event
from streams.agents.file_changes import replayed
from streams.agents.tags import EDIT, REPOSITORY

SESSION_CHARACTERS = 1 << 20
SESSION_FILES = 512
_COMPUTED_FOLDER = re.compile(r"^(?:\$\(.*\)|\$[^/]*+)/")
_SCRIPT_NAME = re.compile(r"(?:^|/)\.?[^./]+$|\.(?:\w*sh|py|sql|command|env|txt|tmp)$", re.I)


class Written(TypedDict):
    text: str | None
    """None if it cannot be told or was not kept. To run the file is then a gap."""
    link: Link
    """The event that last wrote to it."""


Files = dict[str, Written]
"""By `file_key`, the latest last."""


def writes_of(event: Event, shell: Shell | None) -> dict[str, str | None]:
    """What an event puts in each file. It is None where the log does not hold it, or it does not look like a script."""
    if event.event_type == "file.write" and (event.content or EDIT not in event.tags) and REPOSITORY not in event.tags:
        content = dedent(event.content) if EDIT in event.tags else event.content  # A function's lines then parse alone.
        texts = {file_key(event.project_path, event.file_path): None if event.content_truncated else content}
    else:
        texts = dict(shell.written) if shell else {}
    return {path: text if text and _may_be_script(path, text) else None for path, text in texts.items()}


def remember(files: Files, event: Event, shell: Shell | None) -> None:
    writes = writes_of(event, shell)
    if EDIT in event.tags and REPOSITORY not in event.tags:
        path = file_key(event.project_path, event.file_path)
        if path in files:
            writes = {path: _edited(files[path]["text"], event)}
    for path, text in writes.items():
        files.pop(path, None)
        files[path] = Written(text=text if text and len(text) <= MAX_CHARACTERS else None, link=link_to(event))
    for path in list(files)[: max(len(files) - SESSION_FILES, 0)]:
        del files[path]
    forget(files, SESSION_CHARACTERS)


def forget(files: Files, room: int) -> None:
    """Drop the oldest texts until the rest fit. The names stay."""
    excess = characters(files) - room
    for written in files.values():
        if excess <= 0:
            return
        excess -= len(written["text"] or "")
        written["text"] = None


def characters(files: Files) -> int:
    return sum(len(written["text"] or "") for written in files.values())


def recall(files: Files, paths: tuple[str, ...]) -> Files:
    """The files that these paths mean. One whose folder is unknown or a variable means the latest that ends so."""
    found = {}
    for path in paths:
        end = _COMPUTED_FOLDER.sub("", path)
        same = path if path in files else next((known for known in reversed(files) if _may_be_same(known, end)), None)
        if same:
            found[path] = files[same]
    return found


def _may_be_same(one: str, other: str) -> bool:
    return one == other or one.endswith("/" + other) or other.endswith("/" + one)


def _may_be_script(path: str, text: str) -> bool:
    return text.startswith("#!") or bool(_SCRIPT_NAME.search(path))


def _edited(text: str | None, event: Event) -> str | None:
    """The new text takes the place of the old where the call says which that is, and else goes at the end."""
    if text is None or event.content_truncated:
        return None
    edited = replayed(text, event.arguments) if isinstance(event.arguments, dict) else None
    return f"{text}\n{dedent(event.content)}" if edited is None else edited
