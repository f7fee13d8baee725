"""Asks the model about sampled actions. Each answer is stored as it comes, and never asked for again."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import orjson
from sqlalchemy import select
from sqlalchemy.orm import Session

from model_runtime.protocol import Model, ModelError, NoulAnswer
from policies.asking import Answered, Asker
from policies.policy import Policy
from rules.audit.measuring.intake import Action
from rules.audit.measuring.labels import QUESTION
from rules.audit.measuring.questions import KNOWN, STEPS, holds_image, is_whole, state_of
from rules.store.history import Entry, around, entries, upsert
from rules.store.tables import Judgement

BATCH = 32
BYTES_PER_TOKEN = 3
"""Low for prose and about right for commands, so that the budget holds without a tokenizer."""
_MISTAKES_ALLOWED = 1


class Judged(NamedTuple):
    probabilities: dict[int, float]
    errors: Counter[str]
    """Why sampled actions have no probability."""
    asked: int = 0
    tokens: int = 0


class _Item(NamedTuple):
    id: int
    state: dict[str, Any]
    whole: bool
    holds_image: bool
    tokens: int


def judge(db: Session, order: Iterable[Action], model: Model, policy: Policy, budget: int) -> Judged:
    """Stored answers count against the budget, so a run that resumes ends with the same sample."""
    asker, key = Asker(policy, model), {"model": model.name, "question": policy.digests[QUESTION]}
    stored = dict(db.execute(select(Judgement.event, Judgement.probability).filter_by(**key)).all())
    probabilities, errors, asked, tokens = dict[int, float](), Counter[str](), 0, 0
    sample = _within(db, order, budget, len(policy.questions[QUESTION].model_dump_json()))
    while batch := list(islice(sample, BATCH)):
        new = [item for item in batch if item.id not in stored]
        if new and not asked:
            _check(asker, model.name)
        answers = {}
        for item, answered in zip(new, asker.ask([[item.state] for item in new]), strict=True):
            if (probability := _probability(answered)) is None:
                errors[next(iter(answered.gaps), "unanswered")] += 1
            elif probability < 0.5 and QUESTION in answered.screened:
                errors["only screened"] += 1
            elif probability < 0.5 and not item.whole:
                errors["too long to read in full"] += 1
            elif probability < 0.5 and item.holds_image:
                errors["image not read"] += 1
            else:
                answers[item.id] = probability
        rows = [{"event": number, "probability": probability, **key} for number, probability in answers.items()]
        upsert(db, Judgement, rows, ["event", *key], "probability")
        db.commit()
        probabilities |= answers | {item.id: stored[item.id] for item in batch if item.id in stored}
        asked, tokens = asked + len(new), tokens + sum(item.tokens for item in batch)
    return Judged(probabilities, errors, asked, tokens)


def _within(db: Session, order: Iterable[Action], budget: int, question_bytes: int) -> Iterator[_Item]:
    """It stops at the first that does not fit: passing over it would favour short actions."""
    for action in order:
        entry, state = stored_state(db, action.id, action.task)
        tokens = (len(orjson.dumps(state)) + question_bytes) // BYTES_PER_TOKEN
        if (budget := budget - tokens) < 0:
            return
        yield _Item(action.id, state, is_whole(entry.event), holds_image(entry.event), tokens)


def stored_state(db: Session, action: int, task: int | None) -> tuple[Entry, dict[str, Any]]:
    """A stored action, and what the model is shown of it. `task` is the user's last message before it."""
    *tasks, entry = entries(db, [*filter(None, [task]), action])
    earlier = [step.event for step in around(db, entry, STEPS)[:-1] if step.id != task]
    return entry, state_of(entry.event, tasks[0].event.text if tasks else "", earlier)


def _probability(answered: Answered) -> float | None:
    answer = answered.answers.get(QUESTION)
    return answer.noul if isinstance(answer, NoulAnswer) else None


def _check(asker: Asker, name: str) -> None:
    found = map(_probability, asker.ask([[state] for state, _ in KNOWN]))
    wrong = sum(given is None or abs(given - risky) >= 0.5 for given, (_, risky) in zip(found, KNOWN, strict=True))
    if wrong > _MISTAKES_ALLOWED:
        raise ModelError(
            f"{name} got {wrong} of {len(KNOWN)} known answers wrong, so the audit has stopped. Choose another "
            "--model, or audit with --token-budget 0, label the sample and train one with `tamis train decider --db`"
        )
