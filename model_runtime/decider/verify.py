"""The check that a checkpoint's tokenizer spells the prompt as the released one does."""

from model_runtime.decider.model import Decider
from model_runtime.known_answers import Check

RELEASED_PREFIX = """
    248045 8678 198 1890 1386 279 5904 1528 364 1754 3296 13 18307 1528 2144 430 795 11 524 10895 13 8618 1301 403 47493
    279 4087 1970 364 279 3296 6849 36497 424 13 248046 198 248045 846 198 1349 25 198
"""
"""The ids of the prompt's fixed text, up to the state, with the released vocabulary."""


def check_prefix(decider: Decider) -> Check:
    ids = decider.prompter.context(decider.prompter.encode_states([""])[0])[:-1]
    return Check("prefix_tokens", ids == list(map(int, RELEASED_PREFIX.split())), {"tokens": len(ids)})
