"""Put a checkpoint on a device, ready to answer."""

import subprocess
from typing import Any

import torch
from torch.torch_version import TorchVersion

from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.drift import check_fast_path
from model_runtime.decider.forward import Operations
from model_runtime.decider.geometry import Geometry
from model_runtime.decider.model import Decider, Mode
from model_runtime.decider.plain import Plain
from model_runtime.decider.prompt import Prompter
from model_runtime.decider.runner import Runner
from model_runtime.decider.vision import vision_obstacle
from model_runtime.decider.weights import Precision, Weights, load_weights
from model_runtime.protocol import ModelError

GPU_BATCH_TOKENS = 32_768
CPU_BATCH_TOKENS = 2_048
STATE_CACHE_BYTES = 2 * 2**30
RESERVED_BYTES = 768 * 2**20
"""For the CUDA graphs and the libraries' own buffers."""


def load_decider(
    checkpoint: Checkpoint,
    *,
    device: str | None = None,
    precision: Precision | None = None,
    mode: Mode | None = None,
    max_tokens: int = 32_768,
    batch_tokens: int | None = None,
    state_cache_bytes: int = STATE_CACHE_BYTES,
    check: bool = True,
) -> Decider:
    mode = mode or ("cached" if checkpoint.decision.cached else "isolated")
    if mode == "cached" and not checkpoint.decision.cached:
        raise ModelError(
            f"{checkpoint.name} was not trained for --mode cached, and would answer wrongly in it: "
            "use --mode isolated, or fine-tune it for that mode with `tamis train decider`"
        )
    max_tokens = min(max_tokens, checkpoint.geometry.max_position_embeddings)
    state_cache_bytes = state_cache_bytes if mode == "cached" else 0
    place = find_device(device)
    cuda = place.type == "cuda"
    precision = precision or ("bfloat16" if cuda else "float32")
    fused = cuda and precision != "float32"
    if precision == "fp8" and (obstacle := fp8_obstacle(place)):
        raise ModelError(obstacle)
    if fused:
        check_kernels(checkpoint.geometry, place, precision)

    prompter, blind = Prompter(checkpoint), vision_obstacle(checkpoint)
    if prompter.highest_id >= checkpoint.geometry.vocab_size:
        raise ModelError(
            f"{checkpoint.folder}: the embedding has no row for token {prompter.highest_id} of tokenizer.json"
        )
    try:
        weights = load_weights(checkpoint, place, precision)
        passes = [False, True] if weights.span_head else [False]
        operations = [_operations(weights, locate, fused) for locate in passes]
        budget = _gpu_budget(weights, fused, max_tokens, state_cache_bytes) if cuda else CPU_BATCH_TOKENS
        if (
            cuda
            and not blind
            and _gpu_room(weights, fused, state_cache_bytes + weights.tower.weight_bytes()) < max_tokens
        ):
            blind = "the GPU has no memory left for the vision tower: free some, or lower --max-tokens"
        runner = Runner(weights, operations, batch_tokens or budget, state_cache_bytes)
        if fused:
            runner.warm_up()
    except torch.OutOfMemoryError:
        raise ModelError(f"{checkpoint.name} in {precision} does not fit in the GPU's free memory") from None

    name = checkpoint.name + ("+fp8" if precision == "fp8" else "")
    decider = Decider(name, checkpoint, prompter, runner, precision, mode, max_tokens, blind)
    if fused and check:
        check_fast_path(decider)
    runner.counts.clear()
    runner.states.clear()
    return decider


def find_device(name: str | None) -> torch.device:
    kind, _, number = (name or ("cuda" if torch.cuda.is_available() else "cpu")).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise ModelError(f"unknown device {name}: use cpu, cuda or cuda:N")
    if int(number or 0) >= torch.cuda.device_count():
        raise ModelError(f"there is no device {name}: torch sees {torch.cuda.device_count()} CUDA GPUs")
    return torch.device("cuda", int(number or 0))


def check_kernels(geometry: Geometry, device: torch.device, precision: Precision) -> None:
    """Raises ModelError if the fast path cannot run this backbone on this GPU."""
    if torch.cuda.get_device_capability(device) < (8, 0):
        raise ModelError("bfloat16 needs a CUDA GPU of compute capability 8.0 or later (Ampere)")
    if obstacle := kernel_obstacle(geometry, precision):
        raise ModelError(obstacle)
    start_triton()


def fp8_obstacle(device: torch.device) -> str | None:
    """Why FP8 cannot run on this device, or None if it can."""
    capability = torch.cuda.get_device_capability(device) if device.type == "cuda" else (0, 0)
    if capability < (8, 9):
        return "fp8 needs a CUDA GPU of compute capability 8.9 or later (Ada, Hopper)"
    # Row-wise _scaled_mm sets up its workspace on the default stream and runs on the current one (pytorch#177651).
    # On Ada its blocks wait on flags in that workspace, and the CUDA graphs are recorded on a stream of their own.
    if capability == (8, 9) and TorchVersion(torch.__version__) < "2.12":
        return (
            f"fp8 can hang an Ada GPU (compute capability 8.9) under torch {torch.__version__}: "
            "upgrade to torch 2.12 or later, or use --dtype bfloat16"
        )
    return None


def kernel_obstacle(g: Geometry, precision: Precision) -> str | None:
    """Why the GPU's kernels cannot run this backbone, or None if they can."""
    sizes = {g.head_dim, g.linear_key_head_dim or g.head_dim}
    if g.linear_key_head_dim != g.linear_value_head_dim or not sizes <= {16, 32, 64, 128, 256}:
        return "the GPU kernels take head sizes of 16, 32, 64, 128 or 256: use --dtype float32"
    if g.group > 64:
        return "the GPU kernels take at most 64 query heads for each key head: use --dtype float32"
    if precision == "fp8" and (g.hidden_size % 16 or g.intermediate_size % 16):
        return "fp8 needs a hidden_size and an intermediate_size that are multiples of 16: use --dtype bfloat16"
    return None


def start_triton() -> None:
    """Triton builds a C extension on first use. If it cannot, say so before the weights are read."""
    import triton

    try:
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        raise ModelError(
            "Triton cannot start: it needs a C compiler and Python.h (on Debian and Ubuntu, gcc and python3-dev), "
            f"and --dtype float32 runs without it. The cause: {error}"
        ) from error


def _operations(weights: Weights, locate: bool, fused: bool) -> Operations[Any]:
    g = weights.geometry
    if not fused:
        return Plain(g, locate, weights.embedding.dtype)
    from model_runtime.decider.fused import Fused, choose_tuning  # Its libraries exist on Linux only.

    gpu = torch.cuda.get_device_properties(weights.embedding.device)
    return Fused(g, locate, choose_tuning((gpu.major, gpu.minor), gpu.shared_memory_per_block_optin))


def _gpu_budget(weights: Weights, fused: bool, max_tokens: int, state_cache_bytes: int) -> int:
    """Half of the tokens that fit. That the longest sequence fits is settled now, so that no request can be fatal."""
    if (room := _gpu_room(weights, fused, state_cache_bytes)) < max_tokens:
        flags = "--max-tokens or --state-cache-bytes" if state_cache_bytes else "--max-tokens"
        raise ModelError(f"the GPU's memory left by the weights holds {room:,} tokens: free some, or lower {flags}")
    return min(GPU_BATCH_TOKENS, room // 2)


def _gpu_room(weights: Weights, fused: bool, unloaded_bytes: int = 0) -> int:
    """The tokens that one pass can hold, once `unloaded_bytes` more are taken."""
    g, device = weights.geometry, weights.embedding.device
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device)) - torch.cuda.memory_reserved(device)
    spare = max(0, min(free, allowed) - RESERVED_BYTES - unloaded_bytes)
    # A pass is widest in a DeltaNet layer or in the MLP, beside the residual stream.
    widest = max(3 * g.intermediate_size, 4 * g.key_width + 11 * g.value_width)
    return spare // ((2 if fused else 4) * widest + 10 * g.hidden_size)
