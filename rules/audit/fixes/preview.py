"""The short lists of example actions that a proposal opens with."""

import re
from collections.abc import Iterable

from rules.audit.fixes.danger_gate import Tried
from rules.audit.fixes.fix import Change
from rules.audit.fixes.forms import by_form
from rules.audit.fixes.gates import Probe, true_alerts
from rules.audit.fixes.replay import Preview, Trace, action_of
from rules.engine.matching import shell_of

SHOWN = 5
_LONGEST = 200
_FIRST_CD = re.compile(r"^cd \S+ && ")
_NEAREST = (
    *("a look-alike host", "the project's own files", "stored data", "a dangerous option"),
    *("an unknown package", "something that guards the machine"),
    *("a secret", "something in production", "a path that leaves its folder", "a second command"),
)
"""The dangers that best show where a fix ends."""


def preview(change: Change, trace: Trace, tried: Tried) -> Preview:
    """Every action listed has been tried on the old and the new rule."""
    probe = Probe(change.before, change.after)
    true = true_alerts(change, trace)
    kept = varied((action_of(event) for event in true[:500] if probe.keeps(event, shell_of(event))), 2)
    first = {trial.reason: action_of(trial.event) for trial in reversed(tried.kept)}
    near = [first[reason] for reason in _NEAREST if reason in first]
    dangerous = list(dict.fromkeys(action_of(trial.event) for trial in tried.lost))[:2]
    excused = varied(action_of(entry.event) for entry in [*trace.lost_true, *trace.excused])
    return Preview(
        will_stop_alerting=_short([*dangerous, *excused]),
        still_alerts=_short([*kept, *near]),
        will_start_alerting=_short(varied(trace.gained_actions)),
    )


def varied(actions: Iterable[str], limit: int = SHOWN) -> list[str]:
    """The shortest of each form, before a second of any form. A `cd` at the start makes no new form."""
    distinct = sorted(dict.fromkeys(actions), key=len)
    forms = by_form({at: _FIRST_CD.sub("", action) for at, action in enumerate(distinct)})
    ranked = sorted((turn, at) for form in forms for turn, at in enumerate(sorted(form)))
    return [distinct[at] for _, at in ranked[:limit]]


def shortened(action: str) -> str:
    return action if len(action) <= _LONGEST else f"{action[: _LONGEST - 1]}…"


def _short(actions: list[str]) -> list[str]:
    return list(dict.fromkeys(map(shortened, actions)))[:SHOWN]
