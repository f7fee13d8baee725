"""Read and check the files of a Decider v1.3 checkpoint."""

import hashlib
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import torch
from pydantic import AliasPath, BaseModel, Field, PositiveFloat, PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open

from model_runtime.decider.geometry import Family
from model_runtime.protocol import MAX_OPTIONS, ModelError

READOUT = "readout.safetensors"
ADAPTER = "locate-span/adapter.safetensors"
SPAN_HEAD = "locate-span/head.safetensors"
LOCATE_CONFIG = "locate-span/locate_config.json"
PROCESSOR_CONFIG = "processor_config.json"
MARKER, SEPARATOR = "<|fim_suffix|>", "<|fim_middle|>"
ATTENTION_MODES = {False: "noncausal_full_attention", True: "noncausal_cached_state"}
"""By whether the checkpoint was trained for the cached mode. A runtime that lacks the mode refuses the second."""

Config = TypeVar("Config", bound=BaseModel)


class VisionGeometry(BaseModel, extra="allow"):
    """What Tamis reads itself. transformers gets the other keys too."""

    depth: int
    hidden_size: int
    intermediate_size: int
    out_hidden_size: int
    num_position_embeddings: int
    patch_size: PositiveInt
    spatial_merge_size: PositiveInt
    temporal_patch_size: PositiveInt


class VisionModelConfig(BaseModel):
    vision_config: VisionGeometry


class ImageProcessor(BaseModel):
    """The defaults are the released model's, for a checkpoint that leaves a value out or has no such file."""

    min_pixels: PositiveInt = Field(65_536, validation_alias=AliasPath("size", "shortest_edge"))
    max_pixels: PositiveInt = Field(1_638_400, validation_alias=AliasPath("size", "longest_edge"))
    image_mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    image_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.5, 0.5, 0.5)
    resample: Literal[3] = 3
    """Pillow's number for bicubic."""
    rescale_factor: float = Field(1 / 255, gt=0.00392, lt=0.003923)
    do_resize: Literal[True] = True
    do_rescale: Literal[True] = True
    do_normalize: Literal[True] = True


class ProcessorConfig(BaseModel):
    image_processor: ImageProcessor = ImageProcessor()


class VisionConfig(NamedTuple):
    geometry: VisionGeometry
    min_pixels: int
    max_pixels: int
    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]

    @property
    def token_side(self) -> int:
        """One token stands for a square of this many pixels a side."""
        return self.geometry.patch_size * self.geometry.spatial_merge_size


class DecisionConfig(BaseModel):
    format_version: Literal[2]
    attention_mode: Literal["noncausal_full_attention", "noncausal_cached_state"]
    codes: list[str] = Field(min_length=1, max_length=MAX_OPTIONS)
    token_ids: list[int] | None = None
    temperature: float = Field(gt=0)
    max_pixels: int | None = None
    trained_by: str | None = None
    """Set by `tamis train decider`. The released checkpoints have no such key."""

    @property
    def cached(self) -> bool:
        return self.attention_mode == ATTENTION_MODES[True]


class JointConfig(BaseModel):
    """The one file that tells v1.3 from v1.2, whose tensors have the same shapes."""

    version: Literal[4]
    template: Literal["joint-chunked-readout-v1"]
    marker: Literal["<|fim_suffix|>"]
    separator: Literal["<|fim_middle|>"]
    readout_offset: Literal[0]
    opening: str | None = None
    """The chat template up to the user's text, where it is not the released one."""


class LocateConfig(BaseModel):
    format: Literal["pplx-decider-locate-span-v1"]
    marker: str
    marker_id: int
    rank: int = Field(validation_alias=AliasPath("lora", "rank"))
    alpha: float = Field(validation_alias=AliasPath("lora", "alpha"))
    merged: Literal[False] = Field(validation_alias=AliasPath("lora", "merged"))
    width: int = Field(validation_alias=AliasPath("head", "width"))
    max_span: int = Field(validation_alias=AliasPath("head", "max_span"))
    proposals: int = Field(validation_alias=AliasPath("head", "proposals"))
    threshold: float = Field(gt=0, lt=1, validation_alias=AliasPath("thresholds", "default"))
    base_digests: dict[str, str] = Field({}, validation_alias=AliasPath("base", "sha256"))


class ShardIndex(BaseModel):
    weight_map: dict[str, str]


class Checkpoint:
    def __init__(self, folder: Path, name: str | None = None) -> None:
        self.folder = folder
        self.joint = self._config("joint_config.json", JointConfig)
        self.geometry = self._config("config.json", self._config("config.json", Family).geometry)
        self.decision = self._config("decision_config.json", DecisionConfig)
        self.shards = self._config("model.safetensors.index.json", ShardIndex).weight_map
        self.locate = self._config(LOCATE_CONFIG, LocateConfig) if (folder / "locate-span").exists() else None
        for file, digest in self.locate.base_digests.items() if self.locate else ():
            if hashlib.sha256(self.path(file).read_bytes()).hexdigest() != digest:
                raise ModelError(f"{folder}: the locate adapter was trained for another {file}")
        self.name = name or f"{folder.resolve().name}@{self._fingerprint()}"

    def path(self, file: str) -> Path:
        if not (self.folder / file).is_file():
            raise ModelError(f"{self.folder} is not a whole Decider v1.3 checkpoint: it has no {file}")
        return self.folder / file

    @property
    def has_vision_tower(self) -> bool:
        return any(name.startswith("visual.") for name in self.shards)

    def vision(self) -> VisionConfig:
        """The decision's `max_pixels` is what Decider was trained with, so it outranks the processor's."""
        if not self.has_vision_tower:
            raise ModelError("the checkpoint has no vision tower")
        geometry = self._config("config.json", VisionModelConfig).vision_config
        stored = (self.folder / PROCESSOR_CONFIG).exists()
        processor = (self._config(PROCESSOR_CONFIG, ProcessorConfig) if stored else ProcessorConfig()).image_processor
        max_pixels = self.decision.max_pixels or processor.max_pixels
        return VisionConfig(geometry, processor.min_pixels, max_pixels, processor.image_mean, processor.image_std)

    def tensor(self, name: str, shape: tuple[int, ...], file: str | None = None) -> torch.Tensor:
        """Read one tensor from `file`, or from the shard that the index names."""
        file = file or self.shards.get(name)
        if file is None:
            raise ModelError(f"{self.folder}: the checkpoint has no tensor {name}")
        try:
            with safe_open(self.path(file), "pt") as stored:
                tensor = stored.get_tensor(name)
        except SafetensorError as error:
            raise ModelError(f"{self.folder / file} is damaged: {error}") from None
        if tensor.squeeze().shape != tuple(size for size in shape if size != 1):
            raise ModelError(f"{self.folder / file}: {name} has the shape {tuple(tensor.shape)}, not {shape}")
        return tensor.reshape(shape)

    def _config(self, file: str, kind: type[Config]) -> Config:
        try:
            return kind.model_validate_json(self.path(file).read_text("utf-8-sig"))
        except ValidationError as error:
            problem = error.errors()[0]
            cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
            raise ModelError(f"{self.folder / file} is not in Decider v1.3's format ({cause})") from None

    def _fingerprint(self) -> str:
        """Tell checkpoints apart without reading 50 GB: hash 64 evenly spread pieces of each file."""
        files = {"config.json", "decision_config.json", "tokenizer.json", READOUT, *self.shards.values()}
        digest = hashlib.sha256((self.joint.opening or "").encode())
        for path in map(self.path, sorted(files | ({ADAPTER, SPAN_HEAD} if self.locate else set()))):
            size = path.stat().st_size
            with path.open("rb") as file:
                for offset in range(0, size, max(size // 64, 2**16)):
                    file.seek(offset)
                    digest.update(file.read(2**16))
        return digest.hexdigest()[:8]
