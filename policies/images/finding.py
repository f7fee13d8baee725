"""Finds the images that a text holds in base64, by their first bytes or by the type that is declared beside them."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from streams.agents.images import GOOGLE_KEYS, IMAGE_TYPES, images_in
from streams.agents.unread import entries
from streams.agents.values import decoded, encoded

PLACEHOLDER = "[image]"
"""Stands for an image's bytes in what the model reads."""
MASK = "[IMAGE_DATA]"
"""Stands for them in what is stored or shown to a person."""
LEAST_CHARS = 32
"""No image is shorter in base64."""
LEAST_INLINE_CHARS = 4096
"""Inside other text, such as HTML, anything shorter is an icon or a spacer, and stays text."""

_SIGNATURES = {
    "PNG": "iVBORw0KGg",
    "JPEG": r"/9j\\*+/|_9j_",
    "GIF": "R0lGOD[dl]h",
    "WebP": "UklGR.{6}XRUJQ",
    "BMP": "Qk.{6}AAAAA",
    "TIFF": "SUkqA|TU0AK",
    "AVIF and HEIC": "AAAA..Z0eXB[ho]",
}
_SIGNATURE = "|".join(_SIGNATURES.values())
_QUOTE = r"""\\*+["']"""
"""JSON adds backslashes for each string that a character is inside."""
_DATA_URL = r"data:[\w.+/\\=;-]{0,100};(?i:base64),"
_START = re.compile(rf"{_DATA_URL}|{_SIGNATURE}")  # A group around any of them slows the search.
_PREFIX = re.compile(_DATA_URL)
_IMAGE_START = re.compile(rf"(?i:data:image\\*+/(?!svg))|(?:{_DATA_URL})?(?:{_SIGNATURE})")

# A part that says it is an image, in JSON, in YAML or as Python prints it.
_ASSIGNS = rf"(?:{_QUOTE})? ?[:=] ?b?(?:{_QUOTE})? ?"
_IMAGE_TYPE = re.compile(rf"[Tt]ype{_ASSIGNS}(?:{'|'.join(IMAGE_TYPES)})\b")
_DATA_KEY = rf"data{_ASSIGNS}|base64{_ASSIGNS}|blob{_ASSIGNS}|url{_ASSIGNS}(?=data:)"
_START_OR_KEY = re.compile(rf"{_START.pattern}|{_DATA_KEY}")
_NEAR_CHARS = 200

_DIGIT = r"[A-Za-z0-9+/]"
_LINE_BREAK = r"(?:\r?\n|(?:\\++r)?\\++n)"
_LINE_WIDTHS = 60, 64, 72, 76, 80
_WRAPPED = "|".join(f"(?:{_DIGIT}{{{width}}}{_LINE_BREAK})++" for width in _LINE_WIDTHS)
# JSON writers escape these three signs: PHP's the slash, .NET's the plus and Gson the padding. So do URLs.
_BASE64 = re.compile(rf"(?:{_WRAPPED})?+(?:[A-Za-z0-9+/_-]++|\\++/|(?:\\++u00|%)2[BbFf])*+(?:=|(?:\\++u00|%)3[Dd])*+")
_OPENS_VALUE = re.compile(rf"(?:^|[:\[,]\s*b?){_QUOTE}\Z")
_CLOSES_VALUE = re.compile(rf"{_LINE_BREAK}?(?:{_QUOTE}|\Z)")
_PART = re.compile(rf'"type\\*": ?\\*"(?:{"|".join(IMAGE_TYPES)})\\*"|"(?:{"|".join(GOOGLE_KEYS)})\\*"')


def take_images(text: str) -> tuple[str, list[str]]:
    """The text with a placeholder for each image, and the images. One that was masked earlier is an empty string."""
    spans = list(_spans(text))
    images = [_unescaped(text[start:end]) for start, end in spans]
    return _replaced(text, spans, PLACEHOLDER), images + [""] * text.count(MASK)


def mask_images(text: str) -> str:
    return _replaced(text, list(_spans(text)), MASK)


def absent_images(text: str) -> list[str]:
    """An empty string for each image that JSON from `take_images` has only by its link, path or file id."""
    return ["" for _, part in entries([decoded(text)]) if _lacks_bytes(part)] if _PART.search(text) else []


def _lacks_bytes(part: Any) -> bool:
    """A listing of files that gives their media types holds no image."""
    if type(part) is not dict or not (part.get("type") in IMAGE_TYPES or any(key in part for key in GOOGLE_KEYS)):
        return False
    return bool(images_in([part])) and not any(marker in encoded(part) for marker in (PLACEHOLDER, MASK))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    starts = _START_OR_KEY if _IMAGE_TYPE.search(text) else _START
    position = 0
    while found := starts.search(text, position):
        is_key = not _START.match(text, found.start())
        start = found.end() if is_key else found.start()
        prefix = _PREFIX.match(text, start)
        digits = _BASE64.match(text, prefix.end() if prefix else start)
        assert digits
        end, size = digits.end(), digits.end() - digits.start()
        if is_key:
            is_image = size >= LEAST_CHARS and _is_declared(text, found.start(), end)
        else:
            while start > position and text[start - 1] == "\\":  # It escapes the slash that starts a JPEG.
                start -= 1
            is_image = bool(_IMAGE_START.match(text, found.start())) and _counts_as_image(text, start, end, size)
        if is_image:
            yield start, end
        position = start if is_key and not is_image else end  # The first bytes after a key may still tell.


def _is_declared(text: str, start: int, end: int) -> bool:
    """Whether the part that holds this stretch of the text has an image's type."""
    before = text[max(0, start - _NEAR_CHARS) : start].rpartition("}")[2]
    after = re.split("[{}]", text[end : end + _NEAR_CHARS])[0]
    return bool(_IMAGE_TYPE.search(before) or _IMAGE_TYPE.search(after))


def _counts_as_image(text: str, start: int, end: int, size: int) -> bool:
    """False for the end of a word, and for an icon inside other text. `size` counts the base64 alone."""
    before = text[max(0, start - 24) : start]
    if before[-1:].isalnum() and not before.endswith("\\n"):
        return False
    is_whole_value = (not start or _OPENS_VALUE.search(before)) and _CLOSES_VALUE.match(text, end)
    return size >= (LEAST_CHARS if is_whole_value else LEAST_INLINE_CHARS)


def _replaced(text: str, spans: list[tuple[int, int]], marker: str) -> str:
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return marker.join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _unescaped(image: str) -> str:
    if "\\" in image:
        image = re.sub(r"\\++(?:(u00)|[rn])?", lambda escape: "%" if escape[1] else "", image)
    return unquote(image)
