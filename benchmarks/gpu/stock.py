"""The baseline: stock transformers with flash-linear-attention, batched as the vendor's reference does it."""

import time
from contextlib import nullcontext
from unittest import mock

import torch
from transformers import Qwen3_5TextConfig
from transformers.models.qwen3_5 import modeling_qwen3_5

from tests.model_runtime.decider.oracle import REFERENCES

PADDED_TOKENS = 32_768


class Stock:
    def __init__(self, geometry, device):
        self.config = Qwen3_5TextConfig(**geometry, num_hidden_layers=len(geometry["layer_types"]))
        with torch.device(device):
            self.model = modeling_qwen3_5.Qwen3_5TextModel._from_config(self.config, dtype=torch.bfloat16).eval()
        self.device = device

    @torch.inference_mode()
    def time(self, sequences):
        """Seconds for already tokenised sequences, and the share of padding. No compiling or tuning is counted."""
        batches = list(self._batches(sequences))
        with mock.patch.multiple(modeling_qwen3_5, **REFERENCES) if self.device == "cpu" else nullcontext():
            with mock.patch.object(self.model.config, "num_hidden_layers", 4):
                self._run(batches)
            start = time.perf_counter()
            self._run(batches)
        return time.perf_counter() - start, 1 - sum(map(len, sequences)) / sum(ids.numel() for ids, _ in batches)

    def _run(self, batches):
        last = []
        for ids, mask in batches:
            masks = {"full_attention": mask[:, None, None], "linear_attention": mask}
            last.append(self.model(ids, attention_mask=masks, use_cache=False).last_hidden_state[:, -1].clone())
        return torch.cat(last).cpu()

    def _batches(self, sequences):
        waiting = sorted(sequences, key=len, reverse=True)
        while waiting:
            width = len(waiting[0])
            count = max(1, PADDED_TOKENS // width)
            rows, waiting = waiting[:count], waiting[count:]
            ids = torch.tensor([[-1] * (width - len(row)) + row for row in rows], device=self.device)
            yield ids.clamp_min(0), ids >= 0
