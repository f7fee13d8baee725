"""Signs of harm: patterns for words that true alerts show and few other commands do."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rules.audit.fixes.replay import STAND_IN
from rules.engine.cel.functions import compiled_pattern
from rules.engine.shell.view import Command
from rules.engine.word_patterns import POWERS, escape

_EACH = 200
_SAMPLE = 3000


class Sign(NamedTuple):
    pattern: str
    said: str


_SHELL = Sign("(^|/)(ba|da|z|k)?sh$", "a shell")
_SECRET = Sign("(?i:secret|credential|passw|token|(api|private|access).?key)", "secret, password or the like")
_KEY = Sign("(?i:key|cred|pass|auth)", "key, auth or the like")
_SENSITIVE = Sign(r"/(etc|root|boot|proc)/|[.](ssh|aws|kube|gnupg)/", "/etc/, .ssh/ or the like")
_MODE = Sign(r"^[-/+]?0?[1-7][0-7]{3}$", "a mode of four digits")


def standing(is_code: bool) -> list[Sign]:
    """Those that need no true alert to show them. A script has more."""
    powers = [Sign(f"(?i:{word})", word) for word in POWERS if word.isalpha()]
    return [_SECRET, _KEY, _SENSITIVE, *(powers if is_code else ())]


def signs_of(commands: Iterable[Command]) -> set[Sign]:
    return set(islice((sign for word in words_of(commands) for sign in _of_word(word)), _EACH))


def commonness(routine: Sequence[Sequence[Command]]) -> dict[Sign, float]:
    """For each sign, the share of routine lines that have it."""
    sample = routine[:: 1 + len(routine) // _SAMPLE]
    counts = Counter(sign for commands in sample for sign in signs_of(commands))
    return {sign: count / max(len(sample), _SAMPLE // 10) for sign, count in counts.items()}


def showing(sign: Sign, texts: Sequence[set[str]]) -> frozenset[int]:
    fits = compiled_pattern(sign.pattern).__getitem__
    return frozenset(at for at, words in enumerate(texts) if any(map(fits, words)))


def words_of(commands: Iterable[Command]) -> list[str]:
    """What the macro MENTIONS looks at."""
    return [
        word
        for each in commands
        for word in (*each.argv, *(to.target for to in each.redirects), *(one.name for one in each.assignments))
    ]


def _of_word(word: str) -> Iterator[Sign]:
    yield from (sign for sign in (_SHELL, _MODE) if re.search(sign.pattern, word))
    if option := re.match(r"--?[A-Za-z][\w-]*", word):
        yield Sign(f"^{option[0]}", option[0])
    is_path = re.fullmatch(r"(/[a-z]+){1,2}/?|[\w~.]*[/.][\w./-]{3,40}", word) and STAND_IN not in word
    if is_path or (word.isprintable() and 0 < len(word) < 5):
        yield Sign(f"^{escape(word)}$", word)
    if mode := re.fullmatch(r"[-/]?[ugoa]*[+=]([rwxXst]+)", word):
        yield from (Sign(f"[+=][rwxXst]*{bit}", f"+{bit}") for bit in mode[1])
    for token in re.findall(r"\b[A-Za-z][A-Za-z0-9_]{2,30}", word[:2000]):
        if STAND_IN not in token:
            yield Sign(rf"(?i:\b{token.lower()})", token.lower())
