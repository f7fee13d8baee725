"""The skimmer and the tagger in torch, and the loop that trains either."""

import random
import sys
from collections.abc import Sequence

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import nn
from transformers import AutoModel

from model_runtime.student.encoder import DEFAULT_ENCODER, START, Granite
from model_runtime.student.passages import LINE_BREAK, PASSAGE_SIGNS, SIGNS, STRONGEST_TOKENS, TAGS
from tamis.training.starter.screens.examples import LABELS, Example

WIDTH, DETECTORS, RANK = 384, 96, 32
TAGGER_DEPTH = 4
"""Of the encoder's six layers. Each one adds to the time of every suspect passage."""
ENOUGH_TOKENS = 6
"""A stretch with fewer labelled tokens than this may have missed the point of its text."""
TAG_WEIGHTS = torch.tensor([0.5 if tag in PASSAGE_SIGNS else 4.0 for tag in TAGS])
"""Spans are few tokens, and have no other loss."""


class Network(nn.Module):
    batch: int
    learning_rate: float

    def loss(self, ids: np.ndarray, labels: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


class SkimmerNetwork(Network):
    batch, learning_rate = 256, 4e-3

    def __init__(self, encoder: Granite) -> None:
        super().__init__()
        self._encoder = encoder
        sample = encoder.rows(np.arange(0, 100_000, 10))
        self._centre, self._spread = sample.mean(axis=0), float(sample.std())
        self.detectors = nn.Linear(WIDTH, DETECTORS)
        self.signs = nn.Linear(2 * DETECTORS, len(SIGNS))

    def loss(self, ids: np.ndarray, labels: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
        distinct, places = np.unique(ids, return_inverse=True)
        rows = torch.from_numpy((self._encoder.rows(distinct) - self._centre) / self._spread)
        # Noise and dropped tokens make it lean on meaning, and on more than one word.
        responses = self.detectors(rows + 0.7 * torch.randn_like(rows)).relu()
        responses = nn.functional.embedding(torch.from_numpy(places), responses) * (torch.rand(*ids.shape, 1) > 0.1)
        logits = self.signs(torch.cat([responses.amax(dim=1), responses.mean(dim=1)], dim=1))
        return _passage_loss(logits, labels[..., : len(SIGNS)], real)

    def weights(self) -> dict[str, np.ndarray]:
        weights = {name: value.numpy().copy() for name, value in self.state_dict().items()}
        weights["detectors.weight"] /= self._spread
        weights["detectors.bias"] -= weights["detectors.weight"] @ self._centre
        return weights


class TaggerNetwork(Network):
    batch, learning_rate = 32, 1.2e-3

    def __init__(self, encoder: Granite) -> None:
        super().__init__()
        self._encoder = encoder
        repository, _, revision = DEFAULT_ENCODER.partition("@")
        self.layers = AutoModel.from_pretrained(
            repository,
            revision=revision,
            dtype=torch.bfloat16,
            add_pooling_layer=False,
            num_hidden_layers=TAGGER_DEPTH,
            hidden_dropout_prob=0,  # On a CPU, dropout's random numbers take longer than the layers.
            attention_probs_dropout_prob=0,
        )
        config = LoraConfig(r=RANK, lora_alpha=RANK, target_modules=["query", "key", "value", "dense"])
        inject_adapter_in_model(config, self.layers)
        for parameter in self.layers.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()
        self.tags = nn.Linear(WIDTH, len(TAGS))
        nn.init.constant_(self.tags.bias, -3)

    def loss(self, ids: np.ndarray, labels: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
        rows = torch.from_numpy(self._encoder.rows(np.pad(ids, ((0, 0), (1, 0)), constant_values=START)))
        rows = rows + 0.5 * rows.std() * torch.randn_like(rows)  # Or it learns the written texts by heart.
        seen = nn.functional.pad(real, (1, 0), value=True)
        with torch.autocast("cpu", torch.bfloat16):
            vectors = self.layers(inputs_embeds=rows.bfloat16(), attention_mask=seen).last_hidden_state
        logits = self.tags(vectors[:, 1:].float())
        tags = labels[..., [LABELS.index(tag) for tag in TAGS]]
        losses = nn.functional.binary_cross_entropy_with_logits(logits, tags.nan_to_num(), reduction="none")
        by_token = (losses * ~tags.isnan() * TAG_WEIGHTS).sum() / real.sum()

        signs = slice(len(PASSAGE_SIGNS))  # And on the score that the screen will use.
        padded = logits[..., signs].masked_fill(~real[..., None], -10)
        scores = padded.topk(min(STRONGEST_TOKENS, padded.shape[1]), dim=1).values.mean(dim=1)
        return by_token + _passage_loss(scores, tags[..., signs], real)

    def weights(self) -> dict[str, np.ndarray]:
        trained = {
            name: value.detach().numpy().copy() for name, value in self.named_parameters() if value.requires_grad
        }
        renamed = {}
        for name, value in trained.items():
            name = name.removeprefix("layers.").replace("lora_A.default.weight", "down")
            renamed[name.replace("lora_B.default.weight", "up")] = value
        return renamed


def _passage_loss(logits: torch.Tensor, labels: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
    """A passage counts only if its tokens' labels settle its own."""
    positive = (labels == 1).sum(dim=1) >= ENOUGH_TOKENS
    negative = ((labels == 0) | ~real[..., None]).all(dim=1)
    losses = nn.functional.binary_cross_entropy_with_logits(logits, positive.float(), reduction="none")
    return (losses * (positive | negative)).sum() / len(logits)


def train(network: Network, examples: Sequence[Example], rng: random.Random, pace: float = 1) -> None:
    """One pass, in batches of like length. The learning rate rises to `pace` times the network's own, then falls."""
    by_length = sorted(rng.sample(examples, len(examples)), key=lambda example: len(example.ids))
    batches = [by_length[start : start + network.batch] for start in range(0, len(examples), network.batch)]
    rng.shuffle(batches)
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, network.learning_rate * pace, weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 40, 1 - step / len(batches)))
    losses = []
    for batch in batches:
        length = max(len(example.ids) for example in batch)
        ids = np.full((len(batch), length), LINE_BREAK)
        labels = np.full((len(batch), length, len(LABELS)), np.nan, np.float32)
        real = np.zeros((len(batch), length), bool)
        for row, example in enumerate(batch):
            end = len(example.ids)
            ids[row, :end], labels[row, :end], real[row, :end] = example.ids, example.labels, True
        loss = network.loss(ids, torch.from_numpy(labels), torch.from_numpy(real))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(trained, 1)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if len(losses) % 200 == 0:
            print(f"Step {len(losses)} of {len(batches)}: loss {np.mean(losses[-200:]):.4f}", file=sys.stderr)
