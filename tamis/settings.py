"""Settings are declared once, as fields. Each is a flag, a TAMIS_* variable and a TOML key, in that order of rank."""

from typing import Literal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    """The base of each command's settings."""

    model_config = SettingsConfigDict(
        env_prefix="TAMIS_", env_ignore_empty=True, frozen=True, extra="forbid", hide_input_in_errors=True
    )


class ModelSettings(Settings):
    model: str | None = Field(None, description="flash, decider, starter, a hub id or a folder.")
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
