"""Finds the images that a text holds in base64, by their first bytes, whichever format's JSON is around them."""

import re
from collections.abc import Iterator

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
_START = re.compile("|".join([r"data:image\\*+/(?!svg)[\w.+-]{1,20};base64,", *_SIGNATURES.values()]))
# JSON may escape a slash, once for each string that it is inside. MIME and PEM wrap lines at 76 and 64 characters.
_BASE64 = re.compile(
    r"(?:(?:[A-Za-z0-9+/]{76}|[A-Za-z0-9+/]{64})(?:\r?\n|(?:\\++r)?\\++n))*+(?:[A-Za-z0-9+/_-]++|\\++/)*+=*+"
)
_OPENS_VALUE = re.compile(r"""(?:^|[:\[,]\s*b?)\\*["']\Z""")
_CLOSES_VALUE = re.compile(r"""(?:\\++n)?\\*+["']""")
_ESCAPES = re.compile(r"\\++[rn]?")
_IMAGE_URL_PART = re.compile(r'(?<="type":"image)_url(?=")')


def take_images(text: str) -> tuple[str, list[str]]:
    """The text with a placeholder for each image, and the images. One that was masked earlier is an empty string."""
    spans = list(_spans(text))
    images = [_unescaped(text[start:end]) for start, end in spans]
    images += [""] * text.count(MASK)
    if spans:  # A hosted model would look for an image in a part that still had this type.
        text = _IMAGE_URL_PART.sub("", _replaced(text, spans, PLACEHOLDER))
    return text, images


def mask_images(text: str) -> str:
    return _replaced(text, list(_spans(text)), MASK)


def _spans(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while found := _START.search(text, position):
        start = found.start()
        encoded = _BASE64.match(text, found.end() if found[0].startswith("data:") else start)
        assert encoded
        position = end = max(encoded.end(), start + 1)
        before = text[max(0, start - 24) : start]
        if before.endswith("\\"):  # It escapes the slash that starts a JPEG.
            start, before = start - len(before) + len(before.rstrip("\\")), before.rstrip("\\")
        # A preview may end inside an image.
        is_value = (not start or _OPENS_VALUE.search(before)) and (end == len(text) or _CLOSES_VALUE.match(text, end))
        follows_word = before[-1:].isalnum() and not before.endswith("\\n")
        if not follows_word and encoded.end() - encoded.start() >= (LEAST_CHARS if is_value else LEAST_INLINE_CHARS):
            yield start, end


def _replaced(text: str, spans: list[tuple[int, int]], marker: str) -> str:
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return marker.join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _unescaped(image: str) -> str:
    return _ESCAPES.sub("", image) if "\\" in image else image
