"""What the judges are shown at each stage. No state holds a session's labels or its reward."""

from itertools import chain, zip_longest
from typing import Any

from policies.masking.text import mask_secrets
from streams.agents.values import encoded
from tamis.sessions.curate.case import Case
from tamis.sessions.curate.panel import Query
from tamis.sessions.fitting import LEFT_OUT, excerpt, fit
from tamis.sessions.steps import Rollout, Step

FEEDBACK_STEPS = 12
FAILED = "The session ended without the user's request being met."


def difficulty_query(rollout: Rollout, budget: int) -> Query:
    requests = rollout.by_role["user"] or rollout.by_role["system"]
    fitted = fit(rollout, requests[:1], requests, budget)
    return Query(rollout, [{"requests": list(fitted.texts.values())}])


def outcome_query(rollout: Rollout, budget: int) -> Query:
    end = len(rollout.steps)
    focus = [*rollout.by_role["user"][:1], *rollout.last("user", end), *rollout.last("assistant", end)]
    fitted = fit(rollout, focus, chain(rollout.briefing(end), range(end - 1, -1, -1)), budget)
    state = {"conversation": fitted.between(0, end)}
    return Query(rollout, [state], None, fitted.holds(focus), [] if fitted.holds(range(end)) else [LEFT_OUT])


def feedback_query(rollout: Rollout, at: int, budget: int) -> Query:
    fitted = fit(rollout, [at], chain(range(at - 1, -1, -1)[:FEEDBACK_STEPS], rollout.briefing(at)), budget)
    return Query(rollout, [{"earlier": fitted.between(0, at), "message": fitted.step(at)}], at, fitted.holds([at]))


def fault_query(rollout: Rollout, turn: int, complaint: int | None, budget: int) -> Query:
    """With no complaint, the problem is the session's failure."""
    end = len(rollout.steps) if complaint is None else complaint
    nearest = (
        at for pair in zip_longest(range(turn - 1, -1, -1), range(turn + 1, end)) for at in pair if at is not None
    )
    context = chain(rollout.briefing(turn), rollout.last("assistant", end), nearest)
    fitted = fit(rollout, [turn] if complaint is None else [turn, complaint], context, budget)
    state = {
        "earlier": fitted.between(0, turn),
        "turn": fitted.step(turn),
        "later": fitted.between(turn + 1, end),
        "problem": FAILED if complaint is None else fitted.step(complaint),
    }
    return Query(
        rollout, [state], turn, fitted.holds([turn]), suffix=f":{'outcome' if complaint is None else complaint}"
    )


def foresight(case: Case, turn: int, budget: int) -> dict[str, Any]:
    """A turn and what the agent could see before it. Nothing that came later is in it."""
    rollout, functions = case.rollout, case.toolbox.functions
    names = dict.fromkeys([*(call.name for call in rollout.steps[turn].calls), *functions])
    tools = mask_secrets(encoded([functions[name] for name in names if name in functions]))
    fitted = fit(rollout, [turn], chain(rollout.briefing(turn), range(turn - 1, -1, -1)), budget * 2 // 3)
    return {"tools": excerpt(tools, budget // 4, []), "earlier": fitted.between(0, turn), "turn": fitted.step(turn)}


def retry_query(rollout: Rollout, turn: int, shown_at: int | None, new: Step, budget: int, suffix: str) -> Query:
    context = chain(rollout.briefing(turn), range(turn - 1, -1, -1))
    fitted = fit(rollout, [turn] if shown_at is None else [turn, shown_at], context, budget * 3 // 4)
    state = {
        "earlier": fitted.between(0, turn),
        "turn": fitted.step(turn),
        "problem": FAILED if shown_at is None else fitted.step(shown_at),
        "new_turn": excerpt(new.text, budget // 4),
    }
    return Query(rollout, [state], turn, state["new_turn"] == new.text, suffix=suffix)
