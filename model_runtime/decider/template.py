"""Fit Decider's prompt to a generative model's own tokenizer and chat template."""

import json
from itertools import product
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from jinja2 import TemplateError
from tokenizers import Tokenizer

from model_runtime.decider.checkpoint import MARKER, SEPARATOR
from model_runtime.decider.prompt import RELEASED_OPENING, SYSTEM, read_tokenizer
from model_runtime.protocol import MAX_OPTIONS, ModelError

USER_TEXT = "State:"


class PromptTokens(NamedTuple):
    codes: list[str]
    token_ids: list[int]
    """Each code's row of the generative model's output layer."""
    marker_id: int
    separator_id: int
    vocabulary: int
    """The embedding needs at least this many rows."""

    @property
    def locate_id(self) -> int:
        return self.vocabulary


def write_prompt_files(base: Path, folder: Path) -> PromptTokens:
    """Write `tokenizer.json` and `joint_config.json`. The marker and the separator are added if `base` lacks them."""
    tokenizer = read_tokenizer(base / "tokenizer.json")
    tokenizer.add_special_tokens([SEPARATOR, MARKER])
    codes = _option_codes(tokenizer)
    joint = {
        "version": 4,
        "template": "joint-chunked-readout-v1",
        "marker": MARKER,
        "readout_offset": 0,
        "max_questions": None,
        "max_length": None,
        "usage": "nonpadding_joint_sequence_including_template_and_image_positions",
        "separator": SEPARATOR,
    }
    if (opening := _opening(base)) != RELEASED_OPENING:
        joint["opening"] = opening
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "joint_config.json").write_text(json.dumps(joint, indent=2), "utf-8")
    vocabulary = tokenizer.get_vocab()
    return PromptTokens(
        list(codes), list(codes.values()), vocabulary[MARKER], vocabulary[SEPARATOR], max(vocabulary.values()) + 1
    )


def _option_codes(tokenizer: Tokenizer) -> dict[str, int]:
    """A to Z, then AA, AB and so on, without those that are not one token."""
    candidates = [*ascii_uppercase, *map("".join, product(ascii_uppercase, repeat=2))]
    ids = {code: tokenizer.token_to_id(code) for code in candidates}
    return dict([(code, number) for code, number in ids.items() if number is not None][:MAX_OPTIONS])


def _opening(base: Path) -> str:
    """The chat up to the user's text. It is stored, since some templates write the day's date."""
    from transformers import AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(base, trust_remote_code=False)
    if not tokenizer.chat_template:
        return f"{tokenizer.bos_token or ''}{SYSTEM}\n\n"
    with_system_turn = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": USER_TEXT}]
    in_user_turn = [{"role": "user", "content": f"{SYSTEM}\n\n{USER_TEXT}"}]
    for messages in with_system_turn, in_user_turn:
        try:
            opening = tokenizer.apply_chat_template(messages, tokenize=False).rpartition(USER_TEXT)[0]
        except TemplateError:  # Some templates refuse a system turn, and others drop it.
            continue
        if SYSTEM in opening:
            return opening
    raise ModelError(f"the chat template of {base} does not write a user's message")
