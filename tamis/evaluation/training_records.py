"""Finds the verdicts of records that a student was fitted on, which would flatter it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from model_runtime.hosted import is_hosted
from model_runtime.hub import ALIASES, find_model
from model_runtime.student.folder import is_student, read_student
from model_runtime.student.model import STARTER, HeadIndex, student_name
from policies.policy import Policy
from streams.terminal import printable
from tamis.evaluation import fingerprints
from tamis.evaluation.settings import ScoringSettings


class TrainingRecords:
    """Those of the starter, and of the students that `--model` and `--first` name."""

    def __init__(self, policy: Policy, settings: ScoringSettings) -> None:
        self._policy = policy
        self._by_model: dict[str, set[int] | None] = {}
        self._read(STARTER)
        self._read(_folder(settings.model))
        self._first = self._read(_folder(settings.first))

    def holds(self, verdict: Mapping[str, Any]) -> bool:
        """A cascade's student has a part in every verdict, whichever model is named."""
        model = str(verdict.get("model"))
        if model.startswith("student@") and model not in self._by_model:
            raise ValueError(
                printable(f"the verdicts are of {model[:40]}: ")
                + "give its folder with --model, so that the records it was fitted on can be left out"
            )
        known = [hashes for hashes in (self._by_model.get(model), self._first) if hashes]
        return any(hashes & fingerprints.of_verdict(self._policy.records, verdict) for hashes in known)

    def is_unknown(self, model: str) -> bool:
        """Whether this is a student that did not store its training records."""
        return model.startswith(("starter@", "student@")) and self._by_model.get(model) is None

    def _read(self, folder: Path | None) -> set[int] | None:
        """The fingerprints of the fits that answer a question of the policy. None if one of them stored none."""
        if folder is None or not is_student(folder):
            return None
        manifest, contents = read_student(folder)
        heads = HeadIndex(contents)
        fits = {entry.policy for question in self._policy.questions.values() for entry in heads.find(question)}
        hashes = None
        if fits <= contents.fingerprints.keys():
            hashes = {value for fit in fits for value in contents.fingerprints[fit].tolist()}
        self._by_model[student_name(folder, manifest)] = hashes
        return hashes


def _folder(model: str | None) -> Path | None:
    if model == "starter":
        return STARTER
    if model is None or model in ALIASES or is_hosted(model):
        return None
    return find_model(model)[0]
