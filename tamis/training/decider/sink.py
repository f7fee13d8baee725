"""Keep a Llama's attention sink when its attention turns bidirectional.

A causal Llama gives its first token, which sees only itself, a state a hundred times as large as the others', and most
heads rest on it when they have nothing to read. Once that token sees the rest of the text, no such state forms, and
those heads read noise. So the prompt starts with a new token whose embedding is that state: no layer's update is large
enough to move it. Qwen3.5 gates its attention, and needs no sink.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from model_runtime.decider.batching import Prompt
from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.prompt import RELEASED_OPENING, Prompter, read_tokenizer
from tamis.training.decider.files import read_json, write_json, write_tensors
from tamis.training.decider.network import EMBEDDING, Network
from tamis.training.devices import Placement

SINK = "<|sink|>"


def add_sink(folder: Path, placement: Placement) -> None:
    """Rewrites a checkpoint that has just been converted."""
    checkpoint = Checkpoint(folder)
    state = _largest_first_state(checkpoint, placement)
    tokenizer = read_tokenizer(folder / "tokenizer.json")
    tokenizer.add_special_tokens([SINK])
    tokenizer.save(str(folder / "tokenizer.json"))

    shard, token = folder / checkpoint.shards[EMBEDDING], tokenizer.get_vocab()[SINK]
    tensors = load_file(shard)
    table = tensors[EMBEDDING]
    tensors[EMBEDDING] = torch.cat([table[:token], state[None].to(table), table[token + 1 :]])
    write_tensors(rewritten := shard.with_suffix(".tmp"), tensors)  # The others are mapped from the old file.
    rewritten.replace(shard)

    opening = SINK + (checkpoint.joint.opening or RELEASED_OPENING)
    write_json(folder / "joint_config.json", read_json(folder / "joint_config.json") | {"opening": opening})
    write_json(folder / "config.json", read_json(folder / "config.json") | {"vocab_size": len(tensors[EMBEDDING])})


@torch.no_grad()
def _largest_first_state(checkpoint: Checkpoint, placement: Placement) -> Tensor:
    network, prompter, states = Network(checkpoint, placement, {}), Prompter(checkpoint), []
    for layer in network.language_model.layers:
        layer.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0][0, 0]))
    first = prompter.context(prompter.encode_states([""])[0])[:1]
    network.hidden_states([Prompt(first, [first], cached=True)])
    return max(states, key=lambda state: state.norm().item())
