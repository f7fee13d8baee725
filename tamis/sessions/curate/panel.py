"""Puts one stage's questions to one judge or several."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from model_runtime.protocol import Model
from policies.conditions import FactCheck
from policies.judging import Judge, RecordVerdict, Subject
from policies.kinds import REVIEW, STAGES
from policies.policy import Policy
from streams.agents.values import digest
from streams.files.lines import parse_line
from streams.messages import BadRecord, place
from tamis.evaluation.stored import check_schema, read_messages
from tamis.sessions.fitting import LEFT_OUT
from tamis.sessions.steps import Rollout


class StageVerdict(RecordVerdict):
    session_id: str
    step: int | None = Field(description="The `message_index` of the step in question. Null for a whole session.")
    judge: str = Field(description="The model that was asked.")
    request: str = Field(description="A digest of the judge, the questions and the state, for --reuse.")


class Query(NamedTuple):
    rollout: Rollout
    states: Sequence[Any]
    at: int | None = None
    read_in_full: bool = True
    gaps: Sequence[str] = ()
    suffix: str = ""
    """Tells apart the queries of one stage about one step."""


class Panel:
    """The first model is the one that screens sessions."""

    def __init__(self, policy: Policy, models: Sequence[Model]) -> None:
        self.policy, self.models = policy, models
        self.stages = {stage: stage_policy(policy, stage) for stage in STAGES}
        self._stored: dict[str, StageVerdict] = {}

    def remember(self, verdicts: Iterable[StageVerdict]) -> None:
        """Their requests are not sent again. One with a gap may hold the answers of only some windows."""
        self._stored |= {
            each.request: each for each in verdicts if not each.unanswered and set(each.gaps) <= {LEFT_OUT}
        }

    def ask(self, stage: str, queries: Sequence[Query], judges: int | None = None) -> list[list[StageVerdict]]:
        """For each query, the verdict of each judge, or of the first so many."""
        columns = [self._ask(stage, queries, model) for model in self.models[:judges]]
        return [list(row) for row in zip(*columns, strict=True)]

    def _ask(self, stage: str, queries: Sequence[Query], model: Model) -> list[StageVerdict]:
        policy, subjects = self.stages[stage], []
        for rollout, states, at, read_in_full, gaps, suffix in queries:
            extra = {
                "session_id": rollout.session_id,
                "step": None if at is None else rollout.steps[at].number,
                "judge": model.name,
                "request": digest(model.name, policy.digests, states),
            }
            identifier = f"{rollout.name}#{stage}" + ("" if at is None else f":{at}") + suffix
            facts = {"stage": stage, "read_in_full": read_in_full}
            unknown = () if extra["request"] in self._stored else states
            subjects.append(Subject(identifier, unknown, rollout.source, facts, gaps, extra))  # type: ignore[arg-type]
        return [self._completed(verdict, policy) for verdict in Judge(policy, model, StageVerdict)(subjects)]

    def _completed(self, verdict: StageVerdict, policy: Policy) -> StageVerdict:
        changes: dict[str, Any] = {"policy": self.policy.id}
        if old := self._stored.get(verdict.request):
            answers = {name: vars(answer) for name, answer in old.answers.items()}
            changes |= policy.decide(answers, verdict.facts, verdict.gaps)._asdict()
            changes |= {name: getattr(old, name) for name in ("answers", "unanswered", "asked", "model")}
        return verdict.model_copy(update=changes)


def agreed(verdicts: Sequence[StageVerdict]) -> str:
    actions = {verdict.action for verdict in verdicts}
    return actions.pop() if len(actions) == 1 else REVIEW


def stage_policy(policy: Policy, stage: str) -> Policy:
    """The same rules, with only the questions that this stage's rules test."""
    tested = {
        condition.question
        for rule in policy.rules.values()
        if all(FactCheck(each).holds({"stage": stage}) for each in rule.when if each.fact == "stage")
        for condition in rule.when
    }
    questions = {name: question for name, question in policy.questions.items() if name in tested}
    if not questions:
        raise ValueError(f"no rule of the policy tests a question in the stage {stage}")
    return policy.model_copy(
        update={"questions": questions, "safety": [name for name in policy.safety if name in tested]}
    )


def with_floor(policy: Policy, floor: float) -> Policy:
    if (rule := policy.rules.get("too_easy")) is None or rule.when[0].below is None:
        raise ValueError("--min-difficulty: the policy has no rule too_easy that starts with a condition `below`")
    when = (rule.when[0].model_copy(update={"below": floor}), *rule.when[1:])
    return policy.model_copy(update={"rules": policy.rules | {"too_easy": rule.model_copy(update={"when": when})}})


def read_verdicts(path: str) -> list[StageVerdict]:
    verdicts = []
    for line in read_messages(path):
        try:
            record = parse_line(line)
            check_schema(record.get("schema"), line.source)
            if record.get("action") != "error":
                verdicts.append(StageVerdict.model_validate(record))
        except (BadRecord, ValidationError):
            raise ValueError(f"{place(line.source)}: not a verdict of tamis curate") from None
    return verdicts
