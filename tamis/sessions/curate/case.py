"""All that curation has found out about one session, and the treatment of each turn that follows from it."""

from collections import defaultdict
from dataclasses import dataclass, field

from policies.kinds import REVIEW
from tamis.sessions.curate.panel import StageVerdict
from tamis.sessions.curate.schemas import Toolbox
from tamis.sessions.curate.tool_errors import AGENT, failures, is_refusal
from tamis.sessions.steps import Rollout

IMITATE, CORRECT, CONTEXT = "imitate", "correct", "context"
SCHEMA, TOOL, COMPLAINT, OUTCOME = "schema", "tool", "complaint", "outcome"


@dataclass
class Mistake:
    kind: str
    shown_at: int | None
    """The result or the complaint that shows it."""
    hint: str = ""
    fate: str = "no endpoint"
    """What became of its hint, for the summary."""
    avoided: tuple[bool, bool] | None = None
    """When the turn was written again: without the hint, and with it."""

    @property
    def is_corrected(self) -> bool:
        return self.fate == "validated"


@dataclass
class Case:
    rollout: Rollout
    outcome: str = REVIEW
    too_easy: bool = False
    complaints: list[int] = field(default_factory=list)
    faults: int = 0
    """How many complaints were traced to a turn."""
    mistakes: dict[int, Mistake] = field(default_factory=dict)
    doubted: set[int] = field(default_factory=set)
    """Turns with no established mistake that not every judge cleared, or whose call was refused."""
    verdicts: list[StageVerdict] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.toolbox = Toolbox(self.rollout.fields.get("tools"))
        self.failures = list(failures(self.rollout, self.toolbox))
        hints = defaultdict(list)
        for call, blame, hint in self.failures:
            if hint:
                hints[call.turn].append(hint)
                self.mistakes[call.turn] = Mistake(
                    SCHEMA, call.result, " ".join([*dict.fromkeys(hints[call.turn])][:3])
                )
            elif blame == AGENT:
                self.mistakes.setdefault(call.turn, Mistake(TOOL, call.result))
            elif call.result is not None and is_refusal(self.rollout.steps[call.result]):
                self.doubted.add(call.turn)

    def treatment(self, at: int) -> str:
        if mistake := self.mistakes.get(at):
            return CORRECT if mistake.is_corrected else CONTEXT
        step = self.rollout.steps[at]
        says_something = step.calls or step.content.strip()
        return IMITATE if self.outcome == "success" and says_something and at not in self.doubted else CONTEXT
