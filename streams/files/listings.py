"""Inputs that are named in a listing, such as Common Crawl's warc.paths.gz: one path or URL a line."""

import codecs
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from streams.files.folders import InputFile, check_inputs, examine, list_files
from streams.files.inputs import READ_ERRORS, decompressed, open_input
from streams.files.locations import AnyPath, base_name, is_url, join, path_text

PARALLEL_REQUESTS = 16
MAX_LINE_BYTES = 8192


def expand_listings(inputs: Iterable[AnyPath], prefix: str | None) -> list[AnyPath]:
    """With a prefix every input is a listing, and without one those named *.paths or *.paths.gz are."""
    expanded: list[AnyPath] = []
    for given in inputs:
        if prefix is None and not base_name(given).endswith((".paths", ".paths.gz")):
            expanded.append(given)
            continue
        check_inputs([given])
        for listing in list_files([given]):
            expanded += _listed_files(listing, prefix)
    return expanded


def _listed_files(listing: str, prefix: str | None) -> list[InputFile]:
    paths = []
    for line in _lines(listing):
        if is_url(line) or (prefix is None and line.startswith("/")):
            paths.append(line)
        elif prefix is None:
            raise ValueError(
                f"{path_text(listing)} lists relative paths: say where they start, as in --prefix s3://commoncrawl/"
            )
        else:
            paths.append(join(prefix or ".", line.lstrip("/")))
    if not paths:
        raise ValueError(f"{path_text(listing)} lists no file")
    first = paths[:PARALLEL_REQUESTS]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        files = list(threads.map(examine, first))
        if all(file.size is None for file in files):
            check_inputs(first[:1])  # A wrong prefix shows now, and not after a request for each of 90,000 files.
        return [*files, *threads.map(examine, paths[len(first) :])]


def _lines(listing: str) -> Iterator[str]:
    with open_input(listing) as stored:
        content = decompressed(stored)
        try:
            while line := content.readline(MAX_LINE_BYTES):
                path = line.removeprefix(codecs.BOM_UTF8).strip()
                if len(line) == MAX_LINE_BYTES or b"\0" in path or path.startswith((b"WARC/", b"{", b"<", b"PAR1")):
                    raise ValueError(f"{path_text(listing)} is not a listing, as every input is with --prefix")
                if path and not path.startswith(b"#"):
                    yield os.fsdecode(path)
        except READ_ERRORS:
            raise ValueError(f"the listing {path_text(listing)} is cut short or damaged") from None
