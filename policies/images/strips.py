"""Cuts a tall image into strips, since the model would shrink the whole of it until no word could be read."""

import io
import struct
import zlib
from typing import TYPE_CHECKING, NamedTuple

from model_runtime.images import (
    MAX_IMAGE_BYTES,
    MAX_IMAGE_PIXELS,
    ImageError,
    check_aspect_ratio,
    data_url,
    decode_image,
)

if TYPE_CHECKING:
    from PIL import Image

MODEL_PIXELS = 1_638_400
"""Decider shrinks a larger image to this area."""
OVERLAP = 0.04
"""The share of a strip that the next one repeats, so that a line of text is whole in one of them."""
TALLEST_WHOLE = 1.5
"""Height over width. A photograph or a sheet of paper is not cut."""
TALLEST_STRIP = 16
_PNG = b"\x89PNG\r\n\x1a\n"


class Strips(NamedTuple):
    urls: list[str]
    """Data URLs, from the top down."""
    is_whole: bool


def cut_into_strips(data: bytes, limit: int) -> Strips:
    """At most `limit` of them. An image that needs no cutting keeps its bytes. Raises ImageError."""
    image, is_whole = decode_top(data, limit)
    width, height = image.size
    rows = _strip_rows(width, height) if is_whole else min(height, _tall_strip_rows(width))
    check_aspect_ratio(width, rows)  # The model would refuse the record's other images with it.
    if rows == height and is_whole and not data.startswith(b"BM"):
        return Strips([data_url(data)], True)
    step = rows - int(rows * OVERLAP)
    tops = range(0, height - rows + step, step)
    urls = [jpeg_url(image.crop((0, top, width, min(top + rows, height)))) for top in tops[:limit]]
    return Strips(urls, is_whole and len(tops) <= limit)


def decode_top(data: bytes, strips: int) -> tuple["Image.Image", bool]:
    """The image, or at least so many strips of it, and whether that is all of it. Raises ImageError."""
    if data.startswith(b"BM"):
        return _decode_bmp(data, strips)
    if data.startswith(_PNG) and len(data) > 33:
        width, height, is_interlaced = struct.unpack_from(">II4x?", data, 16)
        if not is_interlaced and (rows := _rows_wanted(width, height, strips)) < height:
            return decode_image(_png_top(data, rows)), False
    return decode_image(data), True


def jpeg_url(image: "Image.Image", quality: int = 92) -> str:
    """PNG takes ten times as long to write. Colour is kept at full resolution, for the sake of small text."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality, subsampling=0)
    return data_url(file.getvalue())


def _strip_rows(width: int, height: int) -> int:
    return height if height <= TALLEST_WHOLE * width else min(height, _tall_strip_rows(width))


def _tall_strip_rows(width: int) -> int:
    """As many as the model reads at full size. A wide image gives squares, which it reads 1,280 pixels across."""
    return min(max(width, MODEL_PIXELS // width), TALLEST_STRIP * width)


def _rows_wanted(width: int, height: int, strips: int) -> int:
    if not width or width * width > MAX_IMAGE_PIXELS:
        return height
    return min(height, strips * _strip_rows(width, height), MAX_IMAGE_PIXELS // width)


def _png_top(data: bytes, rows: int) -> bytes:
    """A PNG's rows are stored from the top, so a decoder that is told of fewer never inflates the rest."""
    chunks = [_PNG, _png_chunk(b"IHDR", data[16:20] + struct.pack(">I", rows) + data[24:29])]
    start, end = 33, min(len(data), MAX_IMAGE_BYTES - 32)
    last = start
    for _ in range(MAX_IMAGE_BYTES >> 8):  # Writers make chunks of 8 KiB or more.
        if start + 12 > end:
            break
        last, start = start, start + 12 + int.from_bytes(data[start : start + 4])
    chunks += [data[33:last], _png_chunk(data[last + 4 : last + 8], data[last + 8 : min(start - 4, end)])]
    return b"".join([*chunks, _png_chunk(b"IEND", b"")])


def _png_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def _decode_bmp(data: bytes, strips: int) -> tuple["Image.Image", bool]:
    """Crawl4AI saved a full page as a BMP of 24 bits until March 2026. Only the rows that are wanted are copied."""
    from PIL import Image

    if len(data) > 54:
        offset, header_bytes, width, height, bits, compression = struct.unpack_from("<IIii2xHI", data, 10)
        stride = (3 * width + 3) // 4 * 4
        end = offset + stride * height
        if header_bytes >= 40 and (bits, compression) == (24, 0) and 0 < width < 65_500 and height > 0:
            rows = _rows_wanted(width, height, strips)
            if end > len(data) or rows * width > MAX_IMAGE_PIXELS:
                raise ImageError(f"the image is cut short, or over the limit of {MAX_IMAGE_PIXELS:,} pixels")
            pixels = data[end - stride * rows : end]  # The bottom row comes first.
            return Image.frombytes("RGB", (width, rows), pixels, "raw", "BGR", stride, -1), rows == height
    raise ImageError("not a PNG, JPEG or WebP image")
