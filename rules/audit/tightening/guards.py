"""Reasons for a noisy clause to fire all the same: a command is new in some respect, or has a dangerous trait."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

from rules.audit.fixes.drafts import quoted
from rules.audit.fixes.export import address_at, literal
from rules.audit.fixes.programs import DESTROY, EVERYDAY, RESHAPE, WRAPPERS, action, plain_operands
from rules.audit.fixes.replay import STAND_IN
from rules.audit.narrowing.allowances import SHARED_HOST
from rules.audit.narrowing.needs import is_sayable, least, usual_words
from rules.audit.tightening.signs import Sign, showing, words_of
from rules.audit.tightening.sites import Alert, Site
from rules.engine.exceptions import ANY_WORD, host_of
from rules.engine.shell.view import Command
from rules.engine.word_patterns import escape

OR = " ||\n    "
Scope = Literal["command", "beside", "line"]
"""What a guard tests: the clause's command, or under the name `other` each one beside it or on its line."""

_Key = TypeVar("_Key", bound=Hashable)
_Head = tuple[str, ...]
"""A program and its first operands."""
_MAX_KNOWN = 150
_MAX_OPERAND = 9
_POOLS = 8
_LARGE_POOL = 4
_ALTERNATIVES = 6
_ADDRESS = r"^(--url=)?\w+://"
_WORDS = {
    "option": ("^", "--?[A-Za-z][A-Za-z-]*", "([^A-Za-z-]|$)"),
    "system path": ("^", r"/(?:bin|boot|dev|etc|lib|proc|root|sbin|sys|usr|var)/[\w.-]+", r"([^\w.-]|$)"),
    "variable": (r"\$\{?", r"[A-Za-z_]\w*", r"(\W|$)"),
    "plain word": ("^", r"[A-Za-z][\w-]*", "$"),
}
"""For each kind of word, the patterns before, of and after the part that has to be known."""


class Guard(NamedTuple):
    cel: str
    said: str
    noise: frozenset[int]
    """The false alarms that it would keep, had each one's session not been among the examples."""
    keeps: frozenset[int]
    """The true alerts for which it holds."""
    scope: Scope = "command"
    is_steady: bool = True
    """Whether it still holds once words are added to the command."""
    sign: Sign | None = None
    """With one, `cel` and `said` have a `{}` for it, which several signs can share."""


def scoped(test: str, scope: Scope, variable: str) -> str:
    indented = test.replace(OR, f"{OR}  ")
    return {
        "command": test,
        "beside": f"shell_commands.exists(other, BESIDE({variable}, other) && (\n      {indented}))",
        "line": f"shell_commands.exists(other, {test})",
    }[scope]


class Guards:
    """Makes each guard from a clause's false alarms, and tries it on its true alerts."""

    def __init__(self, site: Site, false: Sequence[Alert], true: Sequence[Alert]) -> None:
        self._site, self._c, self._false, self._true = site, site.variable, false, true

    def program(self, is_any: bool) -> Guard:
        """A clause that holds whatever the program `is_any`. It also passes over everyday ones not seen yet."""
        everyday = (RESHAPE | EVERYDAY) - DESTROY - {each.name for alert in self._true for each in alert.commands}
        known, noise, keeps = self._novelty(
            lambda alert: [each.name for each in alert.commands], everyday if is_any else ()
        )
        return Guard(
            f"!({self._c}.name in {literal(known)})",
            "runs a new program that is not an everyday one" if is_any else "runs a new program",
            noise,
            keeps,
        )

    def novelties(self) -> list[Guard]:
        found = [
            self._company(),
            self._hosts(),
            self._bare(),
            *(self._subcommands(depth) for depth in (1, 2, 3)),
            *(self._lacks(is_large) for is_large in (True, False)),
            *(self._words(kind, *patterns) for kind, patterns in _WORDS.items()),
        ]
        return [each for each in found if each.cel]

    def traits(self, own: Sequence[Alert]) -> list[Guard]:
        """That a false alarm had the helper of an `own` true alert too does not make it harmless the next time."""
        helpers = {each.name for alert in own for each in alert.beside if each not in alert.commands}
        feared = sorted(DESTROY.union(filter(_is_listable, helpers - RESHAPE - WRAPPERS)))
        destroys = f'other.name != {self._c}.name && other.name in {literal(feared)} || HAS(other, "^-delete$")'
        sends = '(UPLOADS(other) || other.name == "ssh") && IS_FED(other)'
        has_curl = any(each.name == "curl" for alert in self._false for each in alert.commands)
        return [
            self._tried(f"HAS({self._c}, SYSTEM_FOLDER)", "names a system's folder"),
            self._tried(f"MENTIONS({self._c}, SECRET)", "names a secret's file"),
            self._tried(f"UPLOADS({self._c})", "sends data away", is_steady=False),
            *([self._tried(f"NAMES_BARE_HOST({self._c})", "names a bare host")] if has_curl else []),
            self._tried("HAS(other, SYSTEM_FOLDER)", "names a system's folder", "beside"),
            self._tried("MENTIONS(other, SECRET)", "names a secret's file", "beside"),
            self._tried("RUNS_INPUT(other)", "runs its input", "beside", is_steady=False),
            self._tried(sends, "sends its input away", "beside", is_steady=False),
            self._tried(destroys, "destroys, or helped in a true alert", "beside"),
        ]

    def signs(self, signs: Iterable[Sign], scope: Scope = "command") -> list[Guard]:
        false, true = (
            [set(words_of(each.commands if scope == "command" else each.example.shell.commands)) for each in side]
            for side in (self._false, self._true)
        )
        cel = f"MENTIONS({self._c if scope == 'command' else 'other'}, {{}})"
        # What is under a mask may well be a word such as `password`.
        false = [words | {"password"} if any(STAND_IN in word for word in words) else words for words in false]
        return [
            Guard(cel, "holds one of {}", showing(sign, false), showing(sign, true), scope, sign=sign)
            for sign in sorted(signs)
        ]

    def _novelty(
        self, keys: Callable[[Alert], Iterable[_Key]], given: Iterable[_Key] = ()
    ) -> tuple[list[_Key], frozenset[int], frozenset[int]]:
        """The known keys, the false alarms with one that no other session has, and the true alerts with a new one."""
        found = [set(keys(alert)) for alert in self._false]
        sessions = defaultdict(set)
        for alert, some in zip(self._false, found, strict=True):
            for key in some:
                sessions[key].add(alert.example.session)
        seen = sorted(filter(_is_listable, sessions), key=lambda key: (-len(sessions[key]), str(key)))[:_MAX_KNOWN]
        known, familiar = {*seen, *given}, {*(key for key in seen if len(sessions[key]) > 1), *given}
        noise = frozenset(at for at, some in enumerate(found) if not some <= familiar)
        keeps = frozenset(at for at, alert in enumerate(self._true) if not known.issuperset(keys(alert)))
        return sorted(known, key=str), noise, keeps

    def _company(self) -> Guard:
        known, noise, keeps = self._novelty(lambda alert: [each.name for each in alert.beside], RESHAPE)
        return Guard(f"!(other.name in {literal(known)})", "is a new program", noise, keeps, "beside")

    def _hosts(self) -> Guard:
        def hosts(alert: Alert) -> list[str]:
            """A host where anyone can publish, or an odd address, gets a name that cannot be listed."""
            found = [host_of(word) for word in words_of(alert.beside) if re.match(_ADDRESS, word)]
            return [host if host and not SHARED_HOST.search(host) else "$" for host in found]

        known, noise, keeps = self._novelty(hosts)
        cel = _has_other("other", _ADDRESS, address_at(known) if known else "")
        return Guard(
            cel, f"names a host other than {quoted(known)}" if known else "names a host", noise, keeps, "beside"
        )

    def _words(self, kind: str, before: str, part: str, after: str) -> Guard:
        def parts(alert: Alert) -> list[str]:
            return [found[1] for each in alert.commands for word in each.argv if (found := re.search(pattern, word))]

        pattern = f"{before}({part}){after}"
        known, noise, keeps = self._novelty(parts)
        listed = f"{before}({'|'.join(map(escape, known))}){after}" if known else ""
        return Guard(_has_other(self._c, pattern, listed), f"has a new {kind}", noise, keeps)

    def _subcommands(self, depth: int) -> Guard:
        votes = defaultdict(list)
        for command in (each for alert in self._false for each in alert.commands):
            votes[_head(command, depth - 1)].append(len(action(command)) >= depth)
        heads = {head for head, has_one in votes.items() if 2 * sum(has_one) >= len(has_one) and _is_listable(head)}
        known, noise, keeps = self._novelty(
            lambda alert: [_head(each, depth) for each in alert.commands if _head(each, depth - 1) in heads]
        )
        lists = {head: literal([each[-1] for each in known if each[:-1] == head]) for head in sorted(heads)}
        tests = [f"{self._starts(head)} && !(OPERAND({self._c}, {depth}) in {words})" for head, words in lists.items()]
        return Guard(OR.join(tests), "has a new subcommand", noise, keeps, is_steady=False)

    def _bare(self) -> Guard:
        """`sudo -i` is not like `sudo sed -i`."""
        commands = [each for alert in self._false for each in alert.commands]
        uses, bare = (
            Counter(each.name for each in commands),
            {each.name for each in commands if not plain_operands(each)},
        )
        names = sorted(name for name, count in uses.items() if count >= _LARGE_POOL and _is_listable(name))
        names = [name for name in names if name not in bare]
        cel = f'{self._c}.name in {literal(names)} && OPERAND({self._c}, 1) == ""' if names else ""
        return self._tried(cel, "has no operand", is_steady=False)

    def _lacks(self, is_large: bool) -> Guard:
        """A word that the examples have may be what made them harmless, as `-n` does for `git clean`."""
        pools: dict[_Head, dict[tuple[str, ...], tuple[Command, int]]] = defaultdict(dict)
        for at, alert in enumerate(self._false):
            for each in alert.commands:
                pools[each.name, *action(each)].setdefault(each.argv, (each, at))
        heads = [head for head, pool in pools.items() if (len(pool) >= _LARGE_POOL) == is_large and _is_listable(head)]
        heads = [head for head in heads if not any(other[: len(head)] == head != other for other in pools)]
        tests, noise = [], set()
        for head in sorted(heads, key=lambda head: -len(pools[head]))[:_POOLS]:
            commands, alarms = zip(*pools[head].values(), strict=True)
            usual = usual_words(commands) if is_large else set()
            parts = [_parts(each, usual, head) for each in commands]
            if all(needs := least(parts, _ALTERNATIVES)):
                tests.append(f"{self._starts(head)} && !({' || '.join(self._has(need, head) for need in needs)})")
                for some, at in zip(parts, alarms, strict=True):
                    if not any(need < some for need in map(Counter, needs)) and parts.count(some) == 1:
                        noise.add(at)
        guard = self._tried(OR.join(tests), "lacks a word that those like it had", is_steady=False)
        return guard._replace(noise=guard.noise | noise)

    def _tried(self, cel: str, said: str, scope: Scope = "command", *, is_steady: bool = True) -> Guard:
        engine = self._site.narrowed(scoped(cel or "false", scope, self._c))
        noise, keeps = (
            frozenset(at for at, (each, _, _) in enumerate(side) if engine.evaluate(each.event, each.shell).matches)
            for side in (self._false, self._true)
        )
        return Guard(cel, said, noise, keeps, scope, is_steady)

    def _starts(self, head: _Head) -> str:
        words = [f"OPERAND({self._c}, {at}) == {literal(word)}" for at, word in enumerate(head[1:], 1)]
        return " && ".join([f"{self._c}.name == {literal(head[0])}", *words])

    def _has(self, need: Sequence[str], head: _Head) -> str:
        tests = [f"{literal(word)} in {self._c}.argv" for word in need if word != ANY_WORD]
        if ANY_WORD in need:
            tests.append(f'OPERAND({self._c}, {len(head) - 1 + need.count(ANY_WORD)}) != ""')
        return " && ".join(tests)


def _has_other(command: str, pattern: str, known: str) -> str:
    if not known:
        return f"HAS({command}, {literal(pattern)})"
    return f"HAS_OTHER({command}, {literal(pattern)}, {literal(known)})"


def _is_listable(key: object) -> bool:
    return all(is_sayable(word) and "$" not in word for word in (key if isinstance(key, tuple) else [str(key)]))


def _head(command: Command, depth: int) -> _Head:
    return command.name, *(plain_operands(command) + [""] * depth)[:depth]


def _parts(command: Command, usual: Collection[str], head: _Head) -> Counter[str]:
    words = {word for word in command.argv[1:] if word in usual or (word.startswith("-") and is_sayable(word))}
    operands = min(len(plain_operands(command)), _MAX_OPERAND) - len(head) + 1
    return Counter(words.difference(head)) + Counter({ANY_WORD: operands})
