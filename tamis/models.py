"""Turn `--model` and its companions into a loaded model."""

import ctypes
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from model_runtime.cache import Cached
from model_runtime.hosted import is_hosted, open_hosted
from model_runtime.hub import ALIASES, RELEASES, find_model
from model_runtime.protocol import Model, ModelError
from tamis.installation import check_packages, has_extra, missing_extra
from tamis.settings import ModelSettings

if TYPE_CHECKING:
    from model_runtime.student.model import Student

FLASH_BYTES = 14 * 2**30
"""Flash's weights, its locate adapter and one sequence of 32,768 tokens."""


def load(model: str | None = None, **settings: Any) -> Model:
    """The model that `--model` would load. `settings` are its other flags, such as `mode="separate"`."""
    if model:
        settings["model"] = model
    return load_model(ModelSettings(**settings))


def load_model(settings: ModelSettings, *, service: bool = False) -> Model:
    model = open_model(choose_model(settings, service=service), settings, service=service)
    return Cached(model, settings.cache_size) if settings.cache_size else model


def choose_model(settings: ModelSettings, *, service: bool = False) -> str:
    """A `service` never falls back to the starter or a CPU: a lost driver must not quietly downgrade an index."""
    if service and settings.model in (None, *ALIASES):
        _require_gpu(settings)  # Before the download.
    if settings.model or service:
        return settings.model or "flash"
    if _gpu_lacks_extra(settings.device):
        print(f"Using --model starter: there is a CUDA GPU, but Decider {missing_extra('decider')}", file=sys.stderr)
        return "starter"
    if _gpu_bytes(settings.device) >= FLASH_BYTES:
        print("Using --model flash: a CUDA GPU can hold it.", file=sys.stderr)
        return "flash"
    print("Using --model starter: no CUDA GPU here can hold Decider Flash.", file=sys.stderr)
    return "starter"


def open_model(name: str, settings: ModelSettings, *, check: bool = True, service: bool = False) -> Model:
    """`check` compares Decider's fast path with its plain one before the first request."""
    if is_hosted(name):
        check_packages("policies")
        from policies.masking.outbound import MaskSecrets

        key = settings.model_api_key.get_secret_value() if settings.model_api_key else None
        pace = settings.model_concurrency
        return MaskSecrets(open_hosted(name, api_key=key, concurrency=pace, timeout_s=settings.model_timeout_s))

    from model_runtime.student.folder import is_student
    from model_runtime.student.model import Student

    if name in ALIASES or name.partition("@")[0] in RELEASES:
        _require_extra()  # Before the download.
    folder, hub_name = _find(name)
    if is_student(folder):
        return Student(folder)
    _require_extra()
    if service:
        _require_gpu(settings)

    from model_runtime.decider.checkpoint import Checkpoint
    from model_runtime.decider.load import load_decider

    return load_decider(
        Checkpoint(folder, hub_name),
        device=settings.device,
        precision=settings.dtype,
        mode=settings.mode,
        max_tokens=settings.max_tokens,
        batch_tokens=settings.batch_tokens,
        state_cache_bytes=settings.state_cache_bytes,
        check=check,
    )


def open_student(name: str) -> "Student":
    from model_runtime.student.folder import is_student
    from model_runtime.student.model import Student

    if name not in ALIASES and not is_hosted(name):
        folder, _ = _find(name)
        if is_student(folder):
            return Student(folder)
    raise ValueError("--first takes a student: starter, or a folder that `tamis distill` wrote")


def model_stats(model: Model) -> dict[str, float]:
    """Running totals and gauges for the metrics, as far as the model has them."""
    if isinstance(model, Cached):
        return model_stats(model.model) | {"cache_hits": model.hits}
    return getattr(model, "stats", dict)()


def _find(name: str) -> tuple[Path, str | None]:
    from model_runtime.student.model import STARTER

    return (STARTER, None) if name == "starter" else find_model(name)


def _require_extra() -> None:
    if not has_extra("decider"):
        raise ModelError(f"Decider {missing_extra('decider')}")


def _require_gpu(settings: ModelSettings) -> None:
    if _gpu_lacks_extra(settings.device):
        _require_extra()
    if settings.device != "cpu" and not _gpu_bytes(settings.device):
        lack = "" if has_extra("decider") else f". Decider also {missing_extra('decider')}"
        raise ModelError(
            "no CUDA GPU from Ampere on is available for Decider: fix the driver, or choose --model starter, "
            f"a hosted model or --device cpu{lack}"
        )


def _gpu_lacks_extra(device: str | None) -> bool:
    return device != "cpu" and not has_extra("decider") and _gpu_count() > 0


def _gpu_count() -> int:
    """Asks the driver, which needs no torch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


def _gpu_bytes(device: str | None) -> int:
    """Free memory on a GPU that can run Decider. Without a GPU, torch is not worth its seconds of start-up."""
    if not has_extra("decider") or not _gpu_count():
        return 0
    import torch

    from model_runtime.decider.load import find_device

    place = find_device(device)
    usable = place.type == "cuda" and torch.cuda.get_device_capability(place) >= (8, 0)
    return torch.cuda.mem_get_info(place)[0] if usable else 0
