"""Where training runs: in this process alone, or in each of those that `accelerate launch` started."""

from datetime import timedelta
from typing import NamedTuple

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

LONGEST_WAIT = timedelta(hours=2)
"""Of the other processes, while the main one writes a checkpoint."""


class Placement(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    """Of the frozen weights and the matrix products."""


def start_devices(device: torch.device, dtype: str | None) -> tuple[Accelerator, Placement]:
    """With several processes, each takes its own GPU. The default precision is bfloat16 on CUDA, else float32."""
    waiting = InitProcessGroupKwargs(backend=None, timeout=LONGEST_WAIT)
    accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision="no", kwargs_handlers=[waiting])
    if device.type == "cuda":
        device = accelerator.device if accelerator.num_processes > 1 else device
        torch.cuda.set_device(device)
    return accelerator, Placement(device, getattr(torch, dtype or ("bfloat16" if device.type == "cuda" else "float32")))
