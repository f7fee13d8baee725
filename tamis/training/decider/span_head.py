"""Locate's span head, with the names of the released file, and its loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_runtime.decider.checkpoint import LocateConfig

TokenSpans = Sequence[tuple[int, int]]
"""The first and the last token of each span, counted among the state's tokens."""


class Candidates(NamedTuple):
    scores: Tensor
    is_true: Tensor
    threshold: Tensor

    def info_nce(self) -> Tensor:
        """One term puts the threshold above the wrong scores. The other puts each true score above both."""
        rivals = torch.cat([self.threshold[None], self.scores[~self.is_true]]).logsumexp(0)
        true = self.scores[self.is_true]
        return rivals - self.threshold + functional.softplus(rivals - true).sum() / max(len(true), 1)


class Field(NamedTuple):
    starts: Candidates
    ends: Candidates
    spans: Candidates

    def loss(self) -> Tensor:
        """The runtime pairs only the best starts and ends, so these are trained to rank well on their own too."""
        return self.spans.info_nce() + (self.starts.info_nce() + self.ends.info_nce()) / 2


class SpanHead(nn.Module):
    def __init__(self, hidden_size: int, config: LocateConfig) -> None:
        super().__init__()
        self.config = config
        self.ts, self.te, self.qs, self.qe, self.qp = (nn.Linear(hidden_size, config.width) for _ in range(5))
        self.thresholds = nn.Linear(hidden_size, 3)
        """For starts, ends and spans. The runtime reads only the last."""
        self.width_bias = nn.Embedding(32, 1)
        self.start_bias, self.end_bias = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))
        with torch.no_grad():
            # Few of a text's spans are answers, and long ones are the rarest. Training starts from that guess.
            self.width_bias.weight.copy_(-torch.arange(32.0)[:, None])
            self.thresholds.weight.zero_()
            self.thresholds.bias.copy_(torch.tensor([3.0, 3.0, 5.0]))
            for query in self.qs, self.qe, self.qp:
                query.weight.mul_(0.1)

    def forward(self, tokens: Tensor, markers: Tensor, answers: Sequence[TokenSpans | None]) -> list[Field]:
        """Score one state for each field that has a target. `tokens` and `markers` are final hidden states."""
        as_start, as_end, root = self.ts(tokens), self.te(tokens), math.sqrt(self.config.width)
        places, fields = torch.arange(len(tokens), device=tokens.device), []
        for marker, spans in zip(markers, answers, strict=True):
            if spans is None:
                continue
            true = places.new_tensor(spans).view(-1, 2)
            start_scores = as_start @ self.qs(marker) / root + self.start_bias
            end_scores = as_end @ self.qe(marker) / root + self.end_bias
            starts, ends = self._proposals(start_scores, true[:, 0]), self._proposals(end_scores, true[:, 1])

            widths = ends - starts[:, None] + 1
            width_classes = torch.frexp(widths.clamp(min=1).float()).exponent - 1
            scores = (as_start[starts] * self.qp(marker).tanh()) @ as_end[ends].T / root
            scores = scores + start_scores[starts, None] + end_scores[ends] + self.width_bias(width_classes)[..., 0]
            is_true = torch.isin(starts[:, None] * len(tokens) + ends, true[:, 0] * len(tokens) + true[:, 1])
            allowed = (widths >= 1) & (widths <= self.config.max_span)

            thresholds = self.thresholds(marker)
            fields.append(
                Field(
                    starts=Candidates(start_scores, torch.isin(places, true[:, 0]), thresholds[0]),
                    ends=Candidates(end_scores, torch.isin(places, true[:, 1]), thresholds[1]),
                    spans=Candidates(scores[allowed], is_true[allowed], thresholds[2]),
                )
            )
        return fields

    def _proposals(self, scores: Tensor, true: Tensor) -> Tensor:
        """The tokens that the runtime would try, and the true ones, in order."""
        return torch.cat([scores.topk(min(self.config.proposals, len(scores))).indices, true]).unique()
