"""CEL's operators and functions on Python values. A list is a tuple, and `Any` is a type known only at run time."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import re2

from rules.engine.paths import canonical_path

SAME = "the type of the first argument"
_CACHED_CHARACTERS = 200
_CACHED_TEXTS = 1024
_PAST_ANY_BUDGET = 1 << 20


class EvaluationError(Exception):
    """An error value of CEL's. The message quotes nothing from the event."""


class Overload(NamedTuple):
    parameters: tuple[Any, ...]
    result: Any
    function: Callable[..., Any]
    cost: Callable[..., int] | None = None
    """The steps that a call takes, where that depends on its arguments."""


def pattern_set(*patterns: str, anchored: bool = False) -> Any:
    """An RE2 set, whose `Match` gives the positions of the patterns found. It is also the quickest way to test one."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem *= min(len(patterns), 16)
    patterns_ = re2.Set.MatchSet(options) if anchored else re2.Set.SearchSet(options)
    try:
        for pattern in patterns:
            patterns_.Add(utf8(pattern))
        patterns_.Compile()
    except re2.error:
        raise EvaluationError("invalid regular expression") from None
    return patterns_


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")


class Pattern(dict[str, bool]):
    """`pattern[text]` says whether it matches. It is compiled at first use, and answers for short texts are kept."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern

    @cached_property
    def _match(self) -> Callable[[bytes], Any]:
        return pattern_set(self._pattern).Match

    def __missing__(self, text: str) -> bool:
        found = self._match(utf8(text)) is not None
        if len(text) <= _CACHED_CHARACTERS:
            if len(self) >= _CACHED_TEXTS:
                self.clear()
            self[text] = found
        return found


compiled_pattern = lru_cache(maxsize=2048)(Pattern)


def equal(left: Any, right: Any) -> bool:
    """Python's equality, except that true is not 1."""
    if type(left) is tuple and type(right) is tuple:
        return len(left) == len(right) and all(map(equal, left, right))
    if type(left) is dict and type(right) is dict:
        return left.keys() == right.keys() and all(equal(value, right[key]) for key, value in left.items())
    return left == right and (type(left) is bool) == (type(right) is bool)


def _is_in(value: Any, items: Iterable[Any]) -> bool:
    return value in items if type(value) is str else any(equal(value, each) for each in items)


def _integer(value: int) -> int:
    if -0x8000_0000_0000_0000 <= value <= 0x7FFF_FFFF_FFFF_FFFF:
        return value
    raise EvaluationError("integer overflow")


def _divide(left: int, right: int) -> int:
    if not right:
        raise EvaluationError("division by zero")
    return _integer(abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1))


def _divide_floats(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _item(items: tuple[Any, ...], index: int) -> Any:
    if 0 <= index < len(items):
        return items[index]
    raise EvaluationError("index out of range")


def entry(entries: dict[Any, Any], key: Any) -> Any:
    if type(key) in (str, int) and key in entries:
        return entries[key]
    raise EvaluationError("no such key")


def _slice(items: tuple[Any, ...], start: int, end: int) -> tuple[Any, ...]:
    if 0 <= start <= end <= len(items):
        return items[start:end]
    raise EvaluationError("slice out of range")


def _range(size: int) -> tuple[int, ...]:
    if size < 0:
        raise EvaluationError("range of a negative size")
    return tuple(range(size))


def _sort(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if not any(all(type(each) is kind for each in items) for kind in (str, int, float, bool)):
        raise EvaluationError("a list to sort must hold one kind of number or text")
    return tuple(sorted(items))


def _distinct(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(each for i, each in enumerate(items) if not any(equal(each, other) for other in items[:i]))


def _flatten(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(inner for each in items for inner in (each if type(each) is tuple else (each,)))


def _number(kind: type, value: str | float) -> Any:
    try:
        if not isinstance(value, str) or (value.isascii() and "_" not in value and value == value.strip()):
            return _integer(int(value)) if kind is int else float(value)
    except (ValueError, OverflowError):
        pass
    raise EvaluationError("not a number")


def _length(*values: Any) -> int:
    return sum(len(value) for value in values if type(value) in (str, tuple)) >> 3


def _bulk(value: Any) -> int:
    """The steps to compare a value. Lists can share their parts, so a few steps can make one of any size."""
    size, waiting = 0, [value]
    while waiting and size < _PAST_ANY_BUDGET:
        if type(value := waiting.pop()) in (str, tuple, dict):
            size += len(value)
            waiting += () if type(value) is str else value.values() if type(value) is dict else value
    return size >> 3


def _ordering(compare: Callable[[Any, Any], bool]) -> list[Overload]:
    pairs = [(int, int), (str, str), (float, float), (bool, bool), (int, float), (float, int)]
    return [Overload(pair, bool, compare) for pair in pairs]


def _arithmetic(apply: Callable[[Any, Any], Any]) -> list[Overload]:
    return [Overload((int, int), int, lambda a, b: _integer(apply(a, b))), Overload((float, float), float, apply)]


_SIZE = [Overload((kind,), int, len) for kind in (tuple, str, dict)]
_MATCHES = [
    Overload((str, str), bool, lambda text, pattern: compiled_pattern(pattern)[text], lambda a, b: len(a) + len(b))
]
FUNCTIONS: dict[str, list[Overload]] = {
    "!_": [Overload((bool,), bool, operator.not_)],
    "-_": [Overload((int,), int, lambda a: _integer(-a)), Overload((float,), float, operator.neg)],
    "_==_": [Overload((Any, Any), bool, equal, lambda a, b: _bulk(a))],
    "_!=_": [Overload((Any, Any), bool, lambda a, b: not equal(a, b), lambda a, b: _bulk(a))],
    "_<_": _ordering(operator.lt),
    "_<=_": _ordering(operator.le),
    "_>_": _ordering(operator.gt),
    "_>=_": _ordering(operator.ge),
    "_+_": [*_arithmetic(operator.add), *(Overload((t, t), SAME, operator.add, _length) for t in (str, tuple))],
    "_-_": _arithmetic(operator.sub),
    "_*_": _arithmetic(operator.mul),
    "_/_": [Overload((int, int), int, _divide), Overload((float, float), float, _divide_floats)],
    "_%_": [Overload((int, int), int, lambda a, b: a - b * _divide(a, b))],
    "_[_]": [Overload((tuple, int), Any, _item), Overload((dict, Any), Any, entry)],
    "@in": [
        Overload((Any, kind), bool, _is_in, lambda a, items: len(items) * (1 if type(a) is str else 1 + _bulk(a)))
        for kind in (tuple, dict)
    ],
    "size": _SIZE,
    ".size": _SIZE,
    "matches": _MATCHES,
    ".matches": _MATCHES,
    ".contains": [Overload((str, str), bool, operator.contains, _length)],
    ".startsWith": [Overload((str, str), bool, str.startswith)],
    ".endsWith": [Overload((str, str), bool, str.endswith)],
    "int": [Overload((kind,), int, lambda a: _number(int, a), _length) for kind in (int, str, float)],
    "double": [Overload((kind,), float, lambda a: _number(float, a), _length) for kind in (int, str, float)],
    "string": [
        Overload((str,), str, str),
        Overload((int,), str, str),
        Overload((bool,), str, lambda a: str(a).lower()),
    ],
    "dyn": [Overload((Any,), Any, lambda a: a)],
    "lists.range": [Overload((int,), tuple[int, ...], _range, lambda size: max(size, 0) >> 2)],
    ".slice": [Overload((tuple, int, int), SAME, _slice, lambda items, start, end: len(items) >> 5)],
    ".reverse": [Overload((tuple,), SAME, lambda items: items[::-1], _length)],
    ".sort": [Overload((tuple,), SAME, _sort, len)],
    ".distinct": [Overload((tuple,), SAME, _distinct, lambda items: len(items) * (len(items) + _bulk(items)))],
    ".flatten": [Overload((tuple,), tuple[Any, ...], _flatten, lambda items: len(items) + _length(*items))],
    "canonical_path": [Overload((str,), str, canonical_path, _length)],
}
