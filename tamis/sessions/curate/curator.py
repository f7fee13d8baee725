"""The stages of curation, each over a batch of sessions."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from model_runtime.chat import Chat
from tamis.sessions.curate import states
from tamis.sessions.curate.case import COMPLAINT, OUTCOME, SCHEMA, Case, Mistake
from tamis.sessions.curate.hints import MAX_HINT_CHARS, avoids_by_rule, regenerate, write_hint
from tamis.sessions.curate.panel import Panel, Query, StageVerdict, agreed
from tamis.sessions.curate.privacy import first_match, privacy_query
from tamis.sessions.steps import Rollout, Step

MAX_CANDIDATES = 256
CHAT_THREADS = 4


class Curator:
    """Safe to call from several threads."""

    def __init__(self, panel: Panel, chat: Chat | None = None, allowed_patterns: Sequence[str] = ()) -> None:
        self._panel, self._chat, self._allowed = panel, chat, allowed_patterns
        self._budget = panel.policy.reading.window_bytes

    def screen(self, rollouts: Sequence[Rollout]) -> list[tuple[str, StageVerdict]]:
        """Only the first model sees a session until it has been found free of personal data."""
        policy = self._panel.stages["privacy"]
        verdicts = self._panel.ask("privacy", [privacy_query(rollout, policy) for rollout in rollouts], judges=1)
        return [(rollout.name, verdict) for rollout, (verdict,) in zip(rollouts, verdicts, strict=True)]

    def label(self, rollouts: Sequence[Rollout]) -> list[Case]:
        cases = list(map(Case, rollouts))
        asked = [(case, states.difficulty_query(case.rollout, self._budget)) for case in cases]
        for case, _, verdicts in self._ask("difficulty", asked):
            case.too_easy = agreed(verdicts) == "too_easy"
        selected = [case for case in cases if not case.too_easy and case.rollout.by_role["assistant"]]
        asked = [(case, states.outcome_query(case.rollout, self._budget)) for case in selected]
        for case, _, verdicts in self._ask("outcome", asked):
            case.outcome = agreed(verdicts)
        self._find_complaints(selected)
        for case in selected:
            for complaint in case.complaints:
                self._find_fault(case, complaint)
            if case.outcome == "failure":
                self._find_fault(case, None)
        self._attach_hints(selected)
        if self._chat:
            self._try_hints(selected, self._chat)
        return cases

    def _ask(self, stage: str, asked: Sequence[tuple[Case, Query]]) -> list[tuple[Case, int, list[StageVerdict]]]:
        rows = list(zip(asked, self._panel.ask(stage, [query for _, query in asked]), strict=True))
        for (case, _), verdicts in rows:
            case.verdicts += verdicts
        return [(case, query.at or 0, verdicts) for (case, query), verdicts in rows]

    def _find_complaints(self, cases: Sequence[Case]) -> None:
        asked = [
            (case, states.feedback_query(case.rollout, at, self._budget))
            for case in cases
            for at in case.rollout.by_role["user"]
            if at > case.rollout.by_role["assistant"][0]
        ]
        for case, at, verdicts in self._ask("feedback", asked):
            if (action := agreed(verdicts)) == "complaint":
                case.complaints.append(at)
            elif action != "no_complaint":
                reply = case.rollout.last("assistant", at)[0]
                case.doubted.update(range(max(case.rollout.last("user", reply), default=0), at))

    def _find_fault(self, case: Case, complaint: int | None) -> None:
        """Each judge votes for one turn, and a majority convicts. Without one, no earlier turn can be trusted."""
        earlier = [at for at in case.rollout.by_role["assistant"] if complaint is None or at < complaint]
        asked = [
            (case, states.fault_query(case.rollout, at, complaint, self._budget)) for at in earlier[-MAX_CANDIDATES:]
        ]
        scored = {at: verdicts for _, at, verdicts in self._ask("fault", asked)}
        judges, votes = len(self._panel.models), Counter[int]()
        for judge in range(judges):
            margins = {at: each[judge].margin or 0 for at, each in scored.items() if each[judge].action == "at_fault"}
            if margins:
                votes[max(margins, key=margins.__getitem__)] += 1
        turn = next((at for at, count in votes.items() if count * 2 > judges), None)
        case.doubted.update(at for at in earlier if turn is None or agreed(scored.get(at, [])) != "not_at_fault")
        if turn is not None:
            case.mistakes.setdefault(turn, Mistake(OUTCOME if complaint is None else COMPLAINT, complaint))
            if complaint is not None:
                case.faults += 1

    def _attach_hints(self, cases: Sequence[Case]) -> None:
        def prepare(job: tuple[Case, int]) -> tuple[Case, Query] | None:
            case, at = job
            mistake, seen = case.mistakes[at], states.foresight(case, at, self._budget)
            if self._chat and mistake.kind != SCHEMA:
                mistake.hint, mistake.fate = write_hint(self._chat, seen, mistake.kind), "none written"
                if len(mistake.hint) > MAX_HINT_CHARS or first_match([mistake.hint], self._allowed):
                    mistake.hint = ""
            return (case, Query(case.rollout, [seen | {"hint": mistake.hint}], at)) if mistake.hint else None

        jobs = [
            (case, at) for case in cases for at, mistake in sorted(case.mistakes.items()) if self._chat or mistake.hint
        ]
        with ThreadPoolExecutor(CHAT_THREADS) as threads:
            asked = list(filter(None, threads.map(prepare, jobs)))
        for case, at, verdicts in self._ask("hint", asked):
            case.mistakes[at].fate = "validated" if agreed(verdicts) == "keep_hint" else "dropped"

    def _try_hints(self, cases: Sequence[Case], chat: Chat) -> None:
        def attempt(job: tuple[Case, int]) -> list[Step | None]:
            case, at = job
            return [regenerate(chat, case, at, hint) for hint in ("", case.mistakes[at].hint)]

        jobs = [(case, at) for case in cases for at, mistake in sorted(case.mistakes.items()) if mistake.is_corrected]
        with ThreadPoolExecutor(CHAT_THREADS) as threads:
            attempts = list(threads.map(attempt, jobs))
        for (case, at), (plain, hinted) in zip(jobs, attempts, strict=True):
            if plain and hinted:
                before, after = self._avoids(case, at, plain, ":plain"), self._avoids(case, at, hinted, ":hinted")
                case.mistakes[at].avoided = None if before is None or after is None else (before, after)

    def _avoids(self, case: Case, at: int, new: Step, suffix: str) -> bool | None:
        if (avoided := avoids_by_rule(case, at, new)) is not None:
            return avoided
        mistake = case.mistakes[at]
        query = states.retry_query(case.rollout, at, mistake.shown_at, new, self._budget, suffix)
        if mistake.kind == SCHEMA:  # The tool may have let the call pass.
            query.states[0]["problem"] = mistake.hint
        [(_, _, verdicts)] = self._ask("retry", [(case, query)])
        return {"avoided": True, "repeated": False}.get(agreed(verdicts))
