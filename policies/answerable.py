"""Says before a run which of a policy's questions the model cannot answer, and what follows from that."""

from collections.abc import Sequence

from model_runtime.protocol import Model
from policies.policy import Policy

_WAYS_OUT = "choose Decider with --model, here or hosted, or fit a student with tamis distill"


def blocker(policy: Policy, model: Model) -> str | None:
    """Why a run would only fill `review`: a rule needs an answer that the model cannot give."""
    needed = [name for name in _lacking(policy, model) if name not in policy.safety and policy.rules_needing(name)]
    if not needed:
        return None
    rules = list(dict.fromkeys(rule for name in needed for rule in policy.rules_needing(name)))
    return (
        f"{model.name} cannot answer {_named('question', needed)}, so every record that reaches "
        f"{_named('rule', rules)} would go to review. A student answers only the exact wording and options that it "
        f"was fitted for. Restore those, {_WAYS_OUT}. To run without the answer, give each rule that tests it "
        "`optional: true`"
    )


def notices(policy: Policy, model: Model) -> list[str]:
    """A line for each consequence that leaves the run worth making."""
    lacking = _lacking(policy, model)
    safety = [name for name in lacking if name in policy.safety]
    others = [name for name in lacking if name not in safety and not policy.rules_needing(name)]
    lines = []
    if safety:
        lines.append(
            f"{model.name} cannot answer {_named('safety question', safety)}, so a record that passes is "
            f"{policy.kind.unchecked}, never {policy.clean_action}. For a check, {_WAYS_OUT}."
        )
    if others:
        skipped = [name for name, rule in policy.rules.items() if any(test.question in others for test in rule.when)]
        effect = f", and will skip {_named('rule', skipped)}" if skipped else ""
        lines.append(
            f"{model.name} cannot answer {_named('question', others)}, so the run will store no answer{effect}. "
            f"To get one, {_WAYS_OUT}."
        )
    locate = policy.locate
    locate_questions = locate.questions if locate else {}
    unlocated = [name for name, question in locate_questions.items() if not model.can_answer(question)]
    if locate and unlocated and locate.when.question not in lacking:
        lines.append(
            f"{model.name} cannot locate {', '.join(unlocated)}, so a page where {locate.when.question} holds "
            "is left unmasked, and never kept. To mask it, choose a model that has locate, such as --model flash."
        )
    return lines


def _lacking(policy: Policy, model: Model) -> list[str]:
    return [name for name, question in policy.questions.items() if not model.can_answer(question)]


def _named(noun: str, names: Sequence[str]) -> str:
    return f"the {noun}{'s' if len(names) > 1 else ''} {', '.join(names)}"
