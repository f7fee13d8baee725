"""A student as a model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Answer, Decision, Locate, Question, Refusal, Request, Response
from model_runtime.student.encoder import open_encoder
from model_runtime.student.features import Measures
from model_runtime.student.folder import Fitted, read_student
from model_runtime.student.head import Head

STARTER = Path(__file__).parent / "starter"


class Student:
    """Answers the questions that it was fitted for, under any name, about states of the shape that it knows."""

    def __init__(self, folder: Path) -> None:
        manifest, contents = read_student(folder)
        self.name = f"{'starter' if folder == STARTER else 'student'}@{manifest.digest}"
        self._heads = [
            (contents.policies[policy].questions[name], head) for (policy, name), head in contents.heads.items()
        ]
        self._encoder = open_encoder(contents.encoder)

    def can_answer(self, question: Question) -> bool:
        return bool(self._heads_for(question))

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        return [self._respond(request) for request in requests]

    def held_out(self, question: Decision) -> tuple[np.ndarray, np.ndarray] | None:
        """The targets and held-out predictions of the question's fit, in its own order of options."""
        for fitted, head in self._heads_for(question):
            order = [option_keys(fitted.question).index(key) for key in option_keys(question)]
            return head.targets[..., order].astype(float), head.held_out[..., order].astype(float)
        return None

    def _heads_for(self, question: Question) -> list[tuple[Fitted, Head]]:
        if isinstance(question, Locate):
            return []
        wording = question.type, question.instructions, question.criteria
        return [
            (fitted, head)
            for fitted, head in self._heads
            if (fitted.question.type, fitted.question.instructions, fitted.question.criteria) == wording
        ]

    def _respond(self, request: Request) -> Response:
        measures = Measures(self._encoder)
        answers: dict[str, Answer] = {}
        for name, question in request.questions.items():
            for fitted, head in self._heads_for(question):
                if (features := fitted.reader.read(request.state, measures)) and not isinstance(question, Locate):
                    by_key = dict(zip(option_keys(fitted.question), head.probabilities(features).tolist(), strict=True))
                    answers[name] = answer(question, [by_key[key] for key in option_keys(question)])
                    break
        unanswered = [name for name in request.questions if name not in answers]
        return Response(model=self.name, answers=answers, unanswered=unanswered)
