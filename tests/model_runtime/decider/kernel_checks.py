"""Checks that need a process of their own: Triton chooses between its interpreter and its compiler on import."""

import gc
import json
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import torch
import triton
import triton.language as tl
from fla.ops.common import chunk_delta_h
from triton.backends.compiler import GPUTarget
from triton.runtime import Autotuner

from model_runtime.decider.batching import Prompt
from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.drift import SLACK, check_operations, decisions, drift, locate_features, relative_error
from model_runtime.decider.forward import forward
from model_runtime.decider.fused import HOPPER, NARROW, WIDE, Fused, choose_tuning
from model_runtime.decider.layout import Capacity, pack
from model_runtime.decider.plain import Plain
from model_runtime.decider.runner import Runner
from model_runtime.decider.weights import load_weights
from model_runtime.protocol import Request
from tamis.training.decider.mixers import scan_plainly, scan_with_kernel
from tests.model_runtime.decider.cases import LOCATE_STATES, QUESTIONS, load, stored_bytes
from tests.model_runtime.decider.random_checkpoint import RandomCheckpoint
from tests.model_runtime.pictures import picture
from tests.tiny import FLASH, LARGE, TINY, write_checkpoint
from tests.tiny_llama import SMOLLM2, write_llama_checkpoint


def skip_tuning():
    """Timing needs a GPU, so each of flash-linear-attention's kernels takes its first configuration."""
    for each in gc.get_objects():
        if issubclass(type(each), Autotuner):
            del each.configs[1:]


def prepare_interpreter():
    # Compiled loops count in Triton scalars, which the library relies on. The interpreter's count in Python's integers.
    chunk_delta_h.range = lambda *limits: (tl.full([], step, tl.int32) for step in range(*limits))
    torch.use_deterministic_algorithms(True)  # Fills new tensors with NaN, as reused GPU memory may be.


def interpret(folder):
    """The kernels against torch, in float32: the interpreter's bfloat16 arithmetic is wrong."""
    prepare_interpreter()
    layers = ["linear_attention", "full_attention", "full_attention"]
    write_checkpoint(folder, TINY | {"layer_types": layers})
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": {"size": {"shortest_edge": 1}}}))
    plain = load(folder)
    weights = plain.runner.weights
    tunings = (False, HOPPER), (True, NARROW)
    operations = [Fused(weights.geometry, locate, tuning, torch.float32) for locate, tuning in tunings]
    fused = replace(plain, runner=Runner(weights, operations, 2048))
    two = {name: QUESTIONS[name] for name in ("spam", "topic")}
    decided = [
        Request(state="", questions={"q": two["spam"]}),
        Request(state="The river. " * 5, questions=two, images=[picture(96, 64), picture(32, 128)]),
    ]
    located = [Request(state=LOCATE_STATES[2], questions={"place": {"type": "locate"}})]

    prompts = [Prompt([5, 6], [[7], [8, 9]]), Prompt([1] * 70, [[2] * 66])]
    group, rows = weights.geometry.group, HOPPER.rows
    padded = pack(prompts, group, rows, Capacity(150, 3, 5))
    (expected,) = forward(weights, plain.runner.operations[False], pack(prompts, group, rows).layout())
    return {
        "held": held_error(weights, operations[0]),
        "training": training_error(weights.geometry),
        **interpret_llama(folder.with_name("llama")),
        "probabilities": drift(decisions(plain, decided), decisions(fused, decided)).largest,
        "locate": relative_error(locate_features(plain, located), locate_features(fused, located)),
        "padded": (forward(weights, operations[0], padded.layout())[0][:3] - expected).abs().max().item(),
    }


def training_error(g):
    """The delta rule's outputs and gradients, through a block that goes on from its context's state."""
    torch.manual_seed(0)
    query, key = torch.nn.functional.normalize(torch.randn(2, 70, 1, g.linear_key_head_dim), dim=-1)
    inputs = query, key, torch.randn(70, 2, g.linear_value_head_dim), -0.05 * torch.rand(70, 2), torch.rand(70, 2)

    def run(scan):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        _, states = scan([leaf[:66] for leaf in leaves], torch.tensor([0, 66]), None)
        mixed, _ = scan([leaf[66:] for leaf in leaves], torch.tensor([0, 3, 4]), states[[0, 0]])
        return mixed, *torch.autograd.grad(mixed.square().sum(), leaves)

    pairs = zip(run(scan_with_kernel), run(partial(scan_plainly, g)), strict=True)
    return max((actual - expected).abs().max().item() for actual, expected in pairs)


def held_error(weights, fused):
    """A state is kept, read back beside a new one, and read back alone."""
    first, second = Prompt([5, 6, 7, 8], [[9]], cached=True), Prompt([4, 3, 2], [[7, 8]], cached=True)
    fast, plain = Runner(weights, [fused], 2048, 2**20), Runner(weights, [Plain(weights.geometry, False)], 2048)
    errors = []
    for prompts in [first], [first._replace(blocks=[[1, 2]]), second], [second]:
        actual, expected = dict(fast.run(prompts, False)), dict(plain.run(prompts, False))
        errors += [float(abs(actual[n].markers - expected[n].markers).max()) for n in expected]
    assert fast.states.hits == 2
    assert fast.states.used_bytes == stored_bytes(fast.states)
    return max(errors)


def interpret_llama(folder):
    weights = load(write_llama_checkpoint(folder, attention_bias=True, mlp_bias=True)).runner.weights
    prompts = [Prompt(list(range(5, 30)), [[7, 3], [8, weights.span_head.marker_id - 1]])]
    errors = {"llama.held": held_error(weights, Fused(weights.geometry, False, WIDE, torch.float32))}
    for locate, tuning in (False, HOPPER), (True, NARROW):
        paths = Fused(weights.geometry, locate, tuning, torch.float32), Plain(weights.geometry, locate)
        actual, expected = (next(Runner(weights, [ops], 2048).run(prompts, locate))[1].markers for ops in paths)
        errors[f"llama.locate={locate}"] = float(abs(actual - expected).max())
    return errors


def interpret_half(folder):
    """The start-up check of each operation, on the kernels' own rounding. float16 stands in for bfloat16."""
    prepare_interpreter()
    checkpoint = Checkpoint(write_checkpoint(folder, TINY | {"layer_types": ["full_attention", "linear_attention"]}))
    with mock.patch.object(torch, "bfloat16", torch.float16):
        weights = load_weights(checkpoint, torch.device("cpu"), "bfloat16")
    runner = Runner(weights, [Fused(weights.geometry, False, WIDE, torch.float16)], 2048)
    fused = replace(load(folder), runner=runner, precision="bfloat16")
    with mock.patch.dict(SLACK, bfloat16=1e-6):
        check = check_operations(fused, [Request(state="The river.", questions={"spam": QUESTIONS["spam"]})])
    return check.details


def build(folder, size, capability, precision, shared_kib):
    """Compile what a pass on the real geometry launches, for a GPU that is not here."""
    if size == "llama":
        checkpoint = Checkpoint(write_llama_checkpoint(folder, **SMOLLM2 | {"num_hidden_layers": 2}))
    else:
        layers = {"layer_types": ["linear_attention", *["full_attention"] * 2]}
        checkpoint = RandomCheckpoint(folder, {"flash": FLASH, "27b": LARGE}[size] | layers, "meta")
    weights = load_weights(checkpoint, torch.device("meta"), precision)
    driver = mock.Mock(get_current_device=lambda: 0, get_current_target=lambda: GPUTarget("cuda", int(capability), 32))
    triton.runtime.driver.set_active(driver)
    tuning = choose_tuning(divmod(int(capability), 10), int(shared_kib) * 1024)
    kernels, launch = {}, triton.JITFunction.run

    def compile_only(kernel, *args, **options):
        compiled = launch(kernel, *args, **options | {"warmup": True})
        kernels[compiled.hash] = compiled

    def run(prompts):
        for locate in False, True:
            ops = Fused(weights.geometry, locate, tuning)
            packed = pack(prompts, weights.geometry.group, ops.tile_rows)
            forward(weights, ops, packed._replace(values=packed.values.to("meta")).layout())
        return len(kernels)

    with mock.patch.object(triton.JITFunction, "run", compile_only):
        warm = run([Prompt([0] * 127, [[0]])])
        others = [Prompt([0] * 1001, [[0] * 17] * 16), Prompt([0] * 3, [[0]])]
        late = max(run(others), run(others[1:])) - warm
    ordered = sorted(kernels.values(), key=lambda each: each.metadata.shared)
    shared = {each.name: each.metadata.shared for each in ordered}
    return {"late": late, "shared": shared, "tile": [tuning.rows, tuning.keys]}


if __name__ == "__main__":
    skip_tuning()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(globals()[sys.argv[1]](Path(scratch) / "model", *sys.argv[2:])))
