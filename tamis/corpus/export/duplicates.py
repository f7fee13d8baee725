"""Finds the duplicates among all pages. DuckDB does the sorting and grouping, and spills to a scratch folder."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import duckdb
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from streams.pool import usable_cores
from tamis.corpus.export.matching import Buckets, PageStore, near_duplicates
from tamis.corpus.export.settings import ExportSettings
from tamis.corpus.export.sketches import COLUMNS, Sketches, band_count

Database = duckdb.DuckDBPyConnection

BATCH_ROWS = 8192
MB_PER_THREAD = 256
BEST_FIRST = """
    action_rank, canonical_rank, words DESC, is_markdown DESC, left(fetched_at, 10) DESC NULLS LAST,
    url_length NULLS LAST, fetched_at DESC NULLS LAST, key
"""
"""The rule for which copy is kept. Keys follow the order of the input."""
_NEAR = pa.schema({"key": pa.int64(), "kept": pa.int64(), "similarity": pa.float64()})


class KeptCopy(BaseModel):
    id: str
    url: str
    source: str


class Removed(KeptCopy):
    """A line of `--removed`."""

    match: Literal["exact", "near"]
    similarity: float
    kept: KeptCopy


@contextmanager
def find_duplicates(sketches: Iterable[Sketches], settings: ExportSettings, scratch: Path) -> Iterator["Duplicates"]:
    options: dict[str, Any] = {
        "memory_limit": f"{settings.memory_mb}MiB",
        "threads": max(1, min(settings.workers or usable_cores(), settings.memory_mb // MB_PER_THREAD)),
        "temp_directory": str(scratch / "spill"),
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    bands = [f"band_{number}" for number in range(band_count(settings.similarity) if settings.dedup == "near" else 0)]
    with duckdb.connect(config=options) as database, (scratch / "pages").open("w+b") as page_file:
        store = PageStore(page_file)
        try:
            database.execute("SET enable_progress_bar = false")
            _store_pages(database, sketches, store, bands)
            _find_exact(database)
            _find_shared_buckets(database, bands)
            with (scratch / "buckets").open("w+b") as bucket_file:
                found = near_duplicates(_bucketed_pages(database), store, Buckets(bucket_file), settings.similarity)
                _store_near(found, scratch / "near.parquet")
            database.read_parquet(str(scratch / "near.parquet")).create_view("near")
            _join_removals(database)
            yield Duplicates(database, store)
        except duckdb.OutOfMemoryException:
            raise ValueError("finding duplicates ran out of room: raise --memory-mb, or free space in TMPDIR") from None
        except duckdb.IOException as error:
            raise OSError(str(error)) from None


class Duplicates:
    def __init__(self, database: Database, store: PageStore) -> None:
        self._database, self._store = database, store

    def counts(self) -> dict[str, int]:
        """Of the removed pages, by `exact` and `near`."""
        return dict(self._database.sql("SELECT match, count(*) FROM removed GROUP BY match").fetchall())

    def repeated_ids(self) -> int:
        """How many kept pages have the id of another."""
        query = "SELECT count(*) - count(DISTINCT id_hash) FROM pages ANTI JOIN removed USING (key)"
        return self._database.sql(query).fetchall()[0][0]

    def copies(self) -> Iterator[np.ndarray]:
        """For each page, in input order and in batches: how many pages it stands for, or 0 if it is removed."""
        query = """
            SELECT CASE WHEN removed.key IS NULL THEN 1 + coalesce(replaced, 0) ELSE 0 END
            FROM pages
            LEFT JOIN removed USING (key)
            LEFT JOIN (SELECT kept AS key, count(*) AS replaced FROM removed GROUP BY kept) USING (key)
            ORDER BY key
        """
        for batch in self._database.sql(query).to_arrow_reader(BATCH_ROWS):
            yield batch.column(0).to_numpy()

    def removed_lines(self) -> Iterator[bytes]:
        query = "SELECT key, kept, match, round(similarity, 3) FROM removed ORDER BY key"
        for key, kept, match, similarity in _rows(self._database, query):
            page, best = (orjson.loads(self._store.name(named)) for named in (key, kept))
            yield orjson.dumps(page | {"match": match, "similarity": similarity, "kept": best}) + b"\n"


def _store_pages(database: Database, sketches: Iterable[Sketches], store: PageStore, bands: list[str]) -> None:
    added = {"key": pa.int64(), "has_shingles": pa.bool_()} | dict.fromkeys(bands, pa.uint64())
    schema = pa.schema([*COLUMNS, *added.items()])
    database.from_arrow(schema.empty_table()).create("pages")
    for batch in sketches:
        keys, has_shingles = store.append(batch.samples, batch.names), list(map(bool, batch.samples))
        columns = [*batch.pages.columns, keys, has_shingles, *batch.bands.T[: len(bands)]]
        database.from_arrow(pa.table(columns, schema=schema)).insert_into("pages")


def _find_exact(database: Database) -> None:
    """`ranked` has every page, with the best page of the same text as its `original`."""
    database.execute(f"""
        CREATE TABLE ranked AS
        SELECT key, rank, first_value(key) OVER (PARTITION BY digest ORDER BY rank) AS original
        FROM (SELECT key, digest, row_number() OVER (ORDER BY {BEST_FIRST}) AS rank FROM pages)
    """)


def _find_shared_buckets(database: Database, bands: list[str]) -> None:
    """A bucket is one value of one band. Only those with several pages get a number, and rows in `members`."""
    database.execute(f"""
        CREATE TABLE originals AS
        SELECT {", ".join(["key", "rank", *bands])} FROM ranked JOIN pages USING (key)
        WHERE key = original AND has_shingles
    """)
    database.execute("CREATE TABLE members (rank BIGINT, key BIGINT, bucket BIGINT)")
    for band in bands:
        database.execute(f"""
            INSERT INTO members
            SELECT rank, key, bucket + (SELECT coalesce(max(bucket), 0) FROM members)
            FROM originals JOIN (
                SELECT {band}, row_number() OVER () AS bucket FROM originals GROUP BY {band} HAVING count(*) > 1
            ) USING ({band})
        """)
    database.execute("DROP TABLE originals")


def _bucketed_pages(database: Database) -> Iterator[tuple[int, list[int]]]:
    rows = _rows(database, "SELECT key, bucket FROM members ORDER BY rank, bucket")
    for key, members in groupby(rows, itemgetter(0)):
        yield key, [bucket for _, bucket in members]


def _store_near(found: Iterator[tuple[int, int, float]], path: Path) -> None:
    with pq.ParquetWriter(path, _NEAR) as writer:
        while rows := list(islice(found, BATCH_ROWS)):
            writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), _NEAR))


def _join_removals(database: Database) -> None:
    """The exact copies of a near duplicate go with it, for the same kept page."""
    database.execute("""
        CREATE TABLE removed AS
        SELECT ranked.key, coalesce(kept, original) AS kept, coalesce(similarity, 1) AS similarity,
            CASE WHEN kept IS NULL THEN 'exact' ELSE 'near' END AS match
        FROM ranked LEFT JOIN near ON near.key = original
        WHERE ranked.key != original OR kept IS NOT NULL
    """)


def _rows(database: Database, query: str) -> Iterator[tuple[Any, ...]]:
    for batch in database.sql(query).to_arrow_reader(BATCH_ROWS):
        yield from zip(*(column.to_numpy(zero_copy_only=False).tolist() for column in batch.columns), strict=True)
