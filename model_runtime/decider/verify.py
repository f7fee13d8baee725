"""The checks of `tamis verify` that look inside Decider."""

from collections.abc import Iterator, Sequence

from model_runtime.decider.drift import LOCATE_TOLERANCE, TOLERANCE, drift, locate_features, plain_twin, relative_error
from model_runtime.decider.model import Decider
from model_runtime.known_answers import Check
from model_runtime.protocol import Request

RELEASED_PREFIX = """
    248045 8678 198 1890 1386 279 5904 1528 364 1754 3296 13 18307 1528 2144 430 795 11 524 10895 13 8618 1301 403 47493
    279 4087 1970 364 279 3296 6849 36497 424 13 248046 198 248045 846 198 1349 25 198
"""
"""The ids of the prompt's fixed text, up to the state, with the released vocabulary."""


def check_prefix(decider: Decider) -> Check:
    ids = decider.prompter.context(*decider.prompter.encode_states([""]))[:-1]
    return Check("prefix_tokens", ids == list(map(int, RELEASED_PREFIX.split())), {"tokens": len(ids)})


class Reference:
    """What float32 arithmetic answers on a model's weights. It outlives the model, so that FP8 can be held to it."""

    def __init__(self, decider: Decider, requests: Sequence[Request]) -> None:
        plain = plain_twin(decider)
        self._requests = requests
        self._answers = plain.decide(requests)
        self._located = locate_features(plain, requests)

    def compare(self, decider: Decider) -> Iterator[Check]:
        requests, name = self._requests, f"drift.{decider.precision}"
        ways = {"batched": decider.decide(requests), "alone": [decider.decide([each])[0] for each in requests]}
        for way, answers in ways.items():
            moved, limit = drift(self._answers, answers), TOLERANCE[decider.precision]
            yield Check(
                f"{name}.{way}", moved.questions > 0 and moved.largest <= limit, moved._asdict() | {"limit": limit}
            )
        if self._located.size:
            error = relative_error(self._located, locate_features(decider, requests))
            limit = LOCATE_TOLERANCE[decider.precision]
            yield Check(f"{name}.locate", error <= limit, {"relative_error": error, "limit": limit})
