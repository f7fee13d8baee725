"""The job of `tamis train decider`: gather the examples, train, compare with the base, write the card and publish."""

import gc
import logging
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from model_runtime.hosted import is_hosted
from streams.files.locations import AnyPath, location
from tamis.installation import check_packages, has_extra, missing_extra
from tamis.models import load_model
from tamis.notices import Say
from tamis.settings import ModelSettings
from tamis.training.decider.comparison import Comparison, compare
from tamis.training.decider.examples import Example, Splits
from tamis.training.decider.predictions import Predictions, predict
from tamis.training.decider.settings import TrainSettings
from tamis.training.decider.teacher import teach
from tamis.training.stored_answers import StoredAnswers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    folder: Path
    comparison: Comparison
    card: str
    """In Markdown, as in the folder's README.md."""

    @property
    def is_worse(self) -> bool:
        return bool(self.comparison.regressions)


def train_decider(
    examples: AnyPath | Iterable[AnyPath], model: AnyPath, output: AnyPath, **settings: Any
) -> TrainingResult | None:
    """Does what `tamis train decider` does. `settings` are its other flags, such as `epochs=1` or `policy="p.yaml"`.

    A result that is worse than its base is still written, with a warning. Progress goes to the logger
    `tamis.training`. Under `accelerate launch`, every process but the main one gets None.
    """
    check_packages("model_runtime", "policies", "streams")
    paths = [examples] if isinstance(examples, str | os.PathLike) else examples
    parsed = TrainSettings(model=os.fspath(model), output=Path(output), **settings)
    result = run_training(list(map(location, paths)), parsed, warnings.warn)
    if result and result.is_worse:
        warnings.warn(result.comparison.conclusion, stacklevel=2)
    return result


def run_training(inputs: Sequence[str], settings: TrainSettings, say: Say) -> TrainingResult | None:
    if not has_extra("train"):
        raise ValueError(f"training {missing_extra('train')}")
    from tamis.training.decider.sources import gather

    credits_text = _read_credits(settings.credits) if settings.credits else ""
    gathered = gather(inputs, settings, say)
    splits, teacher = _taught(gathered.splits, settings) if settings.teacher else (gathered.splits, None)
    _check_measured(splits)
    logger.info("%s examples for training, %s for development, %s for evaluation", *(f"{len(s):,}" for s in splits))

    from tamis.training.decider.card import Provenance, write_card
    from tamis.training.decider.trainer import train

    trained = train(settings, splits.training, splits.development, splits.evaluation)
    if trained is None:
        return None
    try:
        if trained.locate:
            logger.info("%s", trained.locate)
        logger.info("Comparing the result with its base")
        before, after = (_predict(folder, splits.evaluation, settings) for folder in (trained.base, trained.folder))
        comparison = compare(before, after)
        base = Path(settings.model).resolve().name if Path(settings.model).is_dir() else settings.model
        card = write_card(trained, comparison, gathered, settings, Provenance(base, teacher, credits_text))
        trained.publish()
    finally:
        trained.workspace.close()
    return TrainingResult(settings.output, comparison, card)


def _check_measured(splits: Splits) -> None:
    """What is trained and not measured could become worse unseen."""
    advice = "add such examples, in three groups or more, or give some with --evaluation"
    trains_decisions = any(example.distributions for example in splits.training)
    if trains_decisions and not any(example.distributions for example in splits.evaluation):
        raise ValueError(f"the decisions would be trained, and no evaluation example has one's target: {advice}")
    trains_locate = any(example.spans for example in splits.training)
    if trains_locate and not any(spans for example in splits.evaluation for spans in example.spans.values()):
        raise ValueError(f"locate would be trained, and no evaluation example has a span to find: {advice}")


def _read_credits(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8: save it as UTF-8") from None


def _taught(splits: Splits, settings: TrainSettings) -> tuple[Splits, str]:
    """And the teacher's name. Of several processes, the first asks it and the others read the stored answers."""
    from model_runtime.decider.load import find_device
    from tamis.training.devices import start_devices
    from tamis.training.workspace import TEACHER, work_folder

    has_images = any(example.request.images for split in splits for example in split)
    if has_images and settings.reads_records and is_hosted(settings.teacher or "") and not settings.send_images:
        raise ValueError("the records hold images, which cannot be masked: give --send-images to show a hosted teacher")
    folder = work_folder(settings.output) / TEACHER
    folder.mkdir(parents=True, exist_ok=True)
    _, own = start_devices(find_device(settings.device), settings.dtype)  # Another process's GPU may be full by now.
    with FileLock(folder / "lock"):
        key = settings.model_api_key
        teacher = load_model(ModelSettings(model=settings.teacher, device=str(own.device), model_api_key=key))
        taught = teach(splits, StoredAnswers(teacher, folder)), teacher.name
        del teacher
        _free_memory()
    return taught


def _free_memory() -> None:
    """A model that has been dropped may still hold the GPU."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()


def _predict(folder: Path, examples: Sequence[Example], settings: TrainSettings) -> Predictions:
    _free_memory()
    serving = ModelSettings(
        model=str(folder),
        mode=None,
        device=settings.device,
        dtype=settings.dtype,
        max_tokens=settings.max_tokens,
        cache_size=0,
    )
    return predict(load_model(serving), examples)
