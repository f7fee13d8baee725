"""Text to a vector: a pretrained encoder's token embeddings, summed by rarity. None of its layers run."""

import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from model_runtime.protocol import ModelError

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
TABLE_SUFFIX = "word_embeddings.weight"
CHUNK_CHARS = 4_000
COMMON_SHARE = 0.008
"""A vocabulary lists its tokens roughly from the commonest down. So much of it is taken for function words."""


class Embedded(NamedTuple):
    vector: np.ndarray
    """Of length 1, or 0 for a blank text."""
    rare: dict[int, int]
    """How often each token occurs that is not a common one."""
    tokens: int


class Encoder:
    """`name` is `HUB_ID@REVISION` or a folder, with `tokenizer.json` and a BERT-style `model.safetensors`."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._table = _map_table(_find(name, "model.safetensors"))
            self._tokenizer = Tokenizer.from_file(str(_find(name, "tokenizer.json")))
        except Exception as error:  # The hub's client, its HTTP library and the tokenizer each raise their own.
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(f"cannot load the student's encoder {name}: {cause}") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def embed(self, text: str) -> Embedded:
        counts: Counter[int] = Counter()
        for start in range(0, len(text), CHUNK_CHARS):
            chunk = text[start : start + CHUNK_CHARS].lower()
            counts.update(self._tokenizer.encode(chunk, add_special_tokens=False).ids)
        common = COMMON_SHARE * len(self._table)
        ids = np.fromiter(counts, np.intp)
        weights = np.fromiter(counts.values(), np.float32) * (ids / (ids + common)).astype(np.float32)
        total = np.einsum("t,tw->w", weights, self._table[ids])
        rare = {token: count for token, count in counts.items() if token > common}
        return Embedded(total / (np.linalg.norm(total) or 1), rare, counts.total())


def _find(name: str, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file)
    repository, _, revision = name.partition("@")
    if not revision:
        raise ValueError("give a folder that exists, or HUB_ID@REVISION")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file, revision=revision))


def _map_table(path: Path) -> np.ndarray:
    """Mapped, where safetensors would copy all 384 MB: only the rows of tokens that occur are ever read."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    table = next((entry for name, entry in header.items() if name.endswith(TABLE_SUFFIX)), None)
    if table is None or table["dtype"] != "F32":
        raise ValueError(f"it has no float32 tensor {TABLE_SUFFIX}")
    return np.asarray(np.memmap(path, "<f4", "r", start + table["data_offsets"][0], tuple(table["shape"])))
