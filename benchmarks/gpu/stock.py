"""The baseline: stock transformers with flash-linear-attention, batched as the vendor's reference does it."""

import time
from contextlib import nullcontext
from unittest import mock

import torch
from torch.nn.attention import sdpa_kernel
from transformers import Qwen2VLImageProcessorPil, Qwen3_5Config
from transformers.models.qwen3_5 import modeling_qwen3_5

from model_runtime.decider.vision import ATTENTION_BACKENDS
from tests.model_runtime.decider.oracle import PROCESSOR, REFERENCES, open_image

PADDED_TOKENS = 32_768


class Stock:
    def __init__(self, folder, device):
        with torch.device(device):
            config = Qwen3_5Config.from_pretrained(folder)
            self.model = modeling_qwen3_5.Qwen3_5Model._from_config(config, dtype=torch.bfloat16).eval()
        self.device = device

    @torch.inference_mode()
    def time(self, sequences, images=None):
        """Seconds for already tokenised sequences, and the share of padding. No compiling or tuning is counted.

        `images` has a data URL for each sequence. Decoding it, and moving it to the device, are not counted either.
        """
        batches = list(self._batches(sequences, images))
        with (
            mock.patch.multiple(modeling_qwen3_5, **REFERENCES) if self.device == "cpu" else nullcontext(),
            sdpa_kernel(ATTENTION_BACKENDS) if images else nullcontext(),
        ):
            with mock.patch.object(self.model.language_model.config, "num_hidden_layers", 4):
                self._run(batches)
            start = time.perf_counter()
            self._run(batches)
        padded = sum(batch["input_ids"].numel() for batch in batches)
        return time.perf_counter() - start, 1 - sum(map(len, sequences)) / padded

    def _run(self, batches):
        last = [self.model(**batch, use_cache=False).last_hidden_state[:, -1].clone() for batch in batches]
        return torch.cat(last).cpu()

    def _batches(self, sequences, images):
        waiting = sorted(range(len(sequences)), key=lambda index: len(sequences[index]), reverse=True)
        while waiting:
            width = len(sequences[waiting[0]])
            count = max(1, PADDED_TOKENS // width)
            rows, waiting = waiting[:count], waiting[count:]
            padded = [[-1] * (width - len(sequences[row])) + sequences[row] for row in rows]
            ids = torch.tensor(padded, device=self.device)
            ids, mask = ids.clamp_min(0), ids >= 0
            batch = {
                "input_ids": ids,
                "attention_mask": {"full_attention": mask[:, None, None], "linear_attention": mask},
            }
            yield batch | (self._image_inputs([images[row] for row in rows], ids, mask) if images else {})

    def _image_inputs(self, urls, ids, mask):
        processed = Qwen2VLImageProcessorPil(**PROCESSOR)(images=list(map(open_image, urls)), return_tensors="pt")
        grids = processed["image_grid_thw"].to(self.device)
        kinds = (ids == self.model.config.image_token_id).int()
        positions, _ = self.model.get_rope_index(ids, kinds, grids, attention_mask=mask)
        pixels = processed["pixel_values"].to(self.device, torch.bfloat16)
        return {"pixel_values": pixels, "image_grid_thw": grids, "position_ids": positions}
