"""Groups the alerts of a replay by their form, so that an odd one among hundreds is read first."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

_NUMBER = re.compile(r"\b[0-9a-f]{7,}\b|[0-9]+")
_REMOTE = re.compile(r"\w+://[^/]*|[^/]*@[^/:]*:?")
_FOLDERS_KEPT = 2


def by_form(actions: Mapping[int, str]) -> list[list[int]]:
    """The events of each form, from each event's command, path or URL.

    `scp dist/a-1.tar ci@host:` and `scp dist/b-2.tar ci@host:` have one form, and `scp dist/.env ci@host:` another.
    Forms are ordered by their rarest word. Within a form, each action comes once before any comes twice.
    """
    repeats: dict[str, list[int]] = defaultdict(list)
    for event, action in actions.items():
        repeats[action].append(event)
    forms: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
    for action, events in repeats.items():
        forms[_form(action)].append(events)
    outlines = Counter(_outline(form) for form in forms)
    events_with = Counter[str]()
    for form, groups in forms.items():
        events_with.update(dict.fromkeys(form, sum(map(len, groups))))

    def commonness(form: tuple[str, ...]) -> tuple[int, int]:
        return min((events_with[word] for word in form), default=0), outlines[_outline(form)]

    return [_in_turns(forms[form]) for form in sorted(forms, key=commonness)]


def _form(action: str) -> tuple[str, ...]:
    return tuple(map(_word_form, action.split()))


def _word_form(word: str) -> str:
    """Keeps an address's host, and a path's first folders, hidden names and suffix. Other numbers become 0."""
    host = found[0] if (found := _REMOTE.match(word)) else ""
    rest = _NUMBER.sub("0", word.removeprefix(host))
    if "/" not in rest:
        return host + rest
    *folders, name = rest.split("/")
    hidden = [part for part in [*folders[_FOLDERS_KEPT:], name] if part.startswith(".")]
    return host + "/".join([*folders[:_FOLDERS_KEPT], *hidden, f"*{PurePosixPath(name).suffix}"])


def _outline(form: tuple[str, ...]) -> tuple[str, ...]:
    """The program, options and punctuation. It finds the odd form where each has a word of its own."""
    return (*form[:1], *(word if word.startswith("-") else re.sub(r"[\w-]+", "", word) for word in form[1:]))


def _in_turns(groups: list[list[int]]) -> list[int]:
    turns = [(turn, len(events), event) for events in groups for turn, event in enumerate(events)]
    return [event for _, _, event in sorted(turns)]
