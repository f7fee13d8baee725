"""Settings are declared once, as fields. Each is a flag, a TAMIS_* variable and a TOML key, in that order of rank."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

if TYPE_CHECKING:
    from model_runtime.protocol import Model
    from policies.images.statuses import Sight


def _as_location(given: Any) -> Any:
    from streams.files.locations import location  # Only after the command has settled the path.

    return location(given) if isinstance(given, os.PathLike) else given


Location = Annotated[str, BeforeValidator(_as_location)]
"""A path or a URL. A Path would lose the slash that ends a folder's name."""


def variables() -> dict[str, str]:
    """The TAMIS_* variables that are not empty, under the names of their settings."""
    ours = {name: value for name, value in os.environ.items() if name.startswith("TAMIS_") and value}
    return {name.removeprefix("TAMIS_").lower(): value for name, value in ours.items()}


class Settings(BaseModel):
    """The base of each command's settings. A variable stands in for a field that is not given."""

    # A command uses one class, so the others are never built.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _with_variables(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in variables().items() if name in cls.model_fields} | given

    @field_validator("*", mode="before")
    @classmethod
    def _as_list(cls, value: Any, info: ValidationInfo) -> Any:
        """A repeatable setting also takes a value on each line, a JSON list, or a table in place of NAME=VALUE."""
        if get_origin(cls.model_fields[str(info.field_name)].annotation) is not list:
            return value
        if isinstance(value, str):
            value = json.loads(value) if value.startswith(("[", "{")) else value.strip().splitlines()
        if isinstance(value, Mapping):
            return list(_pairs(value))
        return [value] if isinstance(value, Path) else value


def _pairs(table: Mapping[str, Any]) -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, Mapping):  # TOML reads a dotted name as a nested table.
            yield from (f"{name}.{pair}" for pair in _pairs(value))
        else:
            yield f"{name}={value}"


class ModelSettings(Settings):
    model: str | None = Field(
        None, description="flash, decider, starter, a hub id, a folder, perplexity:NAME, openrouter:NAME or a URL."
    )
    mode: Literal["isolated", "separate", "cached"] | None = Field(
        None,
        description="Read the state once for all questions, once for each, or once for all requests. "
        "Default: cached for a checkpoint that was trained for it, and isolated for others.",
    )
    dtype: Literal["float32", "bfloat16", "fp8"] | None = Field(
        None, description="Decider's precision. Default: bfloat16 on CUDA, float32 on a CPU."
    )
    device: str | None = Field(None, description="cpu, cuda or cuda:N. Default: cuda where there is one.")
    max_tokens: int = Field(32_768, gt=0, description="Longest sequence that Decider accepts.")
    batch_tokens: int | None = Field(None, gt=0, description="Tokens in one pass. Default: follows free memory.")
    cache_size: int = Field(50_000, ge=0, description="Answers kept for identical requests. 0 turns the cache off.")
    state_cache_bytes: int = Field(
        2 * 2**30, ge=0, description="The device's memory for the states that --mode cached keeps. 0 keeps none."
    )
    model_api_key: SecretStr | None = Field(
        None, description="For a hosted model. Default: PERPLEXITY_API_KEY or OPENROUTER_API_KEY, and none for a URL."
    )
    model_concurrency: int = Field(16, gt=0, description="Requests in flight to a hosted model.")
    model_timeout_s: float = Field(90, gt=0, description="How long a hosted model may take over one request.")


class ImageSettings(ModelSettings):
    send_images: bool = Field(
        False, description="Show a hosted model the images in records too, although they cannot be masked."
    )

    def sight(self, model: "Model") -> "Sight":
        """What becomes of the images in records under this model."""
        from model_runtime.hosted import is_hosted

        if self.model and is_hosted(self.model) and not self.send_images:
            return "withheld"
        return "read" if model.reads_images else "not_read"
