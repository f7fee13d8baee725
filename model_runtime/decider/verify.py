"""The checks that a checkpoint's tokenizer is the one that it was trained with."""

from model_runtime.decider.model import Decider
from model_runtime.decider.prompt import read_tokenizer
from model_runtime.known_answers import Check

RELEASED_PREFIX = """
    248045 8678 198 1890 1386 279 5904 1528 364 1754 3296 13 18307 1528 2144 430 795 11 524 10895 13 8618 1301 403 47493
    279 4087 1970 364 279 3296 6849 36497 424 13 248046 198 248045 846 198 1349 25 198
"""
"""The ids of the prompt's fixed text, up to the state, with the released vocabulary."""


def check_tokenizer(decider: Decider) -> Check:
    own_vocabulary = decider.user_trained or decider.checkpoint.joint.opening
    return check_codes(decider) if own_vocabulary else check_prefix(decider)


def check_codes(decider: Decider) -> Check:
    """Each option's code is the token whose output row its readout began as."""
    tokenizer, decision = read_tokenizer(decider.checkpoint.path("tokenizer.json")), decider.checkpoint.decision
    ids = [tokenizer.token_to_id(code) for code in decision.codes]
    return Check("option_codes", ids == decision.token_ids, {"codes": len(ids)})


def check_prefix(decider: Decider) -> Check:
    ids = decider.prompter.context(decider.prompter.encode_states([""])[0])[:-1]
    return Check("prefix_tokens", ids == list(map(int, RELEASED_PREFIX.split())), {"tokens": len(ids)})
