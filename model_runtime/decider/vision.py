"""Images to embeddings, by transformers' vision tower. Neither it nor transformers is loaded before the first image."""

import math
import threading
import warnings
from collections.abc import Sequence
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from model_runtime.decider.batching import PromptImage, batches
from model_runtime.decider.checkpoint import Checkpoint, VisionConfig
from model_runtime.images import ImageHeader, check_aspect_ratio
from model_runtime.protocol import ModelError

PASS_TOKENS = 8_192
"""Image tokens in one pass of the tower: enough to fill a GPU, in less memory than the text model's longest pass."""
# Not cuDNN's attention, which builds a plan for each new image size. The vendor turns it off too.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def vision_obstacle(checkpoint: Checkpoint) -> str | None:
    """Why this checkpoint cannot read images here, or None if it can. Text is never held up by it."""
    try:
        checkpoint.vision()
    except ModelError as error:
        return str(error)
    return None if find_spec("transformers") else "it needs transformers: install the `decider` extra again"


class Tower:
    """`dtype` is bfloat16 under FP8 too, which is for the text model alone."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        self._checkpoint, self._device, self._dtype = checkpoint, device, dtype
        self._model: Any = None
        self._loading = threading.Lock()

    @cached_property
    def config(self) -> VisionConfig:
        return self._checkpoint.vision()

    def weight_bytes(self) -> int:
        """Close to what `load` will take on the device, known without loading."""
        g = self.config.geometry
        merged = g.hidden_size * g.spatial_merge_size**2
        blocks = g.depth * g.hidden_size * (4 * g.hidden_size + 2 * g.intermediate_size)
        embeddings = g.hidden_size * (g.num_position_embeddings + 3 * g.temporal_patch_size * g.patch_size**2)
        return (blocks + embeddings + merged * (merged + g.out_hidden_size)) * self._dtype.itemsize

    def input_size(self, header: ImageHeader) -> tuple[int, int]:
        """The width and height at which the model sees an image: whole tokens, within the limits on its area.

        This is the size that transformers chooses. Asking it would hold up a refusal for the seconds of its import.
        """
        sides, step = (header.width, header.height), self.config.token_side
        check_aspect_ratio(*sides)
        columns, rows = (round(side / step) for side in sides)
        if columns * rows * step**2 > self.config.max_pixels:
            shrink = math.sqrt(math.prod(sides) / self.config.max_pixels)
            columns, rows = (max(1, math.floor(side / shrink / step)) for side in sides)
        elif columns * rows * step**2 < self.config.min_pixels:
            enlarge = math.sqrt(self.config.min_pixels / math.prod(sides))
            columns, rows = (math.ceil(side * enlarge / step) for side in sides)
        return columns * step, rows * step

    def load(self) -> None:
        """Needed before `embed`. Takes seconds the first time, most of them to import transformers."""
        with self._loading:
            if self._model is None:
                self._model = self._read_model()

    def embed(self, images: Sequence[PromptImage]) -> dict[PromptImage, Tensor]:
        """A row for each of an image's tokens. Queues its work on the device, and waits for none of it."""
        embeddings: dict[PromptImage, Tensor] = {}
        for indices in batches([image.tokens for image in images], PASS_TOKENS):
            batch = [images[index] for index in indices]
            embeddings.update(zip(batch, self._run(batch).split([image.tokens for image in batch]), strict=True))
        return embeddings

    def _run(self, images: list[PromptImage]) -> Tensor:
        merge = self.config.geometry.spatial_merge_size
        grids = [(1, image.rows * merge, image.columns * merge) for image in images]
        patches = torch.cat([self._patches(image) for image in images])
        model = self._model
        interpolation = model.num_grid_per_side, model.interpolation_mode, model.interpolation_align_corners
        by_image = [_position_tables(grid, merge, *interpolation) for grid in grids]
        tables = {name: self._send(torch.cat([own[name] for own in by_image])) for name in by_image[0]}
        # The grids stay on the host. Every layer reads the images' lengths back, and would wait for a GPU to do so.
        with sdpa_kernel(ATTENTION_BACKENDS):
            return model(patches, torch.tensor(grids), **tables).pooler_output

    def _patches(self, image: PromptImage) -> Tensor:
        """transformers' `pixel_values`, made on the device from an eighth of their bytes."""
        g = self.config.geometry
        pixels = (self._send(torch.from_numpy(image.pixels)) / 255 - self._mean) / self._deviation
        token = g.spatial_merge_size, g.patch_size
        patches = pixels.to(self._dtype).view(image.rows, *token, image.columns, *token, 3).permute(0, 3, 1, 4, 6, 2, 5)
        frames = patches.reshape(-1, 3, 1, g.patch_size**2).expand(-1, -1, g.temporal_patch_size, -1)
        return frames.flatten(1)

    def _send(self, tensor: Tensor) -> Tensor:
        return (tensor.pin_memory() if self._device.type == "cuda" else tensor).to(self._device, non_blocking=True)

    def _read_model(self) -> Any:
        # transformers imports the text model's GPU kernels too, which complain on a CPU.
        warnings.filterwarnings("ignore", "Triton is not supported on current platform", module="fla")
        from transformers.models.qwen3_5.configuration_qwen3_5 import Qwen3_5VisionConfig
        from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5VisionModel, Qwen3_5VisionRotaryEmbedding

        settings: dict[str, Any] = self.config.geometry.model_dump() | {"attn_implementation": "sdpa"}
        config = Qwen3_5VisionConfig(**settings)
        with torch.device("meta"):
            model: Any = Qwen3_5VisionModel(config)
        tensors = {
            name: self._checkpoint.tensor(f"visual.{name}", tuple(empty.shape)).to(self._device).to(self._dtype)
            for name, empty in model.state_dict().items()
        }
        model.load_state_dict(tensors, assign=True)
        for name, module in model.named_children():  # Its name changes between versions of transformers.
            if isinstance(module, Qwen3_5VisionRotaryEmbedding):  # No checkpoint holds it, and it stays float32.
                setattr(model, name, Qwen3_5VisionRotaryEmbedding(config).to(self._device))
        model.patch_embed = _as_linear(model.patch_embed.proj)
        self._mean, self._deviation = (
            torch.tensor(values, device=self._device) for values in (self.config.mean, self.config.deviation)
        )
        return model.eval().requires_grad_(False)


@lru_cache(64)
def _position_tables(
    grid: tuple[int, int, int], merge: int, side: int, mode: str, align_corners: bool
) -> dict[str, Tensor]:
    """What the tower would work out from the grid for itself, under the names by which it takes them ready-made."""
    from transformers.vision_utils import get_vision_interpolation_indices_and_weights, get_vision_position_ids

    grids = torch.tensor([grid])
    indices, weights = get_vision_interpolation_indices_and_weights(grids, side, mode, align_corners, merge)
    return {"interp_indices": indices, "interp_weights": weights, "position_ids": get_vision_position_ids(grids, merge)}


def _as_linear(convolution: torch.nn.Conv3d) -> torch.nn.Linear:
    """Its kernel is one whole patch. As a convolution, cuDNN would round float32 to TF32."""
    weight = convolution.weight.flatten(1)
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    linear.load_state_dict({"weight": weight.detach(), "bias": convolution.bias}, assign=True)
    return linear
