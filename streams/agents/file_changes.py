"""The files that a write, an edit or a patch changes, and the text that it puts in them."""

import hashlib
import re
from typing import Any

from streams.agents.tags import EDIT
from streams.agents.values import decoded, flag, listed, mapping, pick, string

Fields = dict[str, Any]
"""Those of one event. `preview` is the text for its `content_preview`."""

_WHOLE_TEXT = ("content", "contents", "file_text", "text")
_INSERTED_TEXT = ("new_string", "newString", "new_str", "newText", "new_source", "insert_text", "code_edit", "new")
_REPLACED_TEXT = ("old_string", "oldString", "old_str", "oldText", "old")
_PATCH_LINE = re.compile(r"^[ \t]*+\*\*\* (Add File|Update File|Delete File|Move to):(.*)", re.MULTILINE)
_LONGEST_REPLAY = 1 << 20
_ADDED_LINE = re.compile(r"^\+(?!\+\+ )(.*\n?)", re.MULTILINE)


def file_action(kind: str, path: str) -> Fields:
    return {"event_type": f"file.{kind}", "file_path": path.replace("\\", "/")}


def written_text(arguments: dict[str, Any]) -> Fields:
    """A write counts as an edit unless it gives the file's whole text."""
    inserted = [text for edit in _edits(arguments) if isinstance(text := pick(edit, *_INSERTED_TEXT), str) and text]
    whole = pick(arguments, *_WHOLE_TEXT)
    if inserted or not isinstance(whole, str):
        return {"content": "\n".join(inserted), "tags": [EDIT]}
    is_part = (
        arguments.get("mode") == "append"
        or flag(arguments.get("append"))
        or arguments.get("command") not in (None, "", "create")
    )
    return {"content": whole, "tags": [EDIT] if is_part else []}


def replayed(text: str, arguments: dict[str, Any]) -> str | None:
    """A file's text after a call's replacements. It is None if the call has none, or one does not fit the text."""
    edits = [edit for edit in _edits(arguments) if string(edit, *_REPLACED_TEXT, *_INSERTED_TEXT)]
    for edit in edits:
        if edit.keys().isdisjoint(_INSERTED_TEXT):
            return None
        old, new = string(edit, *_REPLACED_TEXT), string(edit, *_INSERTED_TEXT)
        count = text.count(old) if flag(pick(edit, "replace_all", "replaceAll", "allow_multiple")) else 1
        if not old or old not in text or len(text) + count * (len(new) - len(old)) > _LONGEST_REPLAY:
            return None
        text = text.replace(old, new, count)
    return text if edits else None


def _edits(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    return [arguments, *map(mapping, listed(arguments.get("edits")))]


def patch_changes(patch: str) -> list[Fields]:
    """The format of Codex's `apply_patch`. A move is a delete and a write."""
    changes: list[Fields] = []
    sections = _PATCH_LINE.split(patch)[1:]
    for verb, path, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        if verb == "Move to" and changes:
            changes[-1] = file_action("delete", changes[-1]["file_path"])
        if verb == "Delete File":
            changes.append(file_action("delete", path.strip()))
        else:
            text = {"content": _added_lines(body), "tags": [] if verb == "Add File" else [EDIT]}
            changes.append(file_action("write", path.strip()) | text)
    encoded_patch = patch.encode()
    diff = {"diff_sha256": hashlib.sha256(encoded_patch).hexdigest(), "diff_bytes": len(encoded_patch)}
    return [change | diff for change in changes]


def listed_changes(arguments: dict[str, Any]) -> list[Fields]:
    """A patch that names its files in fields: Codex's `changes`, by path or as a list, or the Responses API's one."""
    changes = decoded(pick(arguments, "changes", "operation"))
    if isinstance(changes, dict) and "changes" in arguments:
        changes = [mapping(change) | {"path": path} for path, change in changes.items()]
    actions = []
    for change in map(mapping, listed(changes)):
        kind, path, moved_to = string(change, "type", "kind"), string(change, "path"), string(change, "move_path")
        is_gone = moved_to or kind.startswith("delete")
        if is_gone:
            actions.append(file_action("delete", path))
        if moved_to or not is_gone:
            content = string(change, "content") or _added_lines(string(change, "unified_diff", "diff"))
            is_whole = content and kind in ("add", "create_file")
            tags = [] if is_whole else [EDIT]
            actions.append(file_action("write", moved_to or path) | {"content": content, "tags": tags})
    return [action for action in actions if action["file_path"]]


def _added_lines(diff: str) -> str:
    return "".join(_ADDED_LINE.findall(diff))
