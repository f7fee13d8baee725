"""The first pass over a file: all that is needed of each page to find its duplicates and to rank its copies."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from rensa import RMinHash

from policies.sites.names import normal_url
from tamis.corpus.export.pages import Page, Survey, read_pages
from tamis.corpus.export.settings import ACTIONS, ExportSettings
from tamis.corpus.export.shingles import SAMPLE_SIZE, shingle_hashes, split_words
from tamis.evaluation.stored import encode

SIGNATURE_SIZE = 128
SEED = 1
LEAST_RECALL = 0.9
"""The chance that two pages share a band, if they are only just similar enough."""
BATCH_PAGES = 1024

COLUMNS = pa.schema(
    {
        "id_hash": pa.int64(),
        "digest": pa.binary(),
        "action_rank": pa.int8(),
        "canonical_rank": pa.int8(),
        "words": pa.int64(),
        "is_markdown": pa.bool_(),
        "fetched_at": pa.string(),
        "url_length": pa.int32(),
    }
)


class Sketches(NamedTuple):
    """Of a batch of pages."""

    pages: pa.RecordBatch
    names: list[bytes]
    """Each page's `id`, `url` and `source`, as JSON."""
    samples: list[bytes]
    """Each page's lowest shingle hashes. Empty if it can only be an exact duplicate."""
    bands: np.ndarray
    """A row for each page, with a hash of each band of its MinHash signature."""


def band_count(similarity: float) -> int:
    """The fewest that reach LEAST_RECALL, since more bands bring more pages to compare. It is 16 for 0.8."""
    return next(
        bands
        for bands in range(1, SIGNATURE_SIZE + 1)
        if 1 - (1 - similarity ** (SIGNATURE_SIZE // bands)) ** bands >= LEAST_RECALL
    )


def sketch_file(settings: ExportSettings, path: str) -> Iterator[Sketches | Survey]:
    """The sketches of the file's pages, and last its survey."""
    survey = Survey()
    pages = read_pages(path, settings.action, survey)
    sketched = (_sketch(page, digest, settings.dedup == "near") for page, digest in pages)
    while batch := list(islice(sketched, BATCH_PAGES)):
        rows, names, samples, signatures = zip(*batch, strict=True)
        bands = _band_hashes(np.array(signatures), band_count(settings.similarity))
        yield Sketches(pa.RecordBatch.from_pylist(list(rows), COLUMNS), list(names), list(samples), bands)
    yield survey


def _sketch(page: Page, digest: bytes, near: bool) -> tuple[dict[str, Any], bytes, bytes, np.ndarray]:
    words = split_words(page.text or "") if near else []
    row = {
        "id_hash": int.from_bytes(hashlib.sha256(str(page.id).encode()).digest()[:8], signed=True),
        "digest": digest,
        "action_rank": ACTIONS.index(page.action),
        "canonical_rank": _canonical_rank(page),
        "words": len(words),
        "is_markdown": page.text_format == "markdown",
        "fetched_at": page.fetched_at,
        "url_length": len(page.url) if page.url else None,
    }
    name = encode({"id": str(page.id), "url": page.url or "", "source": page.place})
    hashes = shingle_hashes(words)
    ends = np.array([0, len(hashes)], np.uint64)
    matrix = RMinHash.digest_matrix_from_flat_token_hashes(hashes.astype(np.uint64), ends, SIGNATURE_SIZE, SEED)
    return row, name, hashes[:SAMPLE_SIZE].tobytes(), np.array(matrix.to_rows()[0], np.uint64)


def _canonical_rank(page: Page) -> int:
    """0 unless it has another canonical URL: 1 for its own address, as with `www.` or a final slash, and else 2."""
    if not (page.url and page.canonical_url) or page.url == page.canonical_url:
        return 0
    own, canonical = ((normal_url(url) or url).rstrip("/") for url in (page.url, page.canonical_url))
    return 1 if own == canonical else 2


def _band_hashes(signatures: np.ndarray, count: int) -> np.ndarray:
    width = SIGNATURE_SIZE // count
    weights = np.random.default_rng(SEED).integers(1 << 64, size=width, dtype=np.uint64) | 1
    return signatures[:, : count * width].reshape(-1, count, width) @ weights
