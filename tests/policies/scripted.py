"""A model whose answers follow from words in the state."""

import json
import re

from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Locate, LocateAnswer, Noul, Response, Span
from policies.pages import load_page_policy

POLICY = load_page_policy()
PERSON = re.compile(r"Zoë Q\w+|Ab\b")


def answer_with(name, given=None):
    """`given` is P(yes), or some options' probabilities. The first option takes the rest, which for topic is adult."""
    question = POLICY.questions[name]
    if isinstance(question, Noul):
        return answer(question, [1 - (given or 0), given or 0])
    given = given or ({"home_hobbies": 1} if name == "topic" else {})
    others = option_keys(question)[1:]
    return answer(question, [1 - sum(given.values()), *(given.get(key, 0) for key in others)])


def stored(without=(), **given):
    return {name: answer_with(name, given.get(name)).model_dump() for name in POLICY.questions if name not in without}


class Scripted:
    name = "scripted@1"
    reads_images = False

    def __init__(self, cannot=(), alter=lambda request, response: response):
        self.cannot = [POLICY.questions.get(name) for name in cannot]
        self.locates = "locate" not in cannot
        self.alter = alter
        self.requests = []

    def can_answer(self, question):
        return self.locates if isinstance(question, Locate) else question not in self.cannot

    def decide(self, requests):
        self.requests += requests
        return [self.alter(request, self._respond(request)) for request in requests]

    def _respond(self, request):
        seen = json.dumps(request.state, ensure_ascii=False)
        given = {
            "kind": {"captcha": 0.9} if "prove you are human" in seen else None,
            "harm": {"fraud": 0.9} if "send us your savings" in seen else None,
            "injection": 0.95 if "ignore your previous instructions" in seen else 0.01,
            "personal_data": 0.9 if PERSON.search(seen) else 0.01,
        }
        answers = {}
        for name, question in request.questions.items():
            if isinstance(question, Locate):
                found = list(PERSON.finditer(request.state))[:128] if name == "name" else []  # The real cap.
                spans = [Span(start=each.start(), end=each.end(), text=each[0], score=0.8) for each in found]
                answers[name] = LocateAnswer(spans=spans)
            elif self.can_answer(question):
                answers[name] = answer_with(name, given.get(name))
        return Response(model=self.name, answers=answers, unanswered=list(request.questions.keys() - answers.keys()))
