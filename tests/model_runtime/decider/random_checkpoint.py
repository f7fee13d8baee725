"""Full-sized checkpoints whose tensors are drawn on a device as they are read, so that none touches the disk."""

import zlib

import torch

from model_runtime.decider.checkpoint import Checkpoint
from tests.tiny import random_tensor, vision_shapes, write_metadata


class RandomCheckpoint(Checkpoint):
    def __init__(self, folder, geometry, device, **tokenizer):
        write_metadata(folder, geometry, rank=64, width=128, proposals=128, max_span=128, **tokenizer)
        super().__init__(folder, "random")
        self.shards = dict.fromkeys(vision_shapes(geometry), "drawn")
        self.device = device
        self.read = {}

    def tensor(self, name, shape, file=None):
        self.read[name] = shape
        if self.device == "meta" and "bias" not in name:
            return torch.empty(shape, device="meta")
        if name == "start_bias":
            return torch.tensor(-7.0)  # A few spans a window, as with a trained head, and not thousands.
        generator = torch.Generator("cpu" if "bias" in name else self.device)
        return random_tensor(name, shape, generator.manual_seed(zlib.crc32(name.encode()))).bfloat16()
