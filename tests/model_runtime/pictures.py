"""Images for tests, made without the code under test."""

import base64
import io
import struct
import zlib

import numpy as np
from PIL import Image


def patchwork(width, height, seed=0):
    """Blocks of colour, so that every part of the image differs from every other."""
    colours = np.random.default_rng([seed, width, height]).integers(0, 256, (height // 13 + 1, width // 11 + 1, 3))
    return Image.fromarray(colours.astype(np.uint8)).resize((width, height), Image.Resampling.NEAREST)


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def as_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def picture(width, height, kind="PNG", seed=0):
    return as_url(saved(patchwork(width, height, seed), kind), f"image/{kind.lower()}")


def cut_short():
    """A PNG whose header is good."""
    return as_url(saved(patchwork(200, 200))[:-300])


def png_of(width, height, *chunks):
    """A PNG that claims this size and holds hardly any pixels. Each chunk is its type and then its content."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0), *chunks, b"IDAT" + zlib.compress(b"0")]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
