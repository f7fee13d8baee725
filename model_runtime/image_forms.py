"""Move the images of a request's body into `images`, from the forms that Perplexity and TypeSafe define.

Decider reads its images before the state. Where the body had one, it is left with `[image 1]`, `[image 2]` and so on.
"""

import base64
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel

from model_runtime.images import DATA_URL, NOT_A_DATA_URL

MAX_IMAGES = 8
TOO_MANY_IMAGES = f"a request may have at most {MAX_IMAGES} images"
MAX_MENTIONS = 10_000
"""Of placeholders in one request. A short one in a long text would otherwise make the text many times longer."""


def image_label(number: int) -> str:
    return f"[image {number}]"


def gather_images(body: dict[str, Any]) -> dict[str, Any]:
    """A body with no `assets` and no `image_url` parts. Raises ValueError, whose message quotes nothing."""
    rest = {key: value for key, value in body.items() if key not in ("images", "assets")}
    listed, assets = body.get("images") or [], body.get("assets") or {}
    if not (listed or assets or _holds_part([body.get("state"), body.get("questions")])):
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
        if isinstance(questions := rest.get("questions"), dict):
            rest["questions"] = {name: gatherer.question(question) for name, question in questions.items()}
    except RecursionError:
        raise ValueError("the request is nested too deeply") from None
    for placeholder in assets:  # One that nothing mentions is still read.
        gatherer.asset_label(placeholder)
    return rest | {"images": gatherer.urls}


def inline_attachments(body: dict[str, Any], attachments: Mapping[str, bytes]) -> dict[str, Any]:
    """Give each asset that names a part of a multipart body that part's bytes. Raises ValueError."""
    assets = body.get("assets")
    named = {
        placeholder: asset["part"]
        for placeholder, asset in (assets.items() if isinstance(assets, dict) else ())
        if isinstance(asset, dict) and isinstance(asset.get("part"), str)
    }
    if set(named.values()) != attachments.keys():
        raise ValueError("the images of a multipart body must be exactly the parts that its assets name")
    if not named:
        return body
    encoded = {part: base64.b64encode(content).decode() for part, content in attachments.items()}
    inlined = {placeholder: {"data_base64": encoded[part]} for placeholder, part in named.items()}
    return body | {"assets": body["assets"] | inlined}


def parts_as_text(state: Any) -> Any:
    """For a state that was not validated, such as a record's. A server would fetch or decode an `image_url` part."""
    if not _holds_part(state):
        return state
    if _is_part(state):
        return json.dumps(state, ensure_ascii=False)
    if isinstance(state, dict):
        return {key: parts_as_text(value) for key, value in state.items()}
    return [parts_as_text(item) for item in state]


class _Gatherer:
    """Numbers images as they first appear. TypeSafe's SDK draws placeholders at random, so none may reach the model."""

    def __init__(self, assets: dict[str, Any]) -> None:
        self.urls: list[str] = []
        self._assets = assets
        self._labels: dict[str, str] = {}
        self._placeholders = sorted(assets, key=len, reverse=True)
        self._mentions = 0
        self._as_url = cache("data:;base64,{}".format)  # Assets that share a part share its memory.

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
            self._labels[placeholder] = self.add(self._as_url(encoded))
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
            return self._replace(value, self._placeholders)
        return value

    def _replace(self, text: str, placeholders: list[str]) -> str:
        """The longest placeholder goes first, since a shorter one may be part of it."""
        if not (found := [placeholder for placeholder in placeholders if placeholder in text]):
            return text
        longest, *shorter = found
        self._mentions += text.count(longest)
        if self._mentions > MAX_MENTIONS:
            raise ValueError(f"the assets' placeholders occur over {MAX_MENTIONS:,} times: choose rarer ones")
        first, *others = text.split(longest)
        pieces = [self._replace(first, shorter)]
        for piece in others:
            pieces += self.asset_label(longest), self._replace(piece, shorter)
        return "".join(pieces)

    def question(self, question: Any) -> Any:
        if isinstance(question, BaseModel):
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
        elif type(value) is not str and isinstance(value, BaseModel):
            pending.extend(vars(value).values())
    return False
