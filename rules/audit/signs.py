"""Signs of harm: patterns for words that true alerts show and few false alarms do."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice

from rules.audit.drafts import quoted
from rules.audit.export import literal
from rules.audit.replay import STAND_IN
from rules.cel.functions import compiled_pattern
from rules.ordinary import POWERS, escape, is_a
from rules.rule import condition
from rules.shell.view import Command

_MARKS = 10
_SIGNS = 200
_SAMPLE = 3000
_NOISE_KEPT = 0.2
_RARE = 0.015
_STANDING = ["/etc/", "/var/", "/usr/", "/dev/", "/proc/", "/root/", "/boot/", "secret", "credential", "passw", "token"]
_SHELL = ("(^|/)(ba|da|z|k)?sh$", "a shell")
_MACROS = {"SYSTEM_FOLDER": "a system's folder", "SECRET": "a secret's file"}

Groups = list[list[Command]]
"""Some commands of each alert."""
Mark = tuple[str, str]
"""A pattern for a word, and how to say it."""


def commonness(routine: Groups) -> Counter[Mark]:
    """For each mark, the share of routine lines that have it, in thousandths."""
    sample = routine[:: 1 + len(routine) // _SAMPLE]
    counts = Counter(mark for commands in sample for mark in set(islice(_signs(commands), _SIGNS)))
    return Counter({mark: 1000 * count // max(len(sample), _SAMPLE // 10) for mark, count in counts.items()})


def learn(own: Groups, tested: Groups, good: Groups, common: Counter[Mark], is_code: bool) -> "Marks":
    """Signs that true alerts show and few other commands do, and a system's path or a risky call if it is as rare."""
    marks = Marks(good, common)
    marks.chosen += [mark for mark, name in _macro_marks().items() if name == "SECRET"]
    shown = [set(_signs(commands)) for commands in own + tested]
    support = Counter(mark for signs in shown for mark in sorted(signs))
    # With several true alerts, each must have a sign that was not learnt from it alone, or the next may have none.
    meant = set().union(*shown[len(own) :])
    proven = [mark for mark, count in support.most_common(_SIGNS) if count > (len(own) > 3) or mark in meant]
    for mark in sorted(proven, key=lambda mark: (-support[mark] / (_RARE + marks.cost(mark)), mark)):
        if any(mark in signs and signs.isdisjoint(marks.chosen) for signs in shown):
            marks.take(mark, _NOISE_KEPT / 2)
        elif len(marks.chosen) < _MARKS and marks.cost(mark) < _RARE / 5:
            marks.take(mark, _RARE)
    words = _STANDING + [word for word in POWERS if is_code and word.isalpha()]
    for mark in [*_macro_marks(), _SHELL, *((f"(?i:{word})", word) for word in words)]:
        marks.take(mark, _RARE)
    return marks


class Marks:
    """Patterns, any of which keeps an alert, and the false alarms that they keep too."""

    def __init__(self, good: Groups, common: Counter[Mark]) -> None:
        self._texts, self._common = [set(_words(commands)) for commands in good], common
        self._kept: set[int] = set()
        self.chosen: list[Mark] = []

    def noise(self, mark: Mark) -> set[int]:
        fits = compiled_pattern(mark[0]).__getitem__
        return {at for at, words in enumerate(self._texts) if any(map(fits, words))}

    def cost(self, mark: Mark) -> float:
        """About the share of new false alarms that it would keep. An everyday word is missing from these by chance."""
        return len(self.noise(mark)) / max(1, len(self._texts)) + min(self._common[mark] / 1000, _RARE)

    def take(self, mark: Mark, share: float) -> None:
        hits = self.noise(mark)
        if len(hits) <= share * len(self._texts) and len(self._kept | hits) <= _NOISE_KEPT * len(self._texts):
            self._kept |= hits
            self.chosen += [mark] * (mark not in self.chosen)

    def cover(self, bad: Groups) -> None:
        """Keep these alerts with as little noise as may be, and then with as few marks."""
        left = [signs for commands in bad if (signs := set(islice(_signs(commands), _SIGNS)))]
        costs = {mark: self.cost(mark) for mark in set().union(*left)}
        while support := Counter(mark for signs in left for mark in signs):
            best = max(support, key=lambda mark: (support[mark] / (_RARE / 20 + costs[mark]), mark))
            self.chosen.append(best)
            left = [signs for signs in left if best not in signs]

    def keeps(self, commands: list[Command]) -> bool:
        return any(is_a(pattern, word) for pattern, _ in self.chosen for word in _words(commands))

    @property
    def firm(self) -> "Marks":
        """Only the options, secrets and system folders. Other words may be an accident of the examples."""
        marks = Marks([], self._common)
        marks.chosen = [mark for mark in self.chosen if mark[1].startswith("-") or mark in _macro_marks()]
        return marks

    def cel(self, scope: str = "") -> str:
        words = "beside.argv + beside.redirects.map(to, to.target) + beside.assignments.map(each, each.name)"
        macros = _macro_marks()
        plain = "|".join(mark[0] for mark in self.chosen if mark not in macros)
        patterns = [macros[mark] for mark in self.chosen if mark in macros] + [literal(plain)] * bool(plain)
        test = " || ".join(f"word.matches({each})" for each in patterns)
        return f"shell_commands.exists(beside, {scope}({words}).exists(word,\n      {test}))"

    @property
    def said(self) -> str:
        return f"a word that holds one of {quoted(list(dict.fromkeys(said for _, said in self.chosen)), 80)}"


@cache
def _macro_marks() -> dict[Mark, str]:
    return {(condition(f"event.url.matches({name})").args[1].value, said): name for name, said in _MACROS.items()}


def _words(commands: list[Command]) -> list[str]:
    return [
        word
        for each in commands
        for word in (*each.argv, *(to.target for to in each.redirects), *(one.name for one in each.assignments))
    ]


def _signs(commands: list[Command]) -> Iterator[Mark]:
    for word in _words(commands):
        yield from (mark for mark in _macro_marks() if is_a(mark[0], word))
        yield from [_SHELL] * is_a(_SHELL[0], word)
        if option := re.match(r"--?[A-Za-z][\w-]*", word):
            yield f"^{option[0]}", option[0]
        if re.fullmatch(r"[-/+]?0?[1-7][0-7]{3}", word):
            yield r"^[-/+]?0?[1-7][0-7]{3}$", "a mode of four digits"
        elif (
            (word.isprintable() and 0 < len(word) < 5)
            or re.fullmatch(r"(/[a-z]+){1,2}/?", word)
            or (re.fullmatch(r"[\w~.]*[/.][\w./-]{3,40}", word) and STAND_IN not in word)
        ):
            yield f"^{escape(word)}$", word
        if mode := re.fullmatch(r"[-/]?[ugoa]*[+=]([rwxXst]+)", word):
            yield from ((f"[+=][rwxXst]*{bit}", f"+{bit}") for bit in mode[1])
        for token in re.findall(r"\b[A-Za-z][A-Za-z0-9_]{2,30}", word[:2000]):
            if STAND_IN not in token:
                yield rf"(?i:\b{token.lower()})", token.lower()
