"""Undoes an HTTP body's chunking and compression in bounded memory, and tells a whole body from a cut one.

FastWARC unpacks a body whole, whatever its size, and gives nothing of a cut one. urllib3 takes a cut one for whole.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import brotli
import pyzstd
from zlib_ng import zlib_ng as zlib  # As fast as FastWARC's own, which Python's is not.

from streams.messages import BadRecord

MAX_CODINGS = 5
MAX_MEMBERS = 10_000
STEP_BYTES = 64 << 10

_DECODING_ERRORS: tuple[Any, ...] = (zlib.error, brotli.error, pyzstd.ZstdError)
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*+(?:;[^\r\n]*+)?\r?\n")
_LINE_END = re.compile(rb"\r?\n")
_GZIP_MEMBER = re.compile(rb"\x1f(?:\x8b|\Z)")
_ZSTD_FRAME = re.compile(rb"[\x28\x50-\x5f]")
_MARKUP = re.compile(rb"\xef\xbb\xbf|\xff\xfe|\xfe\xff|\s*+<")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class Body(NamedTuple):
    content: bytes
    truncated: bool = False


def decode_body(stored: bytes, encodings: str, limit: int) -> Body:
    """Stops once it has `limit` bytes, so content of that length or more is only a start. Raises BadRecord.

    `encodings` lists the values of Content-Encoding, then of Transfer-Encoding. Crawlers often store a body dechunked
    or unzipped, and keep the headers that say otherwise.
    """
    names = re.findall(r"[\w-]+", encodings.lower())
    content, truncated = _dechunk(stored) if "chunked" in names else Body(stored)
    decoders = [_DECODERS[name] for name in reversed(names) if name in _DECODERS]
    if len(decoders) > MAX_CODINGS:
        raise BadRecord(f"the body is compressed more than {MAX_CODINGS} times over")
    failed = False
    for decode in decoders:
        if not 0 < len(content) < limit:
            break
        try:
            decoded = decode(content, limit)
        except _DECODING_ERRORS:
            failed = True
            continue
        if decoded.truncated and _MARKUP.match(
            content
        ):  # Brotli and deflate have no signature: text can pass for them.
            break
        content, truncated, failed = decoded.content, truncated or decoded.truncated, False
    if failed and not _MARKUP.match(content) and _CONTROL.search(content, 0, 1024):
        raise BadRecord("the body is damaged, or not compressed as its Content-Encoding says")
    return Body(content, truncated)


def _dechunk(body: bytes) -> Body:
    if not _CHUNK_SIZE.match(body):
        return Body(body)
    content, position = bytearray(), 0
    while line := _CHUNK_SIZE.match(body, position):
        if not (size := int(line[1], 16)):
            return Body(bytes(content))
        end = min(line.end() + size, len(body))
        content += body[line.end() : end]
        if not (line_end := _LINE_END.match(body, end)):
            break
        position = line_end.end()
    return Body(bytes(content), truncated=True)


def _members(
    new_decompressor: Callable[[], Any], next_member: re.Pattern[bytes] | None, body: bytes, limit: int
) -> Body:
    """Several members may follow each other. Anything else after one is ignored, as browsers ignore it."""
    parts: list[bytes] = []
    size = position = 0
    for _ in range(MAX_MEMBERS):
        decompressor = new_decompressor()
        while not decompressor.eof and position < len(body) and size < limit:
            piece = body[position : position + STEP_BYTES]
            parts.append(decompressor.decompress(piece, limit - size))
            size += len(parts[-1])
            position += len(piece) - len(decompressor.unused_data)
        if size >= limit or not (decompressor.eof and next_member and next_member.match(body, position)):
            return Body(b"".join(parts), truncated=not decompressor.eof)
    raise BadRecord(f"the body is compressed in more than {MAX_MEMBERS:,} pieces")


def _deflate(body: bytes, limit: int) -> Body:
    """The standard asks for zlib's wrapper, and many servers leave it out."""
    is_wrapped = body[0] & 0x0F == zlib.DEFLATED and (len(body) == 1 or int.from_bytes(body[:2]) % 31 == 0)
    window_bits = zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS
    return _members(partial(zlib.decompressobj, window_bits), None, body, limit)


def _brotli(body: bytes, limit: int) -> Body:
    decompressor = brotli.Decompressor()
    parts: list[bytes] = []
    size = 0
    while size < limit and (part := decompressor.process(b"" if parts else body, output_buffer_limit=limit - size)):
        parts.append(part)
        size += len(part)
        if decompressor.is_finished():
            break
    return Body(b"".join(parts), truncated=not decompressor.is_finished())


_gzip = partial(_members, partial(zlib.decompressobj, 16 + zlib.MAX_WBITS), _GZIP_MEMBER)
_DECODERS: dict[str, Callable[[bytes, int], Body]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": partial(_members, pyzstd.ZstdDecompressor, _ZSTD_FRAME),
}
