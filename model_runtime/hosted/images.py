"""Put a request's images in the form that a server documents, within its limits.

In every form the images come first and in order, as Decider reads them, so that `[image 1]` in the state is the first.
"""

import json
import math
import uuid
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from pydantic import JsonValue

from model_runtime.images import ImageHeader, check_image, data_url, image_bytes, portable_image

ImageForm = Literal["tamis", "perplexity", "openrouter", "typesafe", "data_urls", "base64"]
SERVER_FORMS: tuple[ImageForm, ...] = ("data_urls", "base64", "typesafe", "openrouter")
"""Tried on an unknown server: SGLang's and llama.cpp's form, Ollama's, and those of a proxy for a provider."""

TILE_SIDE = 32
MAX_TILES = 2_048
"""Perplexity's limit. Past it a request has hung for a minute, and not been refused."""
TYPESAFE_SIDES = 280, 1_568
"""The least and the most. TypeSafe refuses an image outside them, and resizes none."""
TYPESAFE_HEADERS = {"TypeSafe-Danger-Zone-Images": "true"}


class Content(NamedTuple):
    fields: dict[str, Any]
    """The state and the images, as members of the body."""
    headers: dict[str, str] = {}  # noqa: RUF012


def prepare_image(form: ImageForm, url: str) -> str:
    """The data URL to send. Raises ImageError. Another Tamis reads every image as this one does."""
    data = image_bytes(url)
    header = check_image(data)
    if form == "tamis":
        return url
    return data_url(portable_image(data, _typesafe_size(header) if form == "typesafe" else _size_in_tiles(header)))


def with_images(form: ImageForm, state: JsonValue, urls: Sequence[str]) -> Content:
    """`urls` come from `prepare_image`."""
    if form in ("tamis", "data_urls"):
        return Content({"state": state, "images": list(urls)})
    if form == "base64":
        return Content({"state": state, "images": [url.partition(",")[2] for url in urls]})
    if form == "typesafe":
        # The placeholders are random, since the server replaces them wherever a text has them.
        assets = {f"<image:{uuid.uuid4().hex}>": _asset(url) for url in urls}
        return Content({"state": [*assets, state], "assets": assets}, TYPESAFE_HEADERS)
    if form == "openrouter" and not isinstance(state, str):  # Beside images, it takes text as plain strings only.
        state = json.dumps(state, ensure_ascii=False)
    return Content({"state": [*({"type": "image_url", "image_url": {"url": url}} for url in urls), state]})


def _asset(url: str) -> dict[str, str]:
    prefix, _, encoded = url.partition(",")
    return {"type": "image", "format": "png" if "png" in prefix else "jpeg", "data_base64": encoded}


def _size_in_tiles(header: ImageHeader) -> tuple[int, int]:
    """The server rounds each side to the nearest tile."""
    sides = header.width, header.height
    if math.prod(max(1, (side + TILE_SIDE // 2) // TILE_SIDE) for side in sides) <= MAX_TILES:
        return sides
    scale = min(1, math.sqrt(MAX_TILES * TILE_SIDE**2 / math.prod(sides)))
    width, height = (max(1, int(side * scale / TILE_SIDE)) * TILE_SIDE for side in sides)
    return width, height


def _typesafe_size(header: ImageHeader) -> tuple[int, int]:
    """An image too narrow to meet both limits is stretched."""
    sides, (least, most) = (header.width, header.height), TYPESAFE_SIDES
    scale = min(most / max(sides), max(1, least / min(sides)))
    width, height = (max(least, round(side * scale)) for side in sides)
    return width, height
