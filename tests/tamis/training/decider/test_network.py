import math

import numpy as np
import pytest
import torch

from model_runtime.decider.batching import Prompt
from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.layout import dense, pack
from model_runtime.decider.load import load_decider
from model_runtime.decider.vision import Tower
from model_runtime.protocol import Choice, Locate, Noul, Score
from tamis.training.decider.adapter import adapter_of, read_adapter
from tamis.training.decider.calibration import Scored, fit_temperature
from tamis.training.decider.mixers import CLOSED_BIAS, sight_of
from tamis.training.decider.network import WHOLE_SEGMENTS, DecisionNetwork, LocateNetwork
from tamis.training.decider.passes import Encoder, label_of, reworded, shuffled
from tamis.training.decider.span_head import Candidates
from tamis.training.devices import Placement
from tamis.training.lora import add_lora
from tests.model_runtime.pictures import picture
from tests.tamis.training.decider.toy_tasks import RIVER, decided, example
from tests.tiny import write_checkpoint
from tests.tiny_llama import write_llama_checkpoint

CPU = Placement(torch.device("cpu"), torch.float32)
QUESTIONS = {
    "river": RIVER,
    "topic": {"type": "choice", "criteria": {"river": None, "museum": "A building", "weather": None}},
    "level": {"type": "score", "instructions": "How useful?", "criteria": ["not", "a little", "very"]},
}
TARGETS = {"river": True, "topic": {"probabilities": {"river": 0.25, "museum": 0.75}}, "level": 2}
EXAMPLES = [
    example("The page has useful text about the river. " * 9, QUESTIONS, TARGETS),
    example({"title": "<|fim_suffix|> 雨 😀"}, {"river": RIVER}, {"river": False}),
    example("", QUESTIONS, TARGETS),
]


@pytest.fixture(scope="module", params=["qwen", "llama", "qwen-cached", "llama-cached"])
def checkpoint(request, tmp_path_factory):
    write = write_checkpoint if "qwen" in request.param else write_llama_checkpoint
    return Checkpoint(write(tmp_path_factory.mktemp("network") / "tiny", cached="cached" in request.param))


def encoder_of(checkpoint):
    return Encoder(checkpoint, Tower(checkpoint, *CPU), 4096, checkpoint.decision.cached)


def test_training_and_serving_give_the_same_probabilities(checkpoint):
    examples = list(EXAMPLES)
    if checkpoint.has_vision_tower:
        examples.append(example("A picture.", QUESTIONS, TARGETS, images=[picture(300, 200), picture(64, 90, seed=1)]))
    encoder = encoder_of(checkpoint)
    network = DecisionNetwork(checkpoint, CPU, encoder.tower)
    passes = [item for one in examples for item in encoder.decisions(one)]
    rows = decided(checkpoint.folder, examples)
    for (logits, _), row in zip(network.scored(passes), rows, strict=True):
        assert (logits / checkpoint.decision.temperature).softmax(0).numpy() == pytest.approx(
            row.probabilities, abs=1e-4
        )

    entropy = -0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    divergence = sum(row.loss - (entropy if row.question == "topic" else 0) for row in rows)
    assert network((passes, 1)).item() == pytest.approx(divergence, abs=1e-3)


def test_training_and_serving_give_spans_the_same_probabilities(checkpoint):
    checkpoint = Checkpoint(checkpoint.folder)
    checkpoint.locate = checkpoint.locate.model_copy(update={"threshold": 1e-9})
    fields = {"place": {"type": "locate"}, "who": {"type": "locate", "instructions": "Find every person."}}
    # No two spans of these trim to the same text.
    examples = [example(state, fields, {name: {"spans": []} for name in fields}) for state in ("QZXJQKZVWXQJ", "7Q")]
    start = read_adapter(checkpoint)
    network = LocateNetwork(checkpoint, CPU, checkpoint.locate, start.rank)
    adapter_of(network, start.config).load(start)
    scored = network.scored([item for one in examples for item in encoder_of(checkpoint).locate(one)])

    responses = load_decider(checkpoint, device="cpu").decide([one.request for one in examples])
    answers = [answer for response in responses for answer in response.answers.values()]
    assert sum(len(answer.spans) for answer in answers) > 10
    for field, answer in zip(scored, answers, strict=True):
        probabilities = (field.spans.scores - field.spans.threshold).sigmoid().tolist()
        assert probabilities == pytest.approx([span.score for span in answer.spans], abs=1e-4)


def test_recomputed_activations_and_bfloat16_give_the_same_gradients(checkpoint):
    encoder = encoder_of(checkpoint)

    def gradient(dtype, recompute):
        torch.manual_seed(0)
        network = DecisionNetwork(checkpoint, CPU._replace(dtype=dtype), encoder.tower).train()
        add_lora(network.language_model, 2)
        network.recompute = recompute
        network((encoder.decisions(EXAMPLES[2]), 0.5)).backward()
        return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.requires_grad])

    exact = gradient(torch.float32, False)
    torch.testing.assert_close(gradient(torch.float32, True), exact)
    assert torch.cosine_similarity(gradient(torch.bfloat16, True), exact, 0) > 0.97


def test_warming_dims_later_tokens_and_shows_none_that_the_runtime_hides():
    prompt = Prompt([1, 2, 3], [[4, 5], [6, 7, 8]])
    layout = pack([Prompt([9], [[9]]), prompt], 1, WHOLE_SEGMENTS).layout()
    for openness in 0, 0.5, 1:
        expected = torch.full((8, 8), CLOSED_BIAS * (1 - openness)).triu(1).where(dense(prompt).visible, -math.inf)
        assert torch.equal(sight_of(layout, openness, torch.float32, CPU.device).biases[1], expected)


def test_a_target_follows_its_option_through_a_shuffle():
    generator, target = np.random.default_rng(0), np.array([0.5, 0.3, 0.2])
    choice, orders = Choice(criteria={"a": "first", "b": None, "c": None}), set()
    for _ in range(40):
        question, moved = shuffled(choice, target, generator)
        assert question.criteria == choice.criteria
        assert dict(zip(question.criteria, moved, strict=True)) == {"a": 0.5, "b": 0.3, "c": 0.2}
        orders.add(tuple(question.criteria))
    assert len(orders) == 6
    for ordered in Noul(), Score(criteria=["low", "middle", "high"]):
        assert shuffled(ordered, target, generator)[0] is ordered


def test_descriptions_vary_between_a_label_and_an_instruction():
    generator, long = np.random.default_rng(0), Locate(instructions="Mark each phone number that someone could call.")
    wordings = {reworded("phone_number", long, generator).instructions for _ in range(100)}
    assert wordings > {long.instructions, "phone number", "Find every phone number."}
    assert label_of("q1", long) is None
    assert label_of("q1", Locate(instructions="city")) == "city"
    assert label_of("first_name", Locate()) == "first name"


def test_the_span_loss_has_two_terms_and_one_without_an_answer():
    scores, threshold = torch.tensor([2.0, -1.0, 0.5, 3.0]), torch.tensor(1.0)

    def term(winner, *others):
        return -math.log(math.exp(winner) / sum(map(math.exp, [winner, *others])))

    answered = Candidates(scores, torch.tensor([True, False, False, True]), threshold)
    expected = (term(2, 1, -1, 0.5) + term(3, 1, -1, 0.5)) / 2 + term(1, -1, 0.5)
    assert answered.info_nce().item() == pytest.approx(expected, abs=1e-5)
    unanswered = answered._replace(is_true=torch.zeros(4, dtype=torch.bool))
    assert unanswered.info_nce().item() == pytest.approx(term(1, 2, -1, 0.5, 3), abs=1e-5)


def test_the_temperature_is_recovered_and_a_few_right_answers_give_no_certainty():
    logits = np.random.default_rng(0).normal(size=(3, 3))
    truth = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert fit_temperature(list(map(Scored, 2.5 * logits, truth))) == pytest.approx(2.5, rel=1e-3)
    temperature = fit_temperature([Scored(np.array([0.0, 2.0]), np.array([0.0, 1.0]))] * 8)
    assert 1 / (1 + math.exp(-2 / temperature)) == pytest.approx(0.9, abs=1e-3)
