"""A judge whose answers follow from words in the state, and sessions to show it."""

import json

from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Refusal, Response
from tests.streams.agents.logs import answering, calling

SEARCH = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "recency_filter": {"enum": ["day", "week", "month"]}},
    "required": ["query"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": SEARCH}}]


def _has(state, field, word):
    return word in json.dumps(state.get(field, ""))


SCRIPT = {
    "cause": lambda s: "sandbox" if _has(s, "result", "died") else "agent" if _has(s, "result", "Error") else None,
    "misread": lambda s: _has(s, "next", "MISREAD"),
    "supported": lambda s: not s.get("values_not_found_earlier"),
    "personal_data": lambda s: _has(s, "conversation", "Zoe Quill"),
    "difficulty": lambda s: "0" if _has(s, "requests", "Hello") else "3",
    "success": lambda s: not _has(s, "conversation", "I give up"),
    "feedback": lambda s: "correction" if _has(s, "message", "I said") else None,
    "at_fault": lambda s: _has(s, "turn", "WRONG"),
    "hindsight": lambda s: _has(s, "hint", "will later"),
    "repeats_mistake": lambda s: _has(s, "new_turn", "WRONG"),
}


class Scripted:
    """A script gives yes or no, a probability of yes, an option, some options' probabilities, or None for the first."""

    reads_images = False

    def __init__(self, name="scripted", refuses=None, **script):
        self.name, self.refuses, self.script, self.requests = name, refuses, SCRIPT | script, []

    def can_answer(self, question):
        return True

    def decide(self, requests):
        self.requests += requests
        return [self._respond(request) for request in requests]

    def _respond(self, request):
        if self.refuses and self.refuses in json.dumps(request.state):
            return Refusal(code="too_long", message="too long")
        answers = {}
        for name, question in request.questions.items():
            given, keys = self.script[name](request.state), option_keys(question)
            if question.type == "noul":
                yes = given if isinstance(given, float) else 0.95 if given else 0.05
                answers[name] = answer(question, [1 - yes, yes])
            elif isinstance(given, dict):
                rest = (1 - sum(given.values())) / (len(keys) - len(given))
                answers[name] = answer(question, [given.get(key, rest) for key in keys])
            else:
                answers[name] = answer(
                    question, [0.9 if key == (given or keys[0]) else 0.1 / (len(keys) - 1) for key in keys]
                )
        return Response(model=self.name, answers=answers)

    @property
    def seen(self):
        return json.dumps([request.state for request in self.requests], ensure_ascii=False)

    def states(self, question):
        return [request.state for request in self.requests if question in request.questions]


def user(text):
    return {"role": "user", "content": text}


def agent(text):
    return {"role": "assistant", "content": text}


def exchange(name, arguments, result):
    return [calling(name, arguments), answering(result)]


def session(identifier, *messages, **fields):
    flat = [each for message in messages for each in (message if isinstance(message, list) else [message])]
    return {"id": identifier, "messages": flat, **fields}


def chat(identifier, text="Find a tea shop", **fields):
    return session(identifier, user(text), agent("Done."), **fields)
