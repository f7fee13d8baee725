"""The HTML report of a rollouts run."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from math import ceil
from pathlib import Path
from typing import Any

import orjson

from policies.kinds import UNDESERVED, UNFAIR
from policies.masking.text import mask
from policies.report import write_report
from policies.report.tallies import Breakdown, Lowest
from tamis.sessions.fitting import excerpt
from tamis.sessions.rollouts.evidence import Evidence
from tamis.sessions.rollouts.parts import FAILED_CALL
from tamis.sessions.steps import Rollout, Step

CAUSES = ("agent", "sandbox", "harness", "tool_service", "outside_site", "still_running", "not_a_failure")
LISTED = 50
STEPS_AROUND = 20
COLUMNS = 30


class RolloutReport:
    """Fed with every result of a run. It keeps counts, and fetches the text of the rollouts that it lists."""

    def __init__(self) -> None:
        self.flagged: dict[str, set[str]] = {UNFAIR: set(), UNDESERVED: set()}
        self._rollouts: dict[str, bool | None] = {}
        self._parts, self._tools = Breakdown(), Breakdown()
        self._counts: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()
        self._named: dict[str, dict[str, None]] = {"model": {}, "policy": {}}
        self._failures: list[tuple[str, int, str]] = []
        self._listed: dict[str, Lowest[dict[str, Any]]] = defaultdict(lambda: Lowest(LISTED))

    def add(self, line: bytes) -> None:
        verdict = orjson.loads(line)
        action = verdict["action"]
        self._counts[action] += 1
        if action == "error":
            return
        name = verdict["id"].rpartition("#")[0]
        self._rollouts[name] = verdict["facts"]["rewarded"]
        self._parts.add(verdict["part"], action)
        self._counts["gaps"] += bool(verdict["gaps"])
        for key, names in self._named.items():
            names[verdict[key]] = None
        if verdict["part"] == FAILED_CALL:
            cause = _cause(verdict["answers"].get("cause", {}))
            self._causes[cause] += 1
            self._tools.add(verdict["facts"]["tool"] or "(unknown)", cause)
            self._failures.append((verdict["time"], len(self._rollouts), cause))
        if action in self.flagged and name not in self.flagged[action]:
            self.flagged[action].add(name)
            self._listed[action].add(-(verdict["margin"] or 0), lambda: verdict)

    def write(self, path: Path, fetch: Callable[[str], Rollout], time_field: str | None) -> None:
        write_report(
            path,
            "rollouts.html",
            "tamis.sessions.rollouts",
            named=self._named,
            rewarded=Counter(self._rollouts.values()),
            counts=self._counts,
            causes={cause: self._causes[cause] for cause in [*CAUSES, *self._causes] if self._causes[cause]},
            tools=self._tools.rows(12),
            parts=self._parts.rows(12),
            timeline=_timeline(self._failures, time_field) if self._failures else None,
            flagged={action: len(names) for action, names in self.flagged.items()},
            listed={action: [_case(each, fetch) for each in self._listed[action].items()] for action in self.flagged},
        )


def _cause(answer: dict[str, Any]) -> str:
    """The likeliest of seven causes may have a probability of 0.15, so it counts only if it outweighs the rest."""
    if "choice" not in answer:
        return "unanswered"
    return answer["choice"] if answer["probabilities"][answer["choice"]] > 0.5 else "unclear"


def _timeline(failures: list[tuple[str, int, str]], time_field: str | None) -> dict[str, Any]:
    """Columns of equal width: by the time or the training step where most failures have one, else by input order."""
    dated = [(moment, cause) for time, _, cause in failures if (moment := _moment(time)) is not None]
    has_times = len(dated) * 2 > len(failures)
    is_date = has_times and all("T" in time for time, _, _ in failures if time)
    points = dated if has_times else [(order, cause) for _, order, cause in failures]
    low, high = min(points)[0], max(points)[0]
    width = max(1, ceil((high - low + 1) / COLUMNS))
    columns: list[Counter[str]] = [Counter() for _ in range(int((high - low) // width) + 1)]
    for value, cause in points:
        columns[int((value - low) // width)][cause] += 1
    starts = [low + index * width for index in range(len(columns))]
    labels = [f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}" if is_date else f"{at:,.10g}" for at in starts]
    axis = "time (UTC)" if is_date else time_field if has_times else "the rollout's place in the logs"
    return {"axis": axis, "columns": list(zip(labels, columns, strict=True)), "undated": len(failures) - len(points)}


def _moment(time: str) -> float | None:
    try:
        return datetime.fromisoformat(time).timestamp() if "T" in time else float(time)
    except ValueError:
        return None


def _case(verdict: dict[str, Any], fetch: Callable[[str], Rollout]) -> dict[str, Any]:
    name, _, position = verdict["id"].rpartition("#")
    rollout, at = fetch(name), int(position)
    steps = rollout.steps
    first = call.turn if (call := steps[at].answers) else at
    focus = [_shown(steps[index], 3_000) for index in dict.fromkeys([first, at])]
    unseen = Evidence(rollout).trace(at).unseen if verdict["action"] == UNDESERVED else []
    return (
        verdict
        | {
            "name": name,
            "focus": focus,
            "unseen": [value for value in unseen if value in focus[0]["text"]],  # Not the pieces of what was masked.
            "before": [_shown(step, 700) for step in steps[max(0, first - STEPS_AROUND) : first]],
            "after": [_shown(step, 700) for step in steps[at + 1 : at + 1 + STEPS_AROUND]],
            "earlier": first,
            "later": len(steps) - at - 1,
        }
    )


def _shown(step: Step, size: int) -> dict[str, Any]:
    # A space after each of JSON's escaped line ends lets the patterns see what starts a line.
    text = mask(step.text.replace("\\n", "\\n ")).replace("\\n ", "\\n")
    return {"number": step.number, "heading": step.heading, "text": excerpt(text, size)}
