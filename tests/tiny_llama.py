"""Write a generative Llama with random weights and a small BPE, and a Decider checkpoint that is made from it."""

import json

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaModel

from model_runtime.decider.template import write_prompt_files
from tests.tiny import CORPUS, TEMPERATURE, locate_config, random_tensor, write_locate_tensors

CONTROLS = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}<|start_header_id|>{{ message.role }}<|end_header_id|>\n\n"
    "{{ message.content | trim }}<|eot_id|>{% endfor %}"
)
TINY_LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 72,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 16,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000,
    "tie_word_embeddings": True,
}
SMOLLM2 = TINY_LLAMA | {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "head_dim": 64}


def byte_level_tokenizer():
    """Its digits stand alone, as SmolLM2's do, and it has no normaliser."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=440, special_tokens=CONTROLS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def write_generative(folder, seed=0, tokenizer=None, chat_template=CHAT_TEMPLATE, **changes):
    """The embedding has no spare row. `changes` are made to the config."""
    folder.mkdir(parents=True)
    tokenizer = tokenizer or byte_level_tokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": CONTROLS[0],
        "eos_token": CONTROLS[-1],
        "chat_template": chat_template,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    config = TINY_LLAMA | {"vocab_size": tokenizer.get_vocab_size()} | changes
    (folder / "config.json").write_text(json.dumps(config))

    with torch.device("meta"):
        empty = LlamaModel(LlamaConfig.from_pretrained(folder)).state_dict()
    shapes = {f"model.{name}": tensor.shape for name, tensor in empty.items()}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = shapes["model.embed_tokens.weight"]
    generator = torch.Generator().manual_seed(seed)
    tensors = {name: random_tensor(name, shape, generator) for name, shape in shapes.items()}
    for name, tensor in tensors.items():
        if name.endswith("norm.weight"):
            tensor += 1
        elif "embed_tokens" in name:
            tensor *= 0.2  # Its rows may be the output layer's too.
    save_file(
        {name: tensor.bfloat16() for name, tensor in tensors.items()}, folder / "model.safetensors", {"format": "pt"}
    )
    return folder


def write_llama_checkpoint(folder, seed=0, cached=False, **changes):
    """The generative model that it is made from is left in its folder `base`."""
    base = write_generative(folder / "base", seed, **changes)
    tokens = write_prompt_files(base, folder)
    generator = torch.Generator().manual_seed(seed + 1)
    stored = load_file(base / "model.safetensors")
    embedding = stored["model.embed_tokens.weight"]
    save_file({"weight": stored.pop("lm_head.weight", embedding)[tokens.token_ids]}, folder / "readout.safetensors")
    added = 0.2 * torch.randn(tokens.vocabulary - len(embedding), embedding.shape[1], generator=generator)
    stored["model.embed_tokens.weight"] = torch.cat([embedding, added.bfloat16()])
    tensors = {f"language_{name}": tensor for name, tensor in stored.items()}
    shard = "model-00001-of-00001.safetensors"
    save_file(tensors, folder / shard)

    (folder / "locate-span").mkdir()
    write_locate_tensors(folder, {name: tensor.shape for name, tensor in tensors.items()}, generator)
    files = {
        "config.json": json.loads((base / "config.json").read_text()) | {"vocab_size": tokens.vocabulary},
        "model.safetensors.index.json": {"weight_map": dict.fromkeys(tensors, shard)},
        "decision_config.json": {
            "format_version": 2,
            "codes": tokens.codes,
            "token_ids": tokens.token_ids,
            "temperature": TEMPERATURE,
            "attention_mode": "noncausal_cached_state" if cached else "noncausal_full_attention",
            "trained_by": "tamis",
        },
        "locate-span/locate_config.json": locate_config(folder, tokens.locate_id),
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
