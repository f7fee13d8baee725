"""A student on disk: `student.json`, `heads.safetensors`, `CARD.md` and, if it has screens, `screens.safetensors`."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from model_runtime.protocol import Decision, ModelError, Strict
from model_runtime.student.features import Reader
from model_runtime.student.head import TreeHead
from model_runtime.student.network import NetworkHead

FORMAT_VERSION = 2
MANIFEST, WEIGHTS, SCREENS, CARD = "student.json", "heads.safetensors", "screens.safetensors", "CARD.md"

BASE = ".base"
"""Follows a policy's name, for the starter's lesson that the policy's own heads correct."""

Head = NetworkHead | TreeHead
Heads = dict[tuple[str, str], Head]
"""By the names of the policy and of the question."""


class Fitted(Strict):
    question: Annotated[Decision, Field(discriminator="type")]
    reader: Reader
    head: Literal["trees", "network"] = "trees"
    corrects: bool = False
    """The head adjusts the answer of the policy's base."""


class Lesson(Strict):
    """What a student learnt of one policy."""

    questions: dict[str, Fitted]
    card: list[str]


class Manifest(Strict):
    version: Literal[1, 2] = 1
    encoder: str
    weights_sha256: str
    policies: dict[str, Lesson]
    screens_sha256: str | None = None
    screens_card: list[str] = Field(default_factory=list)

    @property
    def digest(self) -> str:
        """Of the fields that were stored, so that a student keeps its name when the format gains a field."""
        return _sha256(self.model_dump_json(exclude_unset=True).encode())[:8]


class Screens(NamedTuple):
    weights: bytes
    card: list[str]


class Contents(NamedTuple):
    """All that a student's folder holds."""

    encoder: str
    policies: dict[str, Lesson]
    heads: Heads
    screens: Screens | None = None
    fingerprints: Mapping[str, np.ndarray] = {}
    """Of each policy's training records. Format 1 has none."""


def is_student(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_student(folder: Path) -> tuple[Manifest, Contents]:
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        version = stored.get("version") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(f"this Tamis reads version {FORMAT_VERSION}, not {version}: upgrade it")
        manifest = Manifest.model_validate(stored)
        tensors = load(_read_checked(folder / WEIGHTS, manifest.weights_sha256))
        heads: Heads = {}
        for policy, lesson in manifest.policies.items():
            for name, fitted in lesson.questions.items():
                head_type = NetworkHead if fitted.head == "network" else TreeHead
                heads[policy, name] = head_type.from_tensors(tensors, f"{policy}/{name}")
        fingerprints = {policy: tensors[key] for policy in manifest.policies if (key := f"{policy}/records") in tensors}
        screens = None
        if manifest.screens_sha256:
            screens = Screens(_read_checked(folder / SCREENS, manifest.screens_sha256), manifest.screens_card)
        return manifest, Contents(manifest.encoder, manifest.policies, heads, screens, fingerprints)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{MANIFEST}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    except KeyError as error:
        cause = f"{WEIGHTS} has no tensor {error}"
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error)
    raise ModelError(f"cannot load the student in {folder}: {cause}")


def write_student(folder: Path, contents: Contents) -> None:
    encoder, policies, heads, screens, fingerprints = contents
    tensors = {f"{policy}/records": hashes for policy, hashes in fingerprints.items()}
    for key, head in heads.items():
        tensors |= head.tensors("/".join(key))
    weights = save(tensors)
    manifest = Manifest(
        version=2,
        encoder=encoder,
        weights_sha256=_sha256(weights),
        policies=policies,
        screens_sha256=_sha256(screens.weights) if screens else None,
        screens_card=screens.card if screens else [],
    )
    card = ["# Student card", "", f"Heads on the encoder `{encoder}`."]
    card += [line for lesson in policies.values() for line in ["", *lesson.card]]
    files = {WEIGHTS: weights}
    if screens:
        card += ["", "## Screens", "", *screens.card]
        files[SCREENS] = screens.weights
    files |= {CARD: "\n".join([*card, ""]).encode(), MANIFEST: manifest.model_dump_json().encode()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():  # A full disk must not cost the student that was there.
        (folder / f"{name}.partial").write_bytes(content)
    for name in files:
        (folder / f"{name}.partial").replace(folder / name)


def attach_screens(folder: Path, weights: bytes, card: list[str]) -> None:
    """Give the student these screens in place of any that it has. `card` goes under its card's heading "Screens"."""
    _, contents = read_student(folder)
    write_student(folder, contents._replace(screens=Screens(weights, card)))


def _read_checked(path: Path, sha256: str) -> bytes:
    content = path.read_bytes()
    if _sha256(content) != sha256:
        raise ValueError(f"{path.name} is damaged, or belongs to another student")
    return content


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
