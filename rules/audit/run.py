"""One audit: store, sample, judge, estimate, propose, replay, queue."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from model_runtime.protocol import Model, ModelError
from policies.policy import Policy
from rules.audit.fixes.drafts import Example
from rules.audit.measuring.estimates import Misses, Precision, estimate
from rules.audit.measuring.intake import Action, scan_again, take_in
from rules.audit.measuring.judging import Judged, judge
from rules.audit.measuring.labels import QUESTION, store_labels
from rules.audit.measuring.sampling import draw, in_sampling_order, store_sample, stratify
from rules.audit.proposing.proposer import Assessed, enqueue, propose
from rules.engine.matching import Engine
from rules.engine.rule import Rule
from rules.store.history import entries, opinions
from rules.store.tables import Audit, Proposal, SampledAction, now
from streams.agents.events import Event

if TYPE_CHECKING:
    from model_runtime.chat import Chat

ROUTINE_EXAMPLES = 20_000
UNJUDGED_EXAMPLES = 5_000
TRIAGED_GROUPS = 20


class Report(BaseModel):
    schema_version: Literal[1] = Field(default=1, serialization_alias="schema")
    record_type: Literal["audit"] = "audit"
    id: int
    model: str | None
    policy: str
    seed: int
    actions: int
    labelled: int
    judged_by_model: int
    not_judged: int
    """Outside the sample, or with no answer. Nothing is known of them."""
    to_label: int
    """The actions in the labelling page's sample that have no label yet."""
    asked: int
    """Of the model, in this run. The other answers were stored."""
    tokens: int
    errors: dict[str, int]
    strata: dict[str, dict[str, int]]
    rules: list[Precision]
    misses: Misses
    notices: list[str]


@dataclass
class Auditor:
    db: Session
    rules: Sequence[Rule]
    policy: Policy
    open_model: Callable[[], Model | str]
    """Called only if an action has no label. Text in place of a model says why there is none."""
    labels: Mapping[str, bool] = field(default_factory=dict)
    token_budget: int = 2_000_000
    seed: int = 0
    chat: "Chat | None" = None
    sample_size: int = 2000

    def run(self, audit: Audit, events: Iterable[Event]) -> tuple[Report, list[Proposal]]:
        db, notices = self.db, []
        actions = take_in(db, events, Engine(self.rules), self.labels)
        if not actions:
            raise ValueError("there is no action to audit: no command, file access or tool call was read")
        if strays := store_labels(db, self.labels):
            notices.append(f"{strays:,} labels name no event: a label's id is an event_id, as `tamis events` prints it")
        known, strata = opinions(db), stratify(actions)
        labelled = {
            action.id: label
            for action in actions
            if action.id in known and (label := known[action.id].label) is not None
        }
        model, judged = None, Judged({}, Counter())
        if len(labelled) < len(actions):
            if isinstance(opened := self.open_model(), str):
                notices.append(f"Only labels were used: {opened}")
            else:
                model = opened
                judged = judge(
                    db, in_sampling_order(strata, labelled, self.seed), model, self.policy, self.token_budget
                )
        verdicts = {number: probability >= 0.5 for number, probability in judged.probabilities.items()} | labelled
        results = propose(db, self.rules, self._examples(actions, labelled, judged.probabilities))
        results = self._triaged(results, judged.errors) if self.chat else results
        audit.policy = self.policy.model_dump(mode="json")
        db.add(audit)
        db.flush()
        sample = draw(strata, self.sample_size, self.seed)
        store_sample(db, audit.id, sample)
        precision, misses = estimate(strata, verdicts, labelled, sample)
        report = Report(
            id=audit.id,
            model=model.name if model else None,
            policy=self.policy.id,
            seed=self.seed,
            actions=len(actions),
            labelled=len(labelled),
            judged_by_model=len(judged.probabilities),
            not_judged=len(actions) - len(verdicts),
            to_label=sum(action.id not in labelled for action in sample),
            asked=judged.asked,
            tokens=judged.tokens,
            errors=judged.errors,
            strata={
                name: {"actions": len(members), "judged": sum(one.id in verdicts for one in members)}
                for name, members in strata.items()
            },
            rules=precision,
            misses=misses,
            notices=notices,
        )
        audit.report, audit.finished_at = report.model_dump(mode="json", by_alias=True), now()
        return report, enqueue(db, audit.id, results)

    def propose_from_store(self, audit: Audit, report_step: Callable[[str], None]) -> list[Proposal]:
        """Queue fixes from the labels and the model's answers that are stored. No log is read, and no model asked."""
        known = opinions(self.db)
        labelled = {number: opinion.label for number, opinion in known.items() if opinion.label is not None}
        answers = {number: opinion.probability for number, opinion in known.items() if opinion.probability is not None}
        report_step(f"Running today's rules on {len(known):,} judged actions")
        actions = scan_again(self.db, {*known, *self.db.scalars(select(SampledAction.event))}, Engine(self.rules))
        examples = self._examples(actions, labelled, answers)
        report_step("Drafting fixes, and replaying each on all the stored events")
        return enqueue(self.db, audit.id, propose(self.db, self.rules, examples))

    def _examples(
        self, actions: list[Action], labelled: dict[int, bool], probabilities: dict[int, float]
    ) -> list[Example]:
        """Every judged alert and every miss, with a sample of the rest to show what is common."""
        meaning = {"review": True, "routine": False}
        risky = {
            number: meaning.get(self.policy.decide({QUESTION: {"type": "noul", "noul": probability}}, {}).action)
            for number, probability in probabilities.items()
        } | labelled
        chosen = [action for action in actions if risky.get(action.id) or (action.rules and action.id in risky)]
        for side, limit in ((False, ROUTINE_EXAMPLES), (None, UNJUDGED_EXAMPLES)):
            rest = [action for action in actions if not action.rules and risky.get(action.id) is side]
            chosen += Random(self.seed).sample(rest, min(limit, len(rest)))
        fired = {action.id: action.rules for action in chosen}
        return [
            Example.of(entry, fired[entry.id], risky.get(entry.id), entry.id in labelled)
            for entry in entries(self.db, list(fired))
        ]

    def _triaged(self, results: list[Assessed], errors: Counter[str]) -> list[Assessed]:
        from rules.audit.proposing.triage import triage  # Its SDK is slow to import.

        assert self.chat
        unfixed = [at for at, result in enumerate(results) if not (result.assessment and result.assessment.passed)]
        try:
            for at in sorted(unfixed, key=lambda at: -len(results[at].draft.evidence))[:TRIAGED_GROUPS]:
                results[at] = triage(self.db, self.rules, self.chat, results[at])
        except ModelError as error:
            errors[str(error)] += 1
        return results
