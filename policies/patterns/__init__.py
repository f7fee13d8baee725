"""Finders of personal data and secrets. Each takes time linear in its text, and yields spans that may overlap."""

from typing import NamedTuple


class Found(NamedTuple):
    start: int
    end: int
    type: str
    score: float = 1.0
