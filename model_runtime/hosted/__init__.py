"""Models on another machine: Perplexity's Decisions API, OpenRouter, or any System One server."""

from model_runtime.hosted.targets import is_hosted, parse_target
from model_runtime.protocol import Model

__all__ = ["is_hosted", "open_hosted"]


def open_hosted(name: str, *, api_key: str | None, concurrency: int, timeout_s: float) -> Model:
    """Connect, and prove the key and the model's name with one small request. Raises ModelError."""
    from model_runtime.hosted.model import Hosted  # `is_hosted` is asked of every model, and needs no HTTP client.

    return Hosted(parse_target(name, api_key), concurrency, timeout_s)
