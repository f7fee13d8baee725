"""Text to vectors, by a pretrained encoder: its token embeddings summed by rarity, and its layers on a short text."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from model_runtime.protocol import ModelError
from model_runtime.student.layers import Layers

DEFAULT_ENCODER = "ibm-granite/granite-embedding-107m-multilingual@d6cffd338414d6a1c1f5decfad5fec62eebc90d5"
TABLE_SUFFIX = "word_embeddings.weight"
STORED_TYPES = {"F32": "<f4", "BF16": "<u2"}
CHUNK_CHARS = 4_000
COMMON_SHARE = 0.008
"""A vocabulary lists its tokens roughly from the commonest down. So much of it is taken for function words."""

START, END, UNKNOWN = 0, 2, 3
"""The default encoder's special tokens."""
ATTENTION_HEADS, DEPTH = 12, 6
GIST_TOKENS = 62
LINE_MARK = "\uf0b7"
"""Word's bullet, which is one token. It stands in for the line breaks that SentencePiece would take for spaces."""


class Embedded(NamedTuple):
    vector: np.ndarray
    """Of length 1, or 0 for a blank text."""
    rare: dict[int, int]
    """How often each token occurs that is not a common one."""
    tokens: int


def open_encoder(name: str) -> "Encoder":
    """`name` is `HUB_ID@REVISION` or a folder, with `tokenizer.json` and a BERT-style `model.safetensors`."""
    return Granite() if name == DEFAULT_ENCODER else TableEncoder(name)


class Encoder:
    def __init__(self, name: str) -> None:
        self.name = name
        with _loading(name):
            self._tensors = _map_tensors(_find(name, "model.safetensors"))
            tables = [tensor for key, tensor in self._tensors.items() if key.endswith(TABLE_SUFFIX)]
            if not tables:
                raise ValueError(f"it has no float32 or bfloat16 tensor {TABLE_SUFFIX}")
        self._table = tables[0]

    def tokenize(self, text: str) -> list[int]:
        raise NotImplementedError

    def gist(self, text: str) -> np.ndarray:
        raise NotImplementedError

    def rows(self, ids: np.ndarray) -> np.ndarray:
        """The tokens' embeddings."""
        return _as_float32(self._table[ids])

    def embed(self, text: str) -> Embedded:
        counts: Counter[int] = Counter()
        for start in range(0, len(text), CHUNK_CHARS):
            counts.update(self.tokenize(text[start : start + CHUNK_CHARS].lower()))
        common = COMMON_SHARE * len(self._table)
        ids = np.fromiter(counts, np.intp)
        weights = np.fromiter(counts.values(), np.float32) * (ids / (ids + common)).astype(np.float32)
        total = np.einsum("t,tw->w", weights, self.rows(ids))
        rare = {token: count for token, count in counts.items() if token > common}
        return Embedded(total / (np.linalg.norm(total) or 1), rare, counts.total())


class TableEncoder(Encoder):
    """Any encoder, read for its token embeddings alone."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        with _loading(name):
            self._tokenizer = Tokenizer.from_file(str(_find(name, "tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids


class Granite(Encoder):
    """The default encoder, whose layers run too. SentencePiece reads a page ten times as fast as `tokenizers` does."""

    def __init__(self) -> None:
        super().__init__(DEFAULT_ENCODER)
        with _loading(self.name):
            self._pieces = SentencePieceProcessor(str(_find(self.name, "sentencepiece.bpe.model")))
        self._layers = Layers(self.layer_weights(), ATTENTION_HEADS, DEPTH)

    def tokenize(self, text: str) -> list[int]:
        return _renumbered(self._pieces.encode_as_numpy(text)).tolist()

    def tokenize_lines(self, text: str) -> np.ndarray:
        """With END after each line that is not blank. A call for each line would take twice as long."""
        pieces = self._pieces.encode_as_numpy(f" {LINE_MARK} ".join([*text.splitlines(), ""]))
        is_mark = pieces == self._pieces.piece_to_id(f"▁{LINE_MARK}")
        ends_blank_line = is_mark & np.append(True, is_mark[:-1])
        return np.where(is_mark, END, _renumbered(pieces))[~ends_blank_line]

    def tokenize_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Offsets count code points."""
        encoded = self._pieces.encode_as_offset_mapping(text)
        return _renumbered(np.array(encoded["ids"])).tolist(), encoded["offsets"]

    def gist(self, text: str) -> np.ndarray:
        """What the start of a text means, as a vector of length 1."""
        ids = [START, *self.tokenize(text[:CHUNK_CHARS])[:GIST_TOKENS], END]
        vector = self._layers(self.rows(np.array(ids)))[0]
        return vector / np.sqrt((vector * vector).sum())

    def layer_weights(self) -> dict[str, np.ndarray]:
        return {key: _as_float32(tensor) for key, tensor in self._tensors.items() if tensor is not self._table}


def _renumbered(pieces: np.ndarray) -> np.ndarray:
    """XLM-R's table has one more special token than its SentencePiece model, and the unknown token elsewhere."""
    return np.where(pieces, pieces + 1, UNKNOWN)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client, its HTTP library and the tokenizers each raise their own.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot load the student's encoder {name}: {cause}") from None


def _find(name: str, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file)
    repository, _, revision = name.partition("@")
    if not revision:
        raise ValueError("give a folder that exists, or HUB_ID@REVISION")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file, revision=revision))


def _map_tensors(path: Path) -> dict[str, np.ndarray]:
    """Mapped, where safetensors would copy the whole table: only the rows of tokens that occur are ever read."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    stored = np.asarray(np.memmap(path, np.uint8, "r", start))
    return {
        key: stored[slice(*entry["data_offsets"])].view(STORED_TYPES[entry["dtype"]]).reshape(entry["shape"])
        for key, entry in header.items()
        if entry.get("dtype") in STORED_TYPES
    }


def _as_float32(values: np.ndarray) -> np.ndarray:
    """numpy has no bfloat16, which is the upper half of a float32."""
    return (values.astype(np.uint32) << 16).view(np.float32) if values.dtype == np.uint16 else values
