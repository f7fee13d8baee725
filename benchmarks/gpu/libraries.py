"""Tamis's attention kernel beside torch's FlashAttention, which can take single-question sequences only."""

import inspect
from itertools import accumulate

import torch
from torch.nn.attention.varlen import varlen_attn
from triton.testing import do_bench

from model_runtime.decider.batching import Prompt
from model_runtime.decider.drift import relative_error
from model_runtime.decider.layout import pack


@torch.no_grad()
def compare_attention(ops, lengths):
    """Our milliseconds, the library's, and the relative difference between the outputs."""
    g = ops.geometry
    packed = pack([Prompt([0] * length, []) for length in lengths], g.group, ops.tile_rows)
    tiles = packed.layout().tiles.cuda()
    bounds = torch.tensor(list(accumulate(lengths, initial=0)), dtype=torch.int32, device="cuda")
    query, key, value = (
        torch.randn(sum(lengths), heads, g.head_dim, device="cuda", dtype=torch.bfloat16)
        for heads in (g.num_attention_heads, g.num_key_value_heads, g.num_key_value_heads)
    )

    def ours():
        return ops.attend(query, key, value, tiles)

    # Both read each key head once for its whole group. torch 2.11 takes grouped heads without being told.
    grouped = {"enable_gqa": True} if "enable_gqa" in inspect.signature(varlen_attn).parameters else {}

    def theirs():
        return varlen_attn(query, key, value, bounds, bounds, max(lengths), max(lengths), **grouped)

    error = relative_error(*(run().float().cpu().numpy() for run in (theirs, ours)))
    return do_bench(ours), do_bench(theirs), error
