"""A student as a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from model_runtime.answers import answer, option_keys, same_wording
from model_runtime.protocol import (
    Answer,
    Decision,
    Locate,
    ModelError,
    Question,
    Refusal,
    Request,
    Response,
    refuse_images,
)
from model_runtime.student.encoder import Granite, open_encoder
from model_runtime.student.features import Measures
from model_runtime.student.folder import BASE, Contents, Fitted, Head, Manifest, read_student
from model_runtime.student.head import TreeHead
from model_runtime.student.screens import Screener

STARTER = Path(__file__).parent / "starter"


class Student:
    """Answers the questions that it was fitted for, under any name, about states of the shape that it knows."""

    reads_images = False

    def __init__(self, folder: Path) -> None:
        manifest, contents = read_student(folder)
        self.name = student_name(folder, manifest)
        self._heads = HeadIndex(contents)
        self._encoder = open_encoder(contents.encoder)
        self._screener = None
        if contents.screens:
            if not isinstance(self._encoder, Granite):
                raise ModelError(f"cannot load the student in {folder}: its screens need the default encoder")
            self._screener = Screener(self._encoder, contents.screens.weights)

    def can_answer(self, question: Question) -> bool:
        return bool(self._heads.find(question) or (self._screener and self._screener.can_answer(question)))

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        return [refuse_images(self.name) if request.images else self._respond(request) for request in requests]

    def held_out(self, questions: Mapping[str, Decision]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each question's targets and held-out predictions, in its own order of options.

        They are all of one fit, so that their rows line up: the fit that answers the earliest question.
        """
        found = {name: entries[0] for name, question in questions.items() if (entries := self._heads.find(question))}
        fit = next((entry.policy for entry in found.values()), None)
        tables = {}
        for name, (policy, fitted, head) in found.items():
            if policy == fit:
                order = _order(fitted.question, questions[name])
                tables[name] = head.targets[..., order].astype(float), head.held_out[..., order].astype(float)
        return tables

    def _respond(self, request: Request) -> Response:
        """A head that was fitted for a question outranks a screen."""
        measures = Measures(self._encoder, request.state)
        screening = self._screener.read(request.state) if self._screener else None
        answers: dict[str, Answer] = {}
        screened, pointers = [], {}
        for name, question in request.questions.items():
            if isinstance(question, Locate):
                if screening and (spans := screening.locate(question)):
                    answers[name] = spans
            elif (by_head := self._heads.answer(question, measures)) is not None:
                probabilities = screening.raised(question, by_head) if screening else by_head
                answers[name] = answer(question, probabilities.tolist())
            elif screening and (by_screen := screening.probabilities(question)):
                answers[name] = answer(question, by_screen)
                screened.append(name)
                if pointer := screening.pointer(question):
                    pointers[name] = pointer
        unanswered = [name for name in request.questions if name not in answers]
        return Response(model=self.name, answers=answers, unanswered=unanswered, screened=screened, pointers=pointers)


class Entry(NamedTuple):
    policy: str
    fitted: Fitted
    head: Head


class HeadIndex:
    """A student's heads, found by a question's wording. Its own heads come before those of a base."""

    def __init__(self, contents: Contents) -> None:
        entries = (
            Entry(policy, contents.policies[policy].questions[name], head)
            for (policy, name), head in contents.heads.items()
        )
        self._entries = sorted(entries, key=lambda entry: entry.policy.endswith(BASE))

    def find(self, question: Question) -> list[Entry]:
        if isinstance(question, Locate):
            return []
        return [entry for entry in self._entries if same_wording(entry.fitted.question, question)]

    def answer(self, question: Decision, measures: Measures, only: str | None = None) -> np.ndarray | None:
        """The probabilities of the first head that can read the state, among those of the policy `only` if given."""
        for policy, fitted, head in self.find(question):
            if only not in (None, policy) or not (features := measures.read(fitted.reader)):
                continue
            order = _order(fitted.question, question)
            if isinstance(head, TreeHead):
                return head.probabilities(features)[order]
            if not fitted.corrects:
                return head.probabilities(features, measures.gist)[order]
            if (base := self.answer(fitted.question, measures, policy + BASE)) is not None:
                return head.probabilities(features, measures.gist, base)[order]
        return None


def student_name(folder: Path, manifest: Manifest) -> str:
    return f"{'starter' if folder == STARTER else 'student'}@{manifest.digest}"


def _order(fitted: Decision, asked: Decision) -> list[int]:
    """Where each option of the asked question stands in the fitted one."""
    keys = option_keys(fitted)
    return [keys.index(key) for key in option_keys(asked)]
