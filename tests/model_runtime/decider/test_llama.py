import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.drift import check_fast_path
from model_runtime.decider.load import kernel_obstacle
from model_runtime.decider.prompt import SYSTEM, Prompter
from model_runtime.decider.template import write_prompt_files
from model_runtime.protocol import ModelError
from tests.model_runtime.decider.cases import LOCATE_STATES, QUESTIONS, REQUESTS, ask, distance, load, probabilities
from tests.model_runtime.decider.faults import RotatesBackwards, Sound, stand_in
from tests.model_runtime.decider.oracle import LlamaOracle
from tests.tiny import CORPUS
from tests.tiny_llama import CHAT_TEMPLATE, CONTROLS, write_generative, write_llama_checkpoint

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_llama_checkpoint(tmp_path_factory.mktemp("llama") / "model", cached=True)


@pytest.fixture(scope="module")
def oracle(folder):
    return LlamaOracle(folder, folder / "base")


@pytest.mark.parametrize("mode", ["isolated", "separate", "cached"])
def test_probabilities_match_stock_transformers(folder, oracle, mode):
    for request, response in zip(REQUESTS, ask(load(folder, mode=mode), *REQUESTS), strict=True):
        assert distance(oracle.probabilities(request, mode), probabilities(response)) < 1e-4


def test_spans_match_stock_transformers(folder, oracle):
    decider, found = load(folder, mode="isolated"), 0
    for state in LOCATE_STATES:
        (response,) = ask(
            decider, {"state": state, "questions": {name: {"type": "locate"} for name in ("who", "city")}}
        )
        for spans, answer in zip(oracle.spans(state, ["who", "city"]), response.answers.values(), strict=True):
            assert {(span.start, span.end): span.score for span in answer.spans} == pytest.approx(spans, abs=1e-4)
            found += len(spans)
    assert found > 10


@pytest.mark.parametrize("fault", ["causal", "positions", "peers"])
def test_the_comparison_would_catch_a_wrong_layout(folder, fault):
    faulty = LlamaOracle(folder, folder / "base", fault).probabilities(REQUESTS[0])
    assert distance(faulty, probabilities(ask(load(folder, mode="isolated"), REQUESTS[0])[0])) > 1e-3


@pytest.mark.parametrize(
    ("config", "overlooked"),
    [
        ({"num_key_value_heads": 1, "tie_word_embeddings": False}, {"rope_theta": 10_000}),
        ({"num_key_value_heads": None, "head_dim": None, "rms_norm_eps": 0.01}, {"rms_norm_eps": 1e-6}),
        ({"attention_bias": True}, {"attention_bias": False}),
        ({"mlp_bias": True}, {"mlp_bias": False}),
        ({"rope_scaling": LLAMA3_ROPE}, {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
        ({"rope_parameters": LLAMA3_ROPE | {"rope_theta": 500}}, {"rope_parameters": None}),
        ({"rope_scaling": {"type": "linear", "factor": 4.0}}, {"rope_scaling": None}),
    ],
)
def test_each_variant_matches_and_a_port_that_overlooked_it_would_not(tmp_path, config, overlooked):
    folder = write_llama_checkpoint(tmp_path / "m", **config)
    found = probabilities(ask(load(folder), REQUESTS[0])[0])
    assert distance(LlamaOracle(folder, folder / "base").probabilities(REQUESTS[0]), found) < 1e-4
    assert distance(LlamaOracle(folder, folder / "base", **overlooked).probabilities(REQUESTS[0]), found) > 1e-3


def changed(folder, copy, **changes):
    config = shutil.copytree(folder, copy / "m") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return config.parent


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "dynamic"),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 2.0}}, "yarn"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "llama3: factor"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ({"num_key_value_heads": 2}, "no multiple of num_key_value_heads"),
        ({"num_hidden_layers": None}, "num_hidden_layers"),
        ({"model_type": "mistral"}, "model_type"),
        ({"vocab_size": 300}, "the embedding has no row for token"),
    ],
)
def test_what_the_runtime_lacks_is_refused_by_name(folder, tmp_path, changes, cause):
    with pytest.raises(ModelError, match=cause):
        load(changed(folder, tmp_path, **changes))


def test_what_the_kernels_lack_is_refused_by_name(folder):
    geometry = Checkpoint(folder).geometry
    assert kernel_obstacle(geometry, "bfloat16") is None
    assert "multiples of 16" in kernel_obstacle(geometry, "fp8")
    assert "head sizes" in kernel_obstacle(geometry.model_copy(update={"head_dim": 100}), "bfloat16")
    assert "64 query heads" in kernel_obstacle(geometry.model_copy(update={"num_attention_heads": 213}), "bfloat16")


def test_a_request_past_the_positions_that_the_model_knows_is_refused(folder, tmp_path):
    (refusal,) = ask(load(changed(folder, tmp_path, max_position_embeddings=200)), REQUESTS[4])
    assert (refusal.code, "maximum context length is 200" in refusal.message) == ("too_long", True)


def test_a_choice_with_more_options_than_the_tokenizer_has_codes_is_unanswered(folder):
    wide = {"type": "choice", "criteria": dict.fromkeys(map(str, range(27)))}
    (response,) = ask(load(folder), {"state": "s", "questions": {"wide": wide, "spam": QUESTIONS["spam"]}})
    assert (list(response.answers), response.unanswered) == (["spam"], ["wide"])


def test_the_start_up_check_passes_rounding_and_stops_a_fault(folder):
    check_fast_path(stand_in(load(folder), "bfloat16", Sound))
    with pytest.raises(ModelError, match="rotate"):
        check_fast_path(stand_in(load(folder), "bfloat16", RotatesBackwards))


@pytest.mark.parametrize("legacy", [False, True])
def test_a_sentencepiece_vocabulary_is_read_as_its_own_tokenizer_reads_the_whole_chat(tmp_path, legacy):
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    if legacy:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.train_from_iterator(
        CORPUS, trainers.BpeTrainer(vocab_size=150, special_tokens=CONTROLS, show_progress=False)
    )
    stored = json.loads(tokenizer.to_str())
    vocabulary = stored["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    folder = write_llama_checkpoint(tmp_path / "m", tokenizer=Tokenizer.from_str(json.dumps(stored)))

    decider, oracle, state = load(folder), LlamaOracle(folder, folder / "base"), LOCATE_STATES[1]
    context = decider.prompter.context(*decider.prompter.encode_states([state]))
    assert context == oracle.tokenizer.encode(oracle.context(state) + "<|fim_middle|>")
    offsets = decider.prompter.state_offsets(*decider.prompter.encode_states([state]))
    assert {n for start, end in offsets for n in range(max(start, 0), end)} == set(range(len(state)))


NO_SYSTEM_TURN = "{% if messages[0].role == 'system' %}{{ raise_exception('no system turn') }}{% endif %}"


@pytest.mark.parametrize(
    ("template", "opening"),
    [
        (None, f"<|begin_of_text|>{SYSTEM}\n\n"),
        (NO_SYSTEM_TURN + CHAT_TEMPLATE, f"<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n{SYSTEM}\n\n"),
        ("[INST] {{ messages[-1].content }} [/INST]", f"[INST] {SYSTEM}\n\n"),
    ],
)
def test_a_chat_with_no_system_turn_still_gives_the_instructions(tmp_path, template, opening):
    write_prompt_files(write_generative(tmp_path / "base", chat_template=template), tmp_path)
    assert json.loads((tmp_path / "joint_config.json").read_text())["opening"] == opening


def test_a_chat_template_that_writes_no_message_is_refused(tmp_path):
    with pytest.raises(ModelError, match="does not write a user's message"):
        write_prompt_files(write_generative(tmp_path / "base", chat_template="Hello"), tmp_path)


@pytest.fixture(scope="module")
def prompter(folder):
    return Prompter(Checkpoint(folder))


@given(st.lists(st.sampled_from([*CONTROLS, "<|fim_middle|>", "<|fim_suffix|>", "<|", "|>", "\n"])).map("".join))
def test_text_never_becomes_a_control_token(prompter, text):
    (state,) = prompter.encode_states([prompter.text(text)])
    assert all(len(CONTROLS) <= token < prompter.highest_id - 1 for token in state.ids)
