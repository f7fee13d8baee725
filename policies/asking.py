"""Asks a policy's questions about records of one window or several, and keeps the worst answer of each."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from model_runtime.answers import option_keys
from model_runtime.protocol import Answer, Decision, Model, ModelError, Noul, Pointer, Refusal, Request, Response
from policies.conditions import Stored, usable
from policies.images.statuses import NOT_READ, REFUSED, Shown
from policies.policy import Policy, Reading
from policies.windows import state_windows

SHRINK = 0.6
"""A window that the model finds too long is cut to this share of its budget: two parts, with room for their overlap."""
LEAST_WINDOW_BYTES = 1_500


class _Window(NamedTuple):
    state: Any
    reply: Response | Refusal


class Answered(NamedTuple):
    answers: dict[str, Answer]
    gaps: list[str]
    """Why the answers do not cover the record, if they do not."""
    model: str
    asked: dict[str, str]
    """The digests of the questions that were put."""
    screened: Sequence[str] = ()
    """The questions that a screen answered, in any window."""
    origins: Mapping[str, tuple[int, Pointer | None]] = {}
    """For each answer, the window that gave it, and the place in it if the model says."""
    image_refusal: Refusal | None = None
    """The model refused the first window with its images, so the answers are about the text alone."""
    saw_images: bool = False
    states: Sequence[Any] = ()
    """The windows that `origins` counts. There are more than were given if the model found one too long."""

    @property
    def stored(self) -> dict[str, Stored]:
        return {name: vars(answer) for name, answer in self.answers.items()}

    def image_status(self, shown: Shown) -> str:
        """What became of the images that were meant for the model."""
        if self.saw_images or not shown.urls:
            return shown.status
        return REFUSED if self.image_refusal else NOT_READ


class Asker:
    def __init__(self, policy: Policy, model: Model) -> None:
        self._policy = policy
        self._model = model
        self._answerable = {name for name, question in policy.questions.items() if model.can_answer(question)}
        self._safety = {name: policy.questions[name] for name in policy.safety if name in self._answerable}

    @property
    def reads_later_windows(self) -> bool:
        return bool(self._safety)

    def ask(self, records: Sequence[Sequence[Any]], images: Sequence[Sequence[str]] = ()) -> list[Answered]:
        """Each record is the states of its windows: every question for the first, the safety questions for the rest.

        A record with no state is not asked about. `images` has each record's data URLs, for its first window.
        """
        if not self._safety:
            records = [states[:1] for states in records]
        images = images or [()] * len(records)
        requests = [
            self._request(state, window, () if window else urls)
            for states, urls in zip(records, images, strict=True)
            for window, state in enumerate(states)
        ]
        replies = iter(decide(self._model, requests))
        by_record = [list(islice(replies, len(states))) for states in records]
        refusals = {
            index: reply
            for index, urls in enumerate(images)
            for reply in by_record[index][:1]
            if urls and isinstance(reply, Refusal)
        }
        text_alone = decide(self._model, [self._request(records[index][0], 0) for index in refusals])
        for index, retried in zip(refusals, text_alone, strict=True):
            by_record[index][0] = retried
        read = [list(map(_Window, states, found)) for states, found in zip(records, by_record, strict=True)]
        answered = [self._merge(self._reread_long(windows)) for windows in read]
        for index, urls in enumerate(images):
            if urls and records[index]:
                seen = index not in refusals
                answered[index] = answered[index]._replace(image_refusal=refusals.get(index), saw_images=seen)
        return answered

    def _reread_long(self, windows: list[_Window]) -> list[_Window]:
        """A policy's windows suit Decider's context. For a model with a shorter one, they are cut until they fit."""
        reading = self._policy.reading
        while self._safety and any(_is_too_long(window.reply) for window in windows):
            reading = reading.model_copy(update={"window_bytes": int(reading.window_bytes * SHRINK)})
            if reading.window_bytes < LEAST_WINDOW_BYTES:
                break
            windows = self._reread(windows, reading)
        return windows

    def _reread(self, windows: list[_Window], reading: Reading) -> list[_Window]:
        states: list[Any] = []
        replies: dict[int, Response | Refusal] = {}
        for state, reply in windows:
            parts = list(state_windows(state, reading)) if _is_too_long(reply) else [state]
            if len(parts) == 1:
                replies[len(states)], parts = reply, [state]
            states += parts
        unread = {index: self._request(state, index) for index, state in enumerate(states) if index not in replies}
        replies |= zip(unread, decide(self._model, list(unread.values())), strict=True)
        return [_Window(state, replies[index]) for index, state in enumerate(states)]

    def _request(self, state: Any, window: int, urls: Sequence[str] = ()) -> Request:
        # The questions were validated with the policy, and this thread shares the GIL with the model's.
        questions: dict[str, Any] = self._questions(window)
        return Request.model_construct(state=state, questions=questions, images=tuple(urls))

    def _questions(self, window: int) -> dict[str, Decision]:
        return self._safety if window else self._policy.questions

    def _merge(self, windows: list[_Window]) -> Answered:
        replies = [window.reply for window in windows]
        answers: dict[str, Answer] = {}
        origins = {}
        gaps = []
        for window, reply in enumerate(replies):
            if isinstance(reply, Refusal):
                gaps.append(f"refused:{reply.code}")
                continue
            for name in self._questions(window):
                answer = reply.answers.get(name)
                if answer is None:
                    if name in self._safety:
                        gaps.append(f"no_answer:{name}")
                elif not fits(self._policy.questions[name], vars(answer)):
                    gaps.append(f"invalid_answer:{name}")
                elif name not in answers or self._is_worse(name, answer, answers[name]):
                    answers[name] = answer
                    origins[name] = window, reply.pointers.get(name)
        model = replies[0].model if replies and isinstance(replies[0], Response) else self._model.name
        by_screen = {name for reply in replies if isinstance(reply, Response) for name in reply.screened}
        screened = [name for name in answers if name in by_screen]
        asked, states = self._policy.asked(len(windows)), [window.state for window in windows]
        return Answered(answers, list(dict.fromkeys(gaps)), model, asked, screened, origins, states=states)

    def _is_worse(self, name: str, answer: Answer, than: Answer) -> bool:
        return self._policy.severity(name, vars(answer)) > self._policy.severity(name, vars(than))


def _is_too_long(reply: Response | Refusal) -> bool:
    return isinstance(reply, Refusal) and reply.code == "too_long"


def fits(question: Decision, answer: Stored) -> bool:
    if answer.get("type") != question.type or not usable(answer):
        return False
    return isinstance(question, Noul) or answer["probabilities"].keys() == set(option_keys(question))


def decide(model: Model, requests: Sequence[Request]) -> list[Response | Refusal]:
    """With one reply too few, every later record would get its neighbour's answers."""
    replies = model.decide(requests) if requests else []
    if len(replies) != len(requests):
        raise ModelError(f"{model.name} gave {len(replies)} replies to {len(requests)} requests")
    return replies
