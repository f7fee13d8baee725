"""What a hosted model's name stands for: an address, a key and the documented limits."""

import ipaddress
import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from model_runtime.hosted.images import SERVER_FORMS, ImageForm
from model_runtime.protocol import MAX_OPTIONS, ModelError

PROVIDERS = {"perplexity": "https://api.perplexity.ai", "openrouter": "https://openrouter.ai/api"}
PROVIDER_MAX_LEVELS = 10
TYPESAFE_HOST = "api.typesafe.ai"
OPENROUTER_FORMS: dict[str, ImageForm] = {"perplexity": "openrouter", "typesafe": "typesafe"}
"""By a model's maker."""


@dataclass(frozen=True)
class Target:
    label: str
    """A provider's name, or a server's URL."""
    url: str
    model: str | None
    key: str | None = field(repr=False)
    extractions_url: str | None = None
    """Where locate questions go, if not with the others."""
    max_levels: int = MAX_OPTIONS
    requests_per_s: float = math.inf
    tokens_per_s: float = math.inf
    image_form: ImageForm | None = None
    """Set if the model is documented to read images. Otherwise its server is tried with each of `possible_forms`."""
    possible_forms: tuple[ImageForm, ...] = SERVER_FORMS
    images_url: str | None = None
    """Where requests with images go, if not with the others."""


def is_hosted(name: str) -> bool:
    scheme, colon, _ = name.lower().partition(":")
    return bool(colon) and scheme in (*PROVIDERS, "http", "https")


@lru_cache(16)
def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def direct(url: str) -> dict[str, Any]:
    """An HTTP client's options, so that records reach only this URL. A proxy would take local ones off the machine."""
    return {"follow_redirects": False, "trust_env": not is_loopback(urlsplit(url).hostname or "")}


def parse_target(name: str, api_key: str | None) -> Target:
    scheme, _, model = name.partition(":")
    provider = scheme.lower()
    if provider not in PROVIDERS:
        return _server(name, _clean(api_key))
    if not model:
        raise ModelError(f"name a model after {provider}:, as in perplexity:pplx-decider-flash-v1.3")
    variable = f"{provider.upper()}_API_KEY"
    if not (key := _clean(api_key or os.environ.get(variable))):
        raise ModelError(f"{name} needs a key: set {variable}")
    base = _base(os.environ.get(f"{provider.upper()}_BASE_URL") or PROVIDERS[provider])
    if provider == "perplexity":
        tokens = (4e6 if "flash" in model else 15e6) / 60
        return Target(provider, f"{base}/v1/decisions", model, key, None, PROVIDER_MAX_LEVELS, 10, tokens, "perplexity")
    rate = 20 / 60 if model.endswith(":free") else math.inf
    return Target(
        provider,
        f"{base}/v1/systemone",
        model,
        key,
        extractions_url=f"{base}/alpha/extractions",
        max_levels=PROVIDER_MAX_LEVELS,
        requests_per_s=rate,
        image_form=OPENROUTER_FORMS.get(model.removeprefix("~").partition("/")[0]),
        possible_forms=("openrouter",),
        images_url=f"{base}/alpha/decisions",
    )


def _server(name: str, key: str | None) -> Target:
    """System One is the route that servers agree on: /v1/decisions is another protocol on some of them."""
    address, _, model = name.partition("#")
    base = _base(address)
    url = base if base.endswith(("/systemone", "/decisions")) else f"{base}/v1/systemone"
    return Target(
        base, url, model or None, key, image_form="typesafe" if urlsplit(url).hostname == TYPESAFE_HOST else None
    )


def _base(address: str) -> str:
    if re.search(r"[@?]", address):  # The URL goes into results and messages.
        raise ModelError("a model's URL takes no password and no query: give the key in TAMIS_MODEL_API_KEY")
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\x00-\x20\x7f]", address):
        raise ModelError(f"{address!r} is not a URL such as http://127.0.0.1:8000")
    return address.rstrip("/").removesuffix("/v1")


def _clean(key: str | None) -> str | None:
    """An HTTP library quotes a header that it cannot send."""
    key = (key or "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise ModelError("the model's API key holds a space or a character outside ASCII")
    return key or None
