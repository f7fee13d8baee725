"""Finds where the words and numbers of an answer came from."""

import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from tamis.sessions.steps import Rollout

MAX_TERMS = 60
_TERM = re.compile(r"\d{1,3}(?:,\d{3})++(?:\.\d++)?|\w++(?:\.\d++)?")
_ESCAPE = re.compile(r"\\[nrt]")
_LIST_NUMBER = re.compile(r"^\d++[.)] ", re.MULTILINE)
_DIGIT = re.compile(r"\d")


class Traces(NamedTuple):
    steps: list[int]
    """Earlier steps that share the answer's terms, those with its rarest values first."""
    terms: list[str]
    unseen: list[str]
    """Its numbers and identifiers that no earlier result or request holds."""


class Evidence:
    """An index of all that the agent was told. Its own words are no evidence."""

    def __init__(self, rollout: Rollout) -> None:
        self._steps = rollout.steps
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for at, step in enumerate(rollout.steps):
            if step.role != "assistant":
                terms = set(_TERM.findall(_ESCAPE.sub(" ", step.text)))
                terms.update([piece for term in terms if "," in term for piece in term.split(",")])  # As in [100,200].
                for term in set(map(_plain, terms)):
                    self._places[term].append(at)

    def trace(self, before: int) -> Traces:
        """For the answer at a position."""
        answer = _LIST_NUMBER.sub("", replace(self._steps[before], reasoning="").text)
        counts = {
            term: bisect_left(self._places.get(_plain(term), ()), before)
            for term in _TERM.findall(_ESCAPE.sub(" ", answer))
            if len(term) > 1
        }
        seen = sorted(filter(counts.get, counts), key=lambda term: (not _DIGIT.search(term), counts[term]))[:MAX_TERMS]
        steps = []
        for back in 1, 2:
            for at in (self._places[_plain(term)][counts[term] - back] for term in seen if counts[term] >= back):
                steps += [at, call.turn] if (call := self._steps[at].answers) else [at]
        unseen = [term[:40] for term, count in counts.items() if not count and _DIGIT.search(term)]
        return Traces(steps, list(dict.fromkeys(form for term in seen for form in (term, _plain(term)))), unseen[:20])


def _plain(term: str) -> str:
    """1,250.50 and 1250.5 are one value."""
    return (term.rstrip("0").rstrip(".") if "." in term else term).replace(",", "").casefold()
