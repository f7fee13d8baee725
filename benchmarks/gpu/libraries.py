"""Tamis's two large kernels beside the libraries' own, on one packed batch of single-question sequences."""

from itertools import accumulate

import torch
from fla.modules.causal_conv1d import causal_conv1d
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from torch.nn.attention.varlen import varlen_attn
from triton.testing import do_bench

from model_runtime.decider.drift import relative_error
from model_runtime.decider.layout import pack


@torch.no_grad()
def compare(weights, ops, prompts):
    """For each kernel: our milliseconds, the library's, and the relative difference between the outputs."""
    g, mixer = weights.geometry, weights.layers[0].mixer
    packed = pack(prompts, g.group, ops.tile_rows)
    layout = packed._replace(values=packed.values.cuda()).layout()
    count, longest = len(layout.tokens), max(prompt.length for prompt in prompts)
    bounds = torch.tensor(list(accumulate((prompt.length for prompt in prompts), initial=0)), dtype=torch.int32).cuda()

    def noise(*shape):
        return torch.randn(count, *shape, device="cuda", dtype=torch.bfloat16)

    qkv, gates = noise(2 * g.key_width + g.value_width), noise(2 * g.linear_num_value_heads)
    inputs = [part[None].contiguous() for part in qkv.split([g.key_width, g.key_width, g.value_width], 1)]
    taps = [part.T.contiguous() for part in mixer.taps.split([g.key_width, g.key_width, g.value_width], 1)]
    decay, strength = (part[None].contiguous() for part in gates.chunk(2, 1))
    options = {"A_log": (-mixer.decay_rate).log(), "dt_bias": mixer.decay_bias, "cu_seqlens": bounds}
    options |= dict.fromkeys(["use_qk_l2norm_in_kernel", "use_gate_in_kernel", "use_beta_sigmoid_in_kernel"], True)

    def fla_delta_rule():
        convolved = (
            causal_conv1d(x, w, activation="silu", cu_seqlens=bounds)[0] for x, w in zip(inputs, taps, strict=True)
        )
        heads = (x.unflatten(2, (-1, g.linear_key_head_dim)) for x in convolved)
        return chunk_gated_delta_rule(*heads, decay, strength, **options)[0][0]

    query = noise(g.num_attention_heads, g.head_dim)
    key, value = (noise(g.num_key_value_heads, g.head_dim) for _ in range(2))
    pairs = {
        "Convolution and delta rule, against flash-linear-attention": (
            lambda: ops.delta_rule(qkv, gates, mixer, layout),
            fla_delta_rule,
        ),
        "Attention, against torch's varlen FlashAttention": (
            lambda: ops.attend(query, key, value, layout.tiles),
            lambda: varlen_attn(query, key, value, bounds, bounds, longest, longest),
        ),
    }
    return {
        name: (
            do_bench(ours),
            do_bench(theirs),
            relative_error(*(run().float().cpu().numpy() for run in (theirs, ours))),
        )
        for name, (ours, theirs) in pairs.items()
    }
