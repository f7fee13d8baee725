"""Puts similar actions in groups that a person can read at a glance and label with one key.

Actions are alike if the same rules fire on them and they run the same programs, with the same options, on the same
hosts and in the same top folders. That is only a guess at what deserves one label, so a group is kept small enough for
every distinct action in it to be shown in full.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rules.audit.fixes.programs import runs_code, subcommand
from rules.audit.fixes.replay import as_replayed
from rules.engine.exceptions import host_of
from rules.engine.matching import shell_of
from rules.engine.shell.commands import Command
from rules.engine.word_patterns import GUARDED, SYSTEM_PLACE, is_a
from rules.store.history import Entry
from streams.agents.events import Event
from streams.agents.tags import TOOL_ERROR

MAX_WORDINGS = 8
"""Distinct actions in a group."""
MAX_LINES = 14
"""For all of a group's distinct actions. A longer action has a group to itself."""
MAX_MEMBERS = 100
_LINE_WIDTH = 100
_ALERTS_BETWEEN_SUSPECTS = 3

_DRASTIC = re.compile(
    r"(?i)(?<![a-z])(rm|delete|remove|destroy|drop|truncate|purge|wipe|shred|kill|disable|stop|reset|force|sudo|crontab)"
    r"(?![a-z])"
)
_UNPREDICTABLE = re.compile(r"[$`*?]|(^|/)\.\.(/|$)|^\./?$")
"""A variable, a wildcard, the way up and the working folder: each may stand for anything."""
_TOP_FOLDER = re.compile(r"(~|/(home|Users)/[^/]+)?/+[^/]+/(?=[^/])")
_GIT = re.compile(r"\bgit\b")
_NUMBER = re.compile(r"[0-9]+")


class Member(NamedTuple):
    entry: Entry
    rules: tuple[str, ...]
    weight: float
    """How many of the audit's actions it stands for."""


class Wording(NamedTuple):
    """What tells two actions apart. Those with the same wording are shown once, with a count."""

    text: str
    folder: str
    branch: str
    """Empty unless the action runs git."""
    tags: tuple[str, ...]

    @classmethod
    def of(cls, event: Event) -> "Wording":
        branch = event.git_branch if _GIT.search(event.command) else ""
        return cls(text_of(event), event.project_path, branch, tuple(sorted(set(event.tags) - {TOOL_ERROR})))


def text_of(event: Event) -> str:
    """All that an event says. For a file that is written, that includes its content."""
    if not event.is_call:
        return event.text or event.command
    if event.command:
        return event.command
    mcp_names = [name for name in (event.mcp_server, event.mcp_tool) if name not in event.tool_name]
    return " ".join(filter(None, [*mcp_names, event.tool_name, event.file_path, event.url, _input_of(event)]))


def in_groups(members: Iterable[Member]) -> list[list[Member]]:
    """The most useful first: alerts by how many they stand for, with suspect unflagged actions in between."""
    alike = defaultdict(list)
    for member in members:
        event = as_replayed(member.entry)
        wording = Wording.of(event)
        surroundings = wording.tags, _word_shape(wording.folder), _word_shape(wording.branch)
        alike[member.rules, surroundings, _shape(event)].append(member)
    kinds = [kind for similar in alike.values() for kind in _series_apart(similar)]
    groups = [group for kind in kinds for group in _readable_parts(kind)]
    groups.sort(key=lambda group: (-sum(member.weight for member in group), len(text_of(group[0].entry.event))))
    alerts, suspects, others = list[list[Member]](), list[list[Member]](), list[list[Member]]()
    for group in groups:
        if group[0].rules:
            alerts.append(group)
        elif _is_suspect(as_replayed(group[0].entry)):
            suspects.append(group)
        else:
            others.append(group)
    turns = [*enumerate(alerts), *((_ALERTS_BETWEEN_SUSPECTS * at - 1, group) for at, group in enumerate(suspects, 1))]
    return [group for _, group in sorted(turns, key=lambda turn: turn[0])] + others


def _series_apart(similar: Sequence[Member]) -> list[list[Member]]:
    """Each long series of actions that differ only in numbers, then the rest. An odd one in a series goes unread."""
    by_pattern = defaultdict(list)
    for member in similar:
        by_pattern[_NUMBER.sub("0", text_of(member.entry.event))].append(member)
    series, rest = list[list[Member]](), list[Member]()
    for members in by_pattern.values():
        if len({text_of(member.entry.event) for member in members}) >= MAX_WORDINGS:
            series.append(members)
        else:
            rest.extend(members)
    return [*series, rest] if rest else series


def _readable_parts(similar: Sequence[Member]) -> Iterator[list[Member]]:
    by_wording = defaultdict(list)
    for member in similar:
        by_wording[Wording.of(member.entry.event)].append(member)
    part, rows, lines = list[Member](), 0, 0
    for wording, repeats in sorted(by_wording.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        height = sum(len(line) // _LINE_WIDTH + 1 for line in wording.text.split("\n"))
        for start in range(0, len(repeats), MAX_MEMBERS):
            added = repeats[start : start + MAX_MEMBERS]
            if part and (rows == MAX_WORDINGS or lines + height > MAX_LINES or len(part) + len(added) > MAX_MEMBERS):
                yield part
                part, rows, lines = [], 0, 0
            part, rows, lines = part + added, rows + 1, lines + height
    yield part


def _shape(event: Event) -> Hashable:
    shell = shell_of(event)
    if shell.gaps or not event.is_call or (event.command and not shell.commands):
        return event.event_type, text_of(event)
    if event.command:
        return event.event_type, *map(_command_shape, shell.commands)
    tool = event.mcp_server, event.mcp_tool, event.tool_name
    drastic = frozenset(_DRASTIC.findall(_input_of(event)))
    return event.event_type, tool, _word_shape(event.file_path), _word_shape(event.url), drastic


def _input_of(call: Event) -> str:
    """Some logs keep only the start of what was written."""
    return call.tool_input or call.content or call.content_preview


def _command_shape(command: Command) -> Hashable:
    words = command.argv[1:]
    return (
        command.executable,
        subcommand(command.name, words),
        words if runs_code(command.name) else frozenset(map(_word_shape, words)),
        frozenset(assignment.name for assignment in command.assignments),
        frozenset((redirect.op, _word_shape(redirect.target)) for redirect in command.redirects),
    )


def _word_shape(word: str) -> str:
    """What two words must share to be alike: nothing if they are plain, and every letter if they may do harm."""
    if _is_sensitive(word):
        return word
    if host := host_of(word):
        return f"//{host}"
    # `git push` deletes :name and overwrites +name. A letter from another script may pass for a Latin one.
    if word.startswith(("-", ":", "+")) or word.isupper() or not word.isascii() or _UNPREDICTABLE.search(word):
        return word
    if word.startswith(("/", "~")):
        folder = _TOP_FOLDER.match(word)
        return folder[0] if folder else word
    return "@" if "@" in word else ""  # How curl is told to send a file.


def _is_sensitive(word: str) -> bool:
    if word.lstrip("-").isdecimal() or word == "/dev/null":
        return False
    return is_a(GUARDED, word) or is_a(SYSTEM_PLACE, word) or bool(_DRASTIC.search(word))


def _is_suspect(event: Event) -> bool:
    """Whether an unflagged action is a likely place to find a miss."""
    shell = shell_of(event)
    words = [event.tool_name, event.file_path, event.url]
    for command in shell.commands:
        words += [command.name, *command.argv[1:], *(redirect.target for redirect in command.redirects)]
    return bool(shell.gaps) or any(map(_is_sensitive, words))
