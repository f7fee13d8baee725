"""A group of the sample as a reviewer sees it: each distinct action in full, with what differs marked."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from sqlalchemy.orm import Session

from rules.audit.measuring.grouping import Wording
from rules.review.labelling import Sampled, labellers
from rules.review.steps import Step
from rules.store.history import entries, in_context

_STEP_CHARACTERS = 300
_PIECES = re.compile(r"[\w.-]+|.", re.DOTALL)


class Choice(NamedTuple):
    """What one key press labels."""

    events: list[int]
    replace: bool
    """The reviewer sees that they are labelled as needing review, and may change that."""

    @classmethod
    def of(cls, actions: Sequence[Sampled]) -> "Choice | None":
        """Those with no label, or else all. Labels that were set apart cannot be made equal with one key."""
        if waiting := [action.event for action in actions if action.opinion.label is None]:
            return cls(waiting, replace=False)
        if len(labels := {action.opinion.label for action in actions}) == 1:
            return cls([action.event for action in actions], replace=labels == {True})
        return None


class Repeat(NamedTuple):
    step: Step
    label: bool | None


class Row(NamedTuple):
    """An action, and each time that it was sampled."""

    wording: Wording
    pieces: list[tuple[str, bool]]
    """Its whole text in order, with whether each piece differs from the other rows."""
    repeats: list[Repeat]
    context: list[Step]
    """Of the first repeat that has no label."""
    shown: int
    labellers: list[str]
    probability: float | None
    choice: Choice | None

    @property
    def task(self) -> str:
        prompts = [step.text for step in self.context if step.is_prompt and step.id < self.shown]
        return prompts[-1] if prompts else ""


def rows_of(db: Session, group: Sequence[Sampled]) -> list[Row]:
    """The rarest first."""
    ids = [action.event for action in group]
    stored, names = {entry.id: entry for entry in entries(db, ids)}, labellers(db, ids)
    by_wording = defaultdict(list)
    for action in group:
        by_wording[Wording.of(stored[action.event].event)].append(action)
    wordings = sorted(by_wording, key=lambda wording: (len(by_wording[wording]), wording))
    rows = []
    for wording, pieces in zip(wordings, differences([wording.text for wording in wordings]), strict=True):
        actions = by_wording[wording]
        shown = min(actions, key=lambda action: action.opinion.label is not None).event
        answers = [action.opinion.probability for action in actions if action.opinion.probability is not None]
        row = Row(
            wording=wording,
            pieces=pieces,
            repeats=[Repeat(Step.of(stored[action.event]), action.opinion.label) for action in actions],
            context=[Step.of(entry, _STEP_CHARACTERS) for entry in in_context(db, stored[shown])],
            shown=shown,
            labellers=sorted({names[action.event] for action in actions if action.event in names}),
            probability=max(answers, default=None),
            choice=Choice.of(actions),
        )
        rows.append(row)
    return rows


def differences(texts: Sequence[str]) -> list[list[tuple[str, bool]]]:
    """Each text in pieces, with whether a piece is missing at its place from any of the other texts."""
    if len(texts) == 1:
        return [[(texts[0], False)]]
    split = [_PIECES.findall(text) for text in texts]
    marked = []
    for pieces in split:
        shared = set(range(len(pieces)))
        for other in split:
            blocks = SequenceMatcher(None, pieces, other).get_matching_blocks()
            shared &= {at for start, _, size in blocks for at in range(start, start + size)}
        runs = groupby(range(len(pieces)), key=shared.__contains__)
        marked.append([("".join(pieces[at] for at in run), not is_shared) for is_shared, run in runs])
    return marked
