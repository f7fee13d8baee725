"""Locate's span head, with the names of the released file, and its loss."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_runtime.decider.checkpoint import LocateConfig

TokenSpans = Sequence[tuple[int, int]]
"""The first and the last token of each span, counted among the state's tokens."""


class SpanHead(nn.Module):
    def __init__(self, hidden_size: int, config: LocateConfig) -> None:
        super().__init__()
        self.config = config
        self.ts, self.te, self.qs, self.qe, self.qp = (nn.Linear(hidden_size, config.width) for _ in range(5))
        self.thresholds = nn.Linear(hidden_size, 3)
        """For starts, ends and spans. The first two only teach the head which tokens to propose."""
        self.width_bias = nn.Embedding(32, 1)
        self.start_bias, self.end_bias = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))
        with torch.no_grad():
            # Few of a text's spans are answers, and long ones are the rarest. Training starts from that guess.
            self.width_bias.weight.copy_(-torch.arange(32.0)[:, None])
            self.thresholds.weight.zero_()
            self.thresholds.bias.copy_(torch.tensor([3.0, 3.0, 5.0]))
            for query in self.qs, self.qe, self.qp:
                query.weight.mul_(0.1)

    def loss(self, tokens: Tensor, markers: Tensor, answers: Sequence[TokenSpans | None]) -> Tensor:
        """The sum over one state's fields. `tokens` and `markers` are final hidden states. None is no target."""
        as_start, as_end, root = self.ts(tokens), self.te(tokens), math.sqrt(self.config.width)
        start_scores = self.qs(markers) @ as_start.T / root + self.start_bias
        end_scores = self.qe(markers) @ as_end.T / root + self.end_bias
        fields = zip(answers, start_scores, end_scores, self.qp(markers).tanh(), self.thresholds(markers), strict=True)
        losses = []
        for spans, start_score, end_score, pair_query, thresholds in fields:
            if spans is None:
                continue
            true = torch.tensor(spans, dtype=torch.long, device=tokens.device).view(-1, 2)
            starts, ends = self._proposals(start_score, true[:, 0]), self._proposals(end_score, true[:, 1])
            widths = ends - starts[:, None] + 1
            allowed = (widths >= 1) & (widths <= self.config.max_span)
            pairs = (
                (as_start[starts] * pair_query) @ as_end[ends].T / root + start_score[starts, None] + end_score[ends]
            )
            pairs = pairs + self.width_bias(torch.frexp(widths.clamp(min=1).float()).exponent - 1)[..., 0]
            is_answer = torch.zeros_like(allowed)
            is_answer[
                torch.searchsorted(starts, true[:, 0].contiguous()), torch.searchsorted(ends, true[:, 1].contiguous())
            ] = True
            places = torch.arange(len(tokens), device=tokens.device)
            edges = info_nce(start_score, torch.isin(places, true[:, 0]), thresholds[0])
            edges = edges + info_nce(end_score, torch.isin(places, true[:, 1]), thresholds[1])
            losses.append(info_nce(pairs[allowed], is_answer[allowed], thresholds[2]) + edges / 2)
        return torch.stack(losses).sum()

    def _proposals(self, scores: Tensor, true: Tensor) -> Tensor:
        """The tokens that the runtime would try, and the true ones, in order."""
        return torch.cat([scores.topk(min(self.config.proposals, len(scores))).indices, true]).unique()


def info_nce(scores: Tensor, is_true: Tensor, threshold: Tensor) -> Tensor:
    """One term puts the threshold above the wrong scores. The other puts each true score above both."""
    rivals = torch.cat([threshold[None], scores[~is_true]]).logsumexp(0)
    true = scores[is_true]
    return rivals - threshold + functional.softplus(rivals - true).sum() / max(len(true), 1)
