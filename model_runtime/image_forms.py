"""Move the images of a request's body into `images`, from the forms that Perplexity and TypeSafe define.

Decider reads its images before the state. Where the body had one, it is left with `[image 1]`, `[image 2]` and so on.
"""

import re
from typing import Any

from model_runtime.images import DATA_URL, NOT_A_DATA_URL

MAX_IMAGES = 8
TOO_MANY_IMAGES = f"a request may have at most {MAX_IMAGES} images"


def image_label(number: int) -> str:
    return f"[image {number}]"


def gather_images(body: dict[str, Any]) -> dict[str, Any]:
    """A body with no `assets` and no `image_url` parts. Raises ValueError, whose message quotes nothing."""
    rest = {key: value for key, value in body.items() if key not in ("images", "assets")}
    listed, assets = body.get("images") or [], body.get("assets") or {}
    if not (listed or assets or _holds_part(body.get("state"))):
        return rest
    if not isinstance(listed, list | tuple):
        raise ValueError("images must be a list of data URLs")
    if not isinstance(assets, dict) or not all(isinstance(name, str) and name.strip() for name in assets):
        raise ValueError("assets must map each placeholder to an image")
    if len(listed) + len(assets) > MAX_IMAGES:
        raise ValueError(TOO_MANY_IMAGES)
    gatherer = _Gatherer(assets)
    for url in listed:
        gatherer.add(url)
    try:
        if "state" in rest:
            rest["state"] = gatherer.labelled(rest["state"])
        if assets and isinstance(questions := rest.get("questions"), dict):
            rest["questions"] = {name: gatherer.question(question) for name, question in questions.items()}
    except RecursionError:
        raise ValueError("the request is nested too deeply") from None
    for placeholder in assets:  # One that nothing mentions is still read.
        gatherer.asset_label(placeholder)
    return rest | {"images": gatherer.urls}


class _Gatherer:
    """Numbers images as they first appear. TypeSafe's SDK draws placeholders at random, so none may reach the model."""

    def __init__(self, assets: dict[str, Any]) -> None:
        self.urls: list[str] = []
        self._assets = assets
        self._labels: dict[str, str] = {}
        self._placeholders = re.compile("|".join(map(re.escape, sorted(assets, key=len, reverse=True))))

    def add(self, url: object) -> str:
        if len(self.urls) == MAX_IMAGES:
            raise ValueError(TOO_MANY_IMAGES)
        if not isinstance(url, str) or not DATA_URL.match(url):
            raise ValueError(f"image {len(self.urls) + 1}: {NOT_A_DATA_URL}")
        self.urls.append(url)
        return image_label(len(self.urls))

    def asset_label(self, placeholder: str) -> str:
        if placeholder not in self._labels:
            asset = self._assets[placeholder]
            if not isinstance(asset, dict) or not isinstance(encoded := asset.get("data_base64"), str):
                raise ValueError("an asset needs data_base64, or the name of a part of a multipart body")
            self._labels[placeholder] = self.add(f"data:;base64,{encoded}")
        return self._labels[placeholder]

    def labelled(self, value: Any) -> Any:
        """Keys stay as they are: those of a choice name its answers."""
        if _is_part(value):
            image = value["image_url"]
            return self.add(image.get("url") if isinstance(image, dict) else image)
        if isinstance(value, dict):
            return {key: self.labelled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.labelled(item) for item in value]
        if isinstance(value, str) and self._assets:
            return self._placeholders.sub(lambda found: self.asset_label(found[0]), value)
        return value

    def question(self, question: Any) -> Any:
        if hasattr(question, "model_dump"):
            question = question.model_dump()
        if not isinstance(question, dict):
            return question
        return question | {key: self.labelled(question[key]) for key in ("instructions", "criteria") if key in question}


def _is_part(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") == "image_url" and "image_url" in value


def _holds_part(state: object) -> bool:
    pending = [state]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if _is_part(value):
                return True
            pending.extend(value.values())
        elif isinstance(value, list):
            pending.extend(value)
    return False
