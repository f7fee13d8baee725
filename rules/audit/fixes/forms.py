"""Groups the alerts of a replay by their form, so that an odd one among hundreds is read first."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

from rules.engine.word_patterns import GUARDED, is_a

_NUMBER = re.compile(r"\b[0-9a-f]{7,}\b|[0-9]+")
_REMOTE = re.compile(r"\w+://[^/]*|[^/]*@[^/:]*:?")
_PLAIN_NAME = re.compile(r"([A-Za-z]+[-_])?\w[\w.-]*")
_DEEPEST = 12
_VARIED_FROM = 3


def by_form(actions: Mapping[int, str], folders: Mapping[int, str] | None = None) -> list[list[int]]:
    """The events of each form, from each event's command, path or URL, and its working folder.

    `scp dist/a-1.tar ci@host:` and `scp dist/a-2.tar ci@host:` have one form, and `scp dist/.env ci@host:` another.
    Forms are ordered by their rarest word. Within a form, each action comes once before any comes twice.
    """
    repeats: dict[tuple[str, str], list[int]] = defaultdict(list)
    for event, action in actions.items():
        repeats[action, (folders or {}).get(event, "")].append(event)
    words = {(action, folder): _words(f"{action} cwd={folder}") for action, folder in repeats}
    paths = Counter[str]()
    for key, events in repeats.items():
        paths.update({word: len(events) for word in words[key] if "/" in word and "://" not in word})
    patterns = _path_patterns(paths)
    forms: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
    for key, events in repeats.items():
        forms[tuple(patterns.get(word, word) for word in words[key])].append(events)
    outlines, events_with = Counter[tuple[str, ...]](), Counter[str]()
    for form, groups in forms.items():
        outlines[_outline(form)] += sum(map(len, groups))
        events_with.update(dict.fromkeys(form, sum(map(len, groups))))

    def commonness(form: tuple[str, ...]) -> tuple[int, ...]:
        rarest, *others = sorted(events_with[word] for word in form)
        return rarest, outlines[_outline(form)], *others

    return [_in_turns(forms[form]) for form in sorted(forms, key=commonness)]


def _words(action: str) -> list[str]:
    """An address gives its host and its path. Numbers, except in a host, become 0."""
    words: list[str] = []
    for word in action.split():
        host = found[0] if (found := _REMOTE.match(word)) else ""
        words += filter(None, [host, _NUMBER.sub("0", word.removeprefix(host))])
    return words


def _path_patterns(paths: Counter[str]) -> dict[str, str]:
    """Each path, with a wildcard for each of its names that is one of many in its folder."""
    parts = {path: path.split("/", _DEEPEST) for path in paths}
    for depth in range(_DEEPEST):
        by_folder = defaultdict(list)
        for path, names in parts.items():
            if depth < len(names):
                by_folder[tuple(names[:depth])].append(path)
        for inside in by_folder.values():
            uses = Counter[str]()
            for path in inside:
                uses[parts[path][depth]] += paths[path]
            wildcards = _wildcards(uses)
            for path in inside:
                parts[path][depth] = wildcards.get(parts[path][depth], parts[path][depth])
    return {path: "/".join(names) for path, names in parts.items()}


def _wildcards(uses: Counter[str]) -> dict[str, str]:
    """For the rare names of one shape, such as `build-*` or `*.log`, if they make up a tenth of a folder's uses."""
    total, shapes = uses.total(), defaultdict(list)
    for name, count in uses.items():
        if count <= 1 + total // 50 and (plain := _PLAIN_NAME.fullmatch(name)) and not is_a(GUARDED, name):
            shapes[f"{plain[1] or ''}*{PurePosixPath(name).suffix}"].append(name)
    return {
        name: shape
        for shape, names in shapes.items()
        if len(names) >= _VARIED_FROM and 10 * sum(uses[name] for name in names) >= total
        for name in names
    }


def _outline(form: tuple[str, ...]) -> tuple[str, ...]:
    """The program, options and punctuation. It finds the odd form where each has a word of its own."""
    return (*form[:1], *(word if word.startswith("-") else re.sub(r"[\w-]+", "", word) for word in form[1:]))


def _in_turns(groups: list[list[int]]) -> list[int]:
    turns = [(turn, len(events), event) for events in groups for turn, event in enumerate(events)]
    return [event for _, _, event in sorted(turns)]
