"""Probabilities to answers, by the Decisions API's formulas."""

from collections.abc import Sequence

from model_runtime.protocol import Choice, ChoiceAnswer, Decision, DecisionAnswer, Noul, NoulAnswer, ScoreAnswer


def option_keys(question: Decision) -> list[str]:
    """The names of a question's options, in the order that `answer` expects their probabilities."""
    if isinstance(question, Noul):
        return ["false", "true"]
    if isinstance(question, Choice):
        return list(question.criteria)
    return [str(level) for level in range(len(question.criteria))]


def same_wording(one: Decision, other: Decision) -> bool:
    """Whether two questions ask the same thing. The order of a choice's options does not count."""
    return (one.type, one.instructions, one.criteria) == (other.type, other.instructions, other.criteria)


def answer(question: Decision, probabilities: Sequence[float]) -> DecisionAnswer:
    if isinstance(question, Noul):
        return NoulAnswer(noul=probabilities[1])
    keys = option_keys(question)
    by_key = dict(zip(keys, probabilities, strict=True))
    n = len(keys)
    top = max(range(n), key=probabilities.__getitem__)
    if isinstance(question, Choice):
        confidence = (probabilities[top] - 1 / n) / (1 - 1 / n) if n > 1 else 1.0
        return ChoiceAnswer(choice=keys[top], probabilities=by_key, confidence=min(1.0, max(0.0, confidence)))
    spread = sum(p * abs(level - top) for level, p in enumerate(probabilities))
    uniform_spread = sum(abs(level - (n - 1) / 2) for level in range(n)) / n
    return ScoreAnswer(
        score=sum(level * p for level, p in enumerate(probabilities)),
        probabilities=by_key,
        legend=dict(zip(keys, question.criteria, strict=True)),
        confidence=max(0.0, 1 - spread / uniform_spread) if n > 1 else 1.0,
    )
