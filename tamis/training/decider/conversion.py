"""A generative model as an untrained Decider checkpoint."""

import re
from collections.abc import Iterator
from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

from model_runtime.decider.checkpoint import ATTENTION_MODES, PROCESSOR_CONFIG, READOUT
from model_runtime.decider.geometry import Family
from model_runtime.decider.template import PromptTokens, write_prompt_files
from model_runtime.protocol import ModelError
from tamis.training.decider.changes import STORED
from tamis.training.decider.files import (
    DECISION_CONFIG,
    INDEX,
    OPTIONAL_FILES,
    copy_files,
    read_json,
    write_json,
    write_tensors,
)
from tamis.training.decider.network import EMBEDDING
from tamis.training.decider.sink import add_sink
from tamis.training.devices import Placement

OUTPUT_LAYER = "lm_head.weight"
SEPARATOR_TEXT, MARKER_TEXT = "\n\n", "\nAnswer:"
"""A new token starts from the mean embedding of the text that would stand in its place."""


def is_decider(folder: Path) -> bool:
    return (folder / "joint_config.json").exists() or (folder / DECISION_CONFIG).exists()


def check_generative(base: Path, name: str) -> None:
    try:
        config = (base / "config.json").read_text("utf-8-sig")
        Family.model_validate_json(config).geometry.model_validate_json(config)
    except FileNotFoundError:
        raise ModelError(f"{name} has no config.json: the base is Decider, or a Qwen3.5 or Llama model") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
        raise ModelError(f"{name} is no Qwen3.5 or Llama model that Tamis can run ({cause})") from None


def convert(base: Path, name: str, placement: Placement, folder: Path) -> None:
    """Of the output layer, only the rows of the option codes are kept, as the readout."""
    tokens = write_prompt_files(base, folder)
    copy_files(base, folder, OPTIONAL_FILES)
    if not (folder / PROCESSOR_CONFIG).exists() and (base / "preprocessor_config.json").exists():
        processor = read_json(base / "preprocessor_config.json")
        # Its limit on pixels is for a model that reads one large image. Decider's takes 1,600 tokens at most.
        write_json(folder / PROCESSOR_CONFIG, {"image_processor": processor | {"size": {}}})

    config = read_json(base / "config.json")
    text_config = config.get("text_config", config)
    sources = _shards(base, name)
    shards: dict[str, str] = {}
    code_rows: dict[str, Tensor] = {}
    for number, source in enumerate(sources, 1):
        tensors = dict(_read_renamed(source))
        code_rows |= {key: tensors[key][tokens.token_ids] for key in (OUTPUT_LAYER, EMBEDDING) if key in tensors}
        tensors.pop(OUTPUT_LAYER, None)
        if EMBEDDING in tensors:
            tensors[EMBEDDING] = _with_new_tokens(tensors[EMBEDDING], tokens, base)
            text_config["vocab_size"] = len(tensors[EMBEDDING])
        if tensors:
            shard = f"model-{number:05}-of-{len(sources):05}.safetensors"
            write_tensors(folder / shard, tensors)
            shards |= dict.fromkeys(tensors, shard)

    tied = config.get("tie_word_embeddings", text_config.get("tie_word_embeddings"))
    if (readout := code_rows.get(EMBEDDING if tied else OUTPUT_LAYER)) is None:
        raise ModelError(f"{name} has no output layer: it is not a generative model")
    write_tensors(folder / READOUT, {"weight": readout})
    write_json(folder / INDEX, {"metadata": {}, "weight_map": shards})
    architectures = {"llama": "LlamaModel", "qwen3_5": "Qwen3_5Model", "qwen3_5_text": "Qwen3_5TextModel"}
    write_json(folder / "config.json", config | {"architectures": [architectures[config["model_type"]]]})
    decision = {
        "format_version": 2,
        "base_model": name,
        "codes": tokens.codes,
        "token_ids": tokens.token_ids,
        "temperature": 1.0,
        "attention_mode": ATTENTION_MODES[False],
        "pooling": "last",
        "model_type": config["model_type"],
        "trained_by": "tamis",
    }
    write_json(folder / DECISION_CONFIG, decision)
    if config["model_type"] == "llama":
        add_sink(folder, placement)


def _shards(base: Path, name: str) -> list[Path]:
    files = set(read_json(base / INDEX)["weight_map"].values()) if (base / INDEX).exists() else {"model.safetensors"}
    if missing := [file for file in files if not (base / file).is_file()]:
        raise ModelError(f"{name} has no {min(missing)}: only weights in safetensors files are read")
    return [base / file for file in sorted(files)]


def _read_renamed(shard: Path) -> Iterator[tuple[str, Tensor]]:
    """Under Decider's names, and without the layers that predict further tokens."""
    try:
        tensors = load_file(shard)
    except SafetensorError as error:
        raise ModelError(f"{shard} is damaged: {error}") from None
    for name, tensor in tensors.items():
        name = re.sub(r"^model\.(?=language_model\.|visual\.)", "", name)
        name = re.sub(r"^model\.", "language_model.", name)
        if name.startswith(("language_model.", "visual.", OUTPUT_LAYER)):
            yield name, tensor.to(STORED)


def _with_new_tokens(embedding: Tensor, tokens: PromptTokens, base: Path) -> Tensor:
    tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
    missing = max(0, tokens.vocabulary - len(embedding))
    grown = torch.cat([embedding, embedding.new_zeros(missing, embedding.shape[1])])
    for token, text in (tokens.separator_id, SEPARATOR_TEXT), (tokens.marker_id, MARKER_TEXT):
        if tokenizer.id_to_token(token) is None:
            grown[token] = embedding[tokenizer.encode(text, add_special_tokens=False).ids].float().mean(0)
    return grown
