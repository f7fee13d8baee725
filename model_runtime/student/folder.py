"""A student on disk: `student.json`, `heads.safetensors` and `CARD.md`."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from model_runtime.protocol import Decision, ModelError, Strict
from model_runtime.student.features import Reader
from model_runtime.student.head import Head

FORMAT_VERSION = 1
MANIFEST, WEIGHTS, CARD = "student.json", "heads.safetensors", "CARD.md"

Heads = dict[tuple[str, str], Head]
"""By the names of the policy and of the question."""


class Fitted(Strict):
    question: Annotated[Decision, Field(discriminator="type")]
    reader: Reader


class Lesson(Strict):
    """What a student learnt of one policy."""

    questions: dict[str, Fitted]
    card: list[str]


class Manifest(Strict):
    version: Literal[1] = 1
    encoder: str
    weights_sha256: str
    policies: dict[str, Lesson]


def is_student(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_student(folder: Path) -> tuple[Manifest, Heads]:
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        version = stored.get("version") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(f"this Tamis reads version {FORMAT_VERSION}, not {version}: upgrade it")
        manifest = Manifest.model_validate(stored)
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
            raise ValueError(f"{WEIGHTS} is damaged, or belongs to another student")
        tensors = load(weights)
        return manifest, {
            (policy, name): Head(*(tensors[f"{policy}/{name}/{part}"] for part in Head._fields))
            for policy, lesson in manifest.policies.items()
            for name in lesson.questions
        }
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{MANIFEST}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    except KeyError as error:
        cause = f"{WEIGHTS} has no tensor {error}"
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error)
    raise ModelError(f"cannot load the student in {folder}: {cause}")


def write_student(folder: Path, encoder: str, policies: dict[str, Lesson], heads: Heads) -> None:
    weights = save({"/".join([*key, part]): array for key in heads for part, array in heads[key]._asdict().items()})
    manifest = Manifest(encoder=encoder, weights_sha256=hashlib.sha256(weights).hexdigest(), policies=policies)
    card = ["# Student card", "", f"Heads on the token embeddings of `{encoder}`."]
    card += [line for lesson in policies.values() for line in ["", *lesson.card]]
    files = {WEIGHTS: weights, CARD: "\n".join([*card, ""]).encode(), MANIFEST: manifest.model_dump_json().encode()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():  # A full disk must not cost the student that was there.
        (folder / f"{name}.partial").write_bytes(content)
    for name in files:
        (folder / f"{name}.partial").replace(folder / name)
