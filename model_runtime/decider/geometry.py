"""The backbones that Decider can have, as their `config.json` describes them."""

import math
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import AliasPath, BaseModel, Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor


class PlainRope(BaseModel):
    rope_type: Literal["default"]

    def scale(self, frequencies: Tensor) -> Tensor:
        return frequencies


class LinearRope(BaseModel):
    rope_type: Literal["linear"]
    factor: PositiveFloat

    def scale(self, frequencies: Tensor) -> Tensor:
        return frequencies / self.factor


class Llama3Rope(BaseModel):
    rope_type: Literal["llama3"]
    factor: PositiveFloat
    low_freq_factor: PositiveFloat
    high_freq_factor: PositiveFloat
    original_max_position_embeddings: PositiveInt

    def scale(self, frequencies: Tensor) -> Tensor:
        """Low frequencies are divided by `factor`, high ones are kept, and those between are blended."""
        turns = self.original_max_position_embeddings * frequencies / (2 * math.pi)
        kept = ((turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor)).clamp(0, 1)
        return kept * frequencies + (1 - kept) * frequencies / self.factor


class Geometry(BaseModel):
    gated_attention: ClassVar[bool]
    """Whether attention normalises its queries and keys, and gates its output."""
    norm_offset: ClassVar[int]
    """Added to the stored weights of a norm."""

    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    layer_types: list[Literal["linear_attention", "full_attention"]] = Field(min_length=1)
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt
    head_dim: PositiveInt
    linear_num_key_heads: int = 0
    linear_num_value_heads: int = 0
    linear_key_head_dim: int = 0
    linear_value_head_dim: int = 0
    linear_conv_kernel_dim: Literal[4] = 4
    rms_norm_eps: float
    max_position_embeddings: PositiveInt = 262_144
    attention_bias: bool = False
    mlp_bias: bool = False
    hidden_act: Literal["silu"] = "silu"
    quantization_config: None = None
    rope_theta: float = Field(validation_alias=AliasPath("rope_parameters", "rope_theta"))
    rope_parameters: Annotated[PlainRope | LinearRope | Llama3Rope, Field(discriminator="rope_type")]
    rotary_share: float = Field(1.0, validation_alias=AliasPath("rope_parameters", "partial_rotary_factor"))
    mrope_section: tuple[int, int, int] = Field(
        (11, 11, 10), validation_alias=AliasPath("rope_parameters", "mrope_section")
    )

    @model_validator(mode="after")
    def _heads_form_groups(self) -> "Geometry":
        if self.num_attention_heads % self.num_key_value_heads:
            raise ValueError("num_attention_heads is no multiple of num_key_value_heads")
        return self

    @property
    def group(self) -> int:
        """Query heads that share one key head."""
        return self.num_attention_heads // self.num_key_value_heads

    @property
    def key_width(self) -> int:
        return self.linear_num_key_heads * self.linear_key_head_dim

    @property
    def value_width(self) -> int:
        return self.linear_num_value_heads * self.linear_value_head_dim

    def frequencies(self) -> Tensor:
        """The angle by which each rotated pair of a head turns from one position to the next."""
        rotated = int(self.head_dim * self.rotary_share)
        return self.rope_parameters.scale(1 / self.rope_theta ** (torch.arange(0, rotated, 2) / rotated))


class QwenGeometry(Geometry):
    gated_attention = True
    norm_offset = 1

    linear_num_key_heads: PositiveInt
    linear_num_value_heads: PositiveInt
    linear_key_head_dim: PositiveInt
    linear_value_head_dim: PositiveInt
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    rotary_share: float = Field(validation_alias=AliasPath("rope_parameters", "partial_rotary_factor"))

    @model_validator(mode="before")
    @classmethod
    def _text_model(cls, config: dict[str, Any]) -> dict[str, Any]:
        text = config.get("text_config") or config
        return text | {"rope_parameters": {"rope_type": "default", **(text.get("rope_parameters") or {})}}


class LlamaGeometry(Geometry):
    gated_attention = False
    norm_offset = 0

    rms_norm_eps: float = 1e-6
    max_position_embeddings: PositiveInt = 2048
    partial_rotary_factor: Literal[1] | None = None
    rope_interleaved: Literal[False] = False

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, config: dict[str, Any]) -> dict[str, Any]:
        """Fill in what transformers does. Before its version 5, the rope settings had other names."""
        sizes = _LlamaSizes.model_validate(config)
        rope = sizes.rope_scaling or sizes.rope_parameters or {}
        defaults = {"rope_type": rope.get("type", "default"), "rope_theta": config.get("rope_theta", 10_000)}
        return config | {
            "layer_types": ["full_attention"] * sizes.num_hidden_layers,
            "num_key_value_heads": config.get("num_key_value_heads") or sizes.num_attention_heads,
            "head_dim": config.get("head_dim") or sizes.hidden_size // sizes.num_attention_heads,
            "rope_parameters": defaults | rope,
            "partial_rotary_factor": rope.get("partial_rotary_factor", config.get("partial_rotary_factor")),
        }


class _LlamaSizes(BaseModel):
    hidden_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    rope_scaling: dict[str, Any] | None = None
    rope_parameters: dict[str, Any] | None = None


class Family(BaseModel):
    model_type: Literal["qwen3_5", "qwen3_5_text", "llama"]

    @property
    def geometry(self) -> type[Geometry]:
        return LlamaGeometry if self.model_type == "llama" else QwenGeometry
