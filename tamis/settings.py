"""Settings are declared once, as fields. Each is a flag, a TAMIS_* variable and a TOML key, in that order of rank."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic import Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    """The base of each command's settings."""

    model_config = SettingsConfigDict(
        env_prefix="TAMIS_",
        env_ignore_empty=True,
        enable_decoding=False,
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_list(cls, value: Any, info: ValidationInfo) -> Any:
        """A repeatable setting also takes one plain value, a JSON list, or a table in place of NAME=VALUE pairs."""
        if get_origin(cls.model_fields[str(info.field_name)].annotation) is not list:
            return value
        if isinstance(value, str) and value.startswith(("[", "{")):
            value = json.loads(value)
        if isinstance(value, Mapping):
            return [f"{name}={item}" for name, item in value.items()]
        return [value] if isinstance(value, str | Path) else value


class ModelSettings(Settings):
    model: str | None = Field(
        None, description="flash, decider, starter, a hub id, a folder, perplexity:NAME, openrouter:NAME or a URL."
    )
    mode: Literal["isolated", "separate"] = Field(
        "isolated", description="Read the state once for all questions, or once for each."
    )
    dtype: Literal["float32", "bfloat16", "fp8"] | None = Field(
        None, description="Decider's precision. Default: bfloat16 on CUDA, float32 on a CPU."
    )
    device: str | None = Field(None, description="cpu, cuda or cuda:N. Default: cuda where there is one.")
    max_tokens: int = Field(32_768, gt=0, description="Longest sequence that Decider accepts.")
    batch_tokens: int | None = Field(None, gt=0, description="Tokens in one pass. Default: follows free memory.")
    cache_size: int = Field(50_000, ge=0, description="Answers kept for identical requests. 0 turns the cache off.")
    model_api_key: SecretStr | None = Field(
        None, description="For a hosted model. Default: PERPLEXITY_API_KEY or OPENROUTER_API_KEY, and none for a URL."
    )
    model_concurrency: int = Field(16, gt=0, description="Requests in flight to a hosted model.")
    model_timeout_s: float = Field(90, gt=0, description="How long a hosted model may take over one request.")
