"""Check, decode and encode images, within limits. A string is a data URL: nothing is fetched, and no path is opened.

Pillow is imported on first use, since most runs see no image.
"""

import base64
import binascii
import io
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from PIL import Image, ImageFile

MAX_IMAGE_BYTES = 20 << 20
MAX_IMAGE_PIXELS = 50_000_000
"""Holds a 48-megapixel photograph, or a screenshot of 1,920 by 26,000."""
MAX_IMAGE_SIDE = 65_535
MAX_ASPECT_RATIO = 200
"""transformers' limit on what Decider is shown. A taller image can still be cut into strips."""
MAX_JPEG_SCANS = 100
"""An encoder writes about ten. Each takes a few bytes of the file, and a pass over all the pixels."""
PORTABLE_BYTES = 2 << 20
"""Eight such images fit, as base64, in the 32 MiB that a hosted model takes."""

DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
NOT_A_DATA_URL = "not a base64 data URL: addresses are not fetched, and paths are not opened"
_SIGNATURES = {"image/png": rb"\x89PNG\r\n\x1a\n", "image/jpeg": rb"\xff\xd8\xff", "image/webp": rb"RIFF....WEBP"}
_METADATA = b"Exif\0\0", b"eXIf", b"Raw profile type", b"adobe:ns:meta", b"Photoshop 3.0"
"""How EXIF, XMP and IPTC begin in a JPEG or a PNG. They can turn an image, or say where it was taken."""


class ImageError(ValueError):
    """The image cannot be read. The message names the cause, and holds none of the image."""


class ImageHeader(NamedTuple):
    """The size is as stored, before any EXIF rotation."""

    media_type: str
    width: int
    height: int


class _PixelBudget:
    """Caps the memory of decoding: a thread waits until its image fits beside those that others are decoding."""

    def __init__(self, pixels: int) -> None:
        self._pixels = pixels
        self.reset()

    def reset(self) -> None:
        self._free = self._pixels
        self._released = threading.Condition()
        self._next_in_line = threading.Lock()  # Or small images could keep a large one waiting for ever.

    @contextmanager
    def reserve(self, pixels: int) -> Iterator[None]:
        with self._next_in_line, self._released:
            self._released.wait_for(lambda: pixels <= self._free)
            self._free -= pixels
        try:
            yield
        finally:
            with self._released:
                self._free += pixels
                self._released.notify_all()


_BUDGET = _PixelBudget(MAX_IMAGE_PIXELS)
os.register_at_fork(after_in_child=_BUDGET.reset)  # The threads that hold a share are not in the child.


def image_bytes(source: str | bytes) -> bytes:
    """The file in a data URL, or `source` itself. As in a browser, base64 may be wrapped and may lack its padding."""
    if isinstance(source, str):
        if not (prefix := DATA_URL.match(source)):
            raise ImageError(NOT_A_DATA_URL)
        if len(source) > 2 * MAX_IMAGE_BYTES:
            raise _too_many_bytes()
        try:
            encoded = source[prefix.end() :].encode("ascii").translate(None, b" \t\r\n")
            source = binascii.a2b_base64(encoded + b"=" * (-len(encoded) % 4), strict_mode=True)
        except ValueError:
            raise ImageError("the data URL's base64 is broken") from None
    if len(source) > MAX_IMAGE_BYTES:
        raise _too_many_bytes()
    return source


def check_image(source: str | bytes) -> ImageHeader:
    """Check the format and the limits without decoding a pixel. Damage past the header shows only in decoding."""
    data = image_bytes(source)
    with _opened(data) as image:
        return ImageHeader(_media_type(data), *image.size)


def check_aspect_ratio(width: int, height: int) -> None:
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        raise ImageError(f"one side is over {MAX_ASPECT_RATIO} times as long as the other")


def decode_image(source: str | bytes, size: tuple[int, int] | None = None) -> "Image.Image":
    """The image in RGB as a browser shows it: upright, and on white where it is transparent.

    With `size`, which is as stored like the header's, it is resized bicubically before the full image is let go.
    """
    from PIL import Image

    with _opened(image_bytes(source)) as stored, _BUDGET.reserve(stored.width * stored.height):
        image, turn = _to_rgb(stored), _exif_turn(stored)
        stored.close()
        image.info = {}
        if turn is not None:
            image = image.transpose(turn)
        if size:
            image = image.resize(size if image.size == stored.size else size[::-1], Image.Resampling.BICUBIC)
        return image


def data_url(image: "bytes | Image.Image") -> str:
    """A file's bytes are checked and kept as they are. A Pillow image becomes a PNG, which loses nothing."""
    if not isinstance(image, bytes):
        image = _encode(_to_rgb(image), "PNG", compress_level=1)
    return f"data:{check_image(image).media_type};base64,{base64.b64encode(image).decode()}"


def solid_image(colour: str) -> str:
    """A data URL of one named colour, for asking a model whether it sees."""
    from PIL import Image

    return data_url(Image.new("RGB", (288, 288), colour))


def portable_image(data: bytes, size: tuple[int, int]) -> bytes:
    """A PNG or JPEG of this size that any reader shows as `decode_image` does, with none of a camera's metadata."""
    with _opened(data) as stored:
        usual = stored.format in ("PNG", "JPEG") and stored.mode == "RGB" and not stored.has_transparency_data
        fits = stored.size == size and len(data) <= PORTABLE_BYTES
    image = decode_image(data, size)  # Damage is refused here, even in a file that is sent as it is.
    if usual and fits and not any(marker in data for marker in _METADATA):
        return data
    lossless = _encode(image, "PNG", compress_level=3)
    return lossless if len(lossless) <= PORTABLE_BYTES else _encode(image, "JPEG", quality=92)


def _encode(image: "Image.Image", kind: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, icc_profile=None, **options)
    return buffer.getvalue()


def _media_type(data: bytes) -> str:
    """The bytes decide, whatever type a data URL declares."""
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return media_type
    raise ImageError("not a PNG, JPEG or WebP image" if data else "the image is empty")


@contextmanager
def _opened(data: bytes) -> Iterator["ImageFile.ImageFile"]:
    """The image with its header read and checked. Whatever Pillow raises inside the block becomes an ImageError."""
    from PIL.Image import DecompressionBombError
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile
    from PIL.WebPImagePlugin import WebPImageFile

    # Not `Image.open`, which takes a camera's JPEG with a depth map for an animation, and warns of a large image.
    readers: dict[str, Callable[[io.BytesIO], ImageFile.ImageFile]] = {
        "image/png": PngImageFile,
        "image/jpeg": JpegImageFile,
        "image/webp": WebPImageFile,
    }
    reader, file = readers[_media_type(data)], io.BytesIO(data)
    try:
        with reader(file) as image:
            _check_size(*image.size)
            if getattr(image, "is_animated", False):
                raise ImageError("an animation: send one frame")
            if reader is JpegImageFile and _count_scans(data, file.tell()) > MAX_JPEG_SCANS:
                raise ImageError(f"a JPEG of over {MAX_JPEG_SCANS} scans")
            yield image
    except ImageError:
        raise
    except DecompressionBombError:
        raise ImageError(f"the image is over the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
    except MemoryError:
        raise ImageError("there is not enough memory to decode the image") from None
    except Exception:  # Pillow raises many kinds, and some of its messages quote the file.
        raise ImageError("the image is damaged or cut short") from None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS or max(width, height) > MAX_IMAGE_SIDE:
        limit = f"{MAX_IMAGE_PIXELS:,} pixels, and {MAX_IMAGE_SIDE:,} on a side"
        raise ImageError(f"{width:,} x {height:,} pixels is over the limit of {limit}")


def _count_scans(jpeg: bytes, first_scan: int) -> int:
    """Counts start-of-scan markers up to the end-of-image marker. Compressed data can hold neither."""
    end = jpeg.find(b"\xff\xd9", first_scan)
    return 1 + jpeg.count(b"\xff\xda", first_scan, end if end >= 0 else None)


def _exif_turn(image: "Image.Image") -> "Image.Transpose | None":
    """Not `ImageOps.exif_transpose`, which fails on damaged metadata that a viewer passes over."""
    from PIL import ExifTags, Image

    turns = ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"]
    try:
        return Image.Transpose[dict(enumerate(turns, 2))[image.getexif()[ExifTags.Base.Orientation]]]
    except Exception:
        return None


def _to_rgb(image: "Image.Image") -> "Image.Image":
    """Always a new image."""
    from PIL import Image

    if image.mode in ("I", "I;16"):  # Pillow's own conversion clips 16-bit grey, to nearly all white.
        levels = [level >> 8 for level in range(2**16)]
        if (transparent := image.info.get("transparency")) is not None:
            levels[transparent] = 255
        image = image.convert("I").point(levels, "L")
        image.info.pop("transparency", None)
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    page = Image.new("RGB", image.size, "white")
    page.paste(layer, mask=layer)
    return page


def _too_many_bytes() -> ImageError:
    return ImageError(f"the image is over the limit of {MAX_IMAGE_BYTES:,} bytes")
