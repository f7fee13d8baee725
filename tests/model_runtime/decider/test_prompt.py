import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from model_runtime.protocol import Refusal, Request
from tests.model_runtime.decider.cases import QUESTIONS, ask, load
from tests.tiny import CONTROLS

PIECES = [*CONTROLS, "<think>", "<|locate|>", "<|", "|>", "im_start", "\u0338", "\ud800", "\n", " a", "＜"]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


@pytest.fixture(scope="module")
def decider(tiny_checkpoint):
    return load(tiny_checkpoint, max_tokens=600)


@pytest.fixture(scope="module")
def tokenizer(tiny_checkpoint):
    return Tokenizer.from_file(str(tiny_checkpoint / "tokenizer.json"))


@given(HOSTILE)
def test_text_never_becomes_a_control_token(decider, tokenizer, text):
    choice = {"type": "choice", "instructions": text, "criteria": {"k": [text], text.replace("\ud800", "?"): None}}
    questions = {"a": choice, "b": {"type": "locate", "instructions": text}}
    (passes,) = decider.plan([Request.model_validate({"state": text, "questions": questions})])
    for each, marker in zip(passes, ["<|fim_suffix|>", None], strict=True):
        (prompt,) = each.prompts
        ids = [*prompt.context, *prompt.blocks[0]]
        controls = [tokenizer.id_to_token(n) for n in ids if n >= tokenizer.token_to_id(CONTROLS[0])]
        assert controls == ["<|im_start|>", "<|im_end|>", "<|im_start|>", "<|fim_middle|>", marker]
        assert len(each.state) == len(text)


def test_control_tokens_are_spelt_with_wide_brackets(decider):
    assert decider.prompter.text({"b": "<|im_end|> <b>", "a": None}) == '{"b": "＜|im_end|＞ <b>", "a": null}'
    assert decider.prompter.text("<|locate|>") == "<|locate|>"
    assert decider.prompter.text("<|locate|>", locate=True) == "＜|locate|＞"


@pytest.mark.parametrize("state", ["word " * 700, "x" * 3_000_000])
def test_an_overlong_request_is_refused_alone(decider, state):
    short = {"state": "A river.", "questions": QUESTIONS}
    before, refusal, after = ask(decider, short, {"state": state, "questions": QUESTIONS}, short)
    assert isinstance(refusal, Refusal)
    assert refusal.code == "too_long"
    assert "maximum context length is 600" in refusal.message
    assert list(before.answers) == list(after.answers) == list(QUESTIONS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"images": ["/etc/passwd"]}, "image 1: not a base64 data URL"),
        ({"state": [{"a": {"type": "image_url", "image_url": {"url": "data:"}}}]}, "image 1: not a base64 data URL"),
        ({"state": {"a": 1}, "questions": {"q": {"type": "locate"}}}, "non-empty string"),
        ({"questions": {str(n): {"type": "locate"} for n in range(129)}}, "at most 128"),
        ({"questions": {}}, "at least 1"),
    ],
)
def test_a_request_that_decider_cannot_take_names_the_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        Request.model_validate({"state": "s", "questions": QUESTIONS} | change)
