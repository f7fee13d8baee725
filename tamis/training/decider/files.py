"""Write a checkpoint in the released layout."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from model_runtime.decider.checkpoint import ATTENTION_MODES, PROCESSOR_CONFIG, READOUT, Checkpoint
from model_runtime.protocol import ModelError
from tamis.training.decider.changes import Change

INDEX = "model.safetensors.index.json"
DECISION_CONFIG = "decision_config.json"
OPTIONAL_FILES = "tokenizer_config.json", "chat_template.jinja", PROCESSOR_CONFIG, "LICENSE", "NOTICE"
UNCHANGED_FILES = "config.json", "joint_config.json", "tokenizer.json", INDEX, *OPTIONAL_FILES


def check_shard_names(base: Checkpoint) -> None:
    """The result takes them over, and must not write outside its own folder."""
    if any(Path(shard).name != shard for shard in base.shards.values()):
        raise ModelError(f"{base.folder / INDEX} names a shard in another folder")


def write_decisions(base: Checkpoint, change: Change, temperature: float, cached: bool, folder: Path) -> None:
    """All but locate, one shard in memory at a time."""
    copy_files(base.folder, folder, UNCHANGED_FILES)
    for shard in sorted(set(base.shards.values())):
        tensors = load_file(base.path(shard))
        write_tensors(folder / shard, {name: change.applied(name, tensor) for name, tensor in tensors.items()})
    write_tensors(folder / READOUT, {"weight": change.applied(READOUT, load_file(base.path(READOUT))["weight"])})
    decision = read_json(base.path(DECISION_CONFIG)) | {
        "temperature": temperature,
        "attention_mode": ATTENTION_MODES[cached],
        "trained_by": "tamis",
    }
    decision.pop("training_objective", None)  # It describes the base's training.
    write_json(folder / DECISION_CONFIG, decision)


def copy_decisions(source: Checkpoint, folder: Path) -> None:
    """All but locate, as `source` has it."""
    copy_files(source.folder, folder, (*UNCHANGED_FILES, DECISION_CONFIG, READOUT, *set(source.shards.values())))


def copy_files(source: Path, folder: Path, names: tuple[str, ...]) -> None:
    for name in names:
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8-sig"))


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", "utf-8")


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path, {"format": "pt"})
    path.chmod(path.parent.stat().st_mode & 0o666)  # The library leaves it to its owner, and a server may be another.
