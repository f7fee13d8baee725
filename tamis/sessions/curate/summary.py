"""The figures of a curation run. Each interval counts sessions, since the calls of one are not independent."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import hypot

import numpy as np

from policies.intervals import Estimate, group_codes, proportion
from streams.agents.opt_outs import OPTED_OUT
from tamis.sessions.curate.case import CONTEXT, CORRECT, IMITATE, Case
from tamis.sessions.curate.privacy import NOT_WHOLE, PATTERN
from tamis.sessions.curate.tool_errors import AGENT, INFRASTRUCTURE

BY_MODEL, UNCHECKED = "model", "unchecked"
_EXCLUSIONS = {
    OPTED_OUT: "opted out",
    NOT_WHOLE: "hold attachments or cut text",
    PATTERN: "hold personal data, by pattern",
    BY_MODEL: "hold personal data, by the model",
    UNCHECKED: "could not be checked by the model",
}


class Rate:
    def __init__(self) -> None:
        self.hits: Counter[str] = Counter()
        self.trials: Counter[str] = Counter()

    def add(self, session_id: str, hits: int, trials: int = 1) -> None:
        if trials:
            self.hits[session_id] += hits
            self.trials[session_id] += trials

    def add_calls(self, case: Case) -> None:
        calls = sum(len(step.calls) for step in case.rollout.steps)
        self.add(case.rollout.session_id, sum(failure.blame == AGENT for failure in case.failures), calls)

    def estimate(self) -> Estimate | None:
        flags = [np.arange(trials) < self.hits[name] for name, trials in self.trials.items()]
        groups = np.repeat(group_codes(list(self.trials)), list(self.trials.values()))
        return proportion(np.concatenate(flags), groups) if flags else None

    def __str__(self) -> str:
        return f"{self.estimate() or 'none'}, {self.hits.total():,} of {self.trials.total():,}"


def difference(new: Estimate, old: Estimate) -> tuple[float, float, float]:
    """With its interval, built from the two rates' own (Newcombe)."""
    value = new.value - old.value
    below, above = hypot(new.value - new.low, old.high - old.value), hypot(new.high - new.value, old.value - old.low)
    return value, value - below, value + above


class Summary:
    def __init__(self) -> None:
        self.errors, self.compared = Rate(), Rate()
        self._plain, self._hinted = Rate(), Rate()
        self._counts: Counter[str] = Counter()
        self._kinds: Counter[str] = Counter()
        self._fates: Counter[str] = Counter()

    def add(self, case: Case) -> bool:
        """Whether the session is selected."""
        rollout, counts = case.rollout, self._counts
        self.errors.add_calls(case)
        counts[INFRASTRUCTURE] += sum(failure.blame == INFRASTRUCTURE for failure in case.failures)
        if case.too_easy or not rollout.by_role["assistant"]:
            counts["easy" if rollout.by_role["assistant"] else "idle"] += 1
            return False
        counts.update(["selected", case.outcome, *map(case.treatment, rollout.by_role["assistant"])])
        counts.update(complaints=len(case.complaints), traced=case.faults)
        for mistake in case.mistakes.values():
            self._kinds[mistake.kind] += 1
            self._fates[mistake.fate] += 1
            for rate, avoided in zip((self._plain, self._hinted), mistake.avoided or (), strict=False):
                rate.add(rollout.session_id, avoided)
        return True

    def lines(self, funnel: Counter[str], compared: Counter[str], regenerated: bool) -> Iterator[str]:
        counts = self._counts
        yield f"{funnel.total():>9,}  sessions read"
        for reason, text in _EXCLUSIONS.items():
            found = Counter({name.partition(":")[2]: size for name, size in funnel.items() if name.startswith(reason)})
            if found or reason not in (NOT_WHOLE, UNCHECKED):
                yield f"{-found.total():>9,}  {text}" + (f" ({_listing(found)})" if any(found) else "")
        if counts["idle"]:
            yield f"{-counts['idle']:>9,}  have no turn of the agent"
        yield f"{-counts['easy']:>9,}  are below the difficulty floor"
        unknown = counts["selected"] - counts["success"] - counts["failure"]
        outcomes = {"succeeded": counts["success"], "failed": counts["failure"], "unknown": unknown}
        yield f"{counts['selected']:>9,}  selected ({_listing(outcomes)})"
        yield f"Turns: {_listing({name: counts[name] for name in (IMITATE, CORRECT, CONTEXT)})}"
        yield f"Turns with an error: {_listing(self._kinds)}"
        yield f"Complaints: {counts['complaints']:,}, of which {counts['traced']:,} were traced to a turn"
        yield f"Hints: {_listing(self._fates)}"
        if regenerated:
            yield f"Errors avoided without the hint: {self._plain}"
            yield f"Errors avoided with the hint: {self._hinted}"
            if unjudged := self._fates["validated"] - self._plain.trials.total():
                yield f"Turns that could not be written again or judged, left out: {unjudged:,}"
        yield f"Tool-error rate: {self.errors} calls. Infrastructure faults, not counted: {counts[INFRASTRUCTURE]:,}"
        if compared:
            kept = f"{compared['']:,} of {compared.total():,} sessions"
            yield f"In the compared logs: {self.compared} calls, after exclusions left {kept}"
            if (new := self.errors.estimate()) and (old := self.compared.estimate()):
                value, low, high = (100 * each for each in difference(new, old))
                verdict = "which chance could explain" if low <= 0 <= high else "which is more than chance"
                yield f"Difference: {value:+.1f} points ({low:+.1f} to {high:+.1f}), {verdict}"
        yield "Intervals are 95%, by session."


def _listing(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "none"
