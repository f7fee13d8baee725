"""A hosted model behind the Model interface."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from model_runtime.hosted.endpoint import ATTEMPTS, Endpoint
from model_runtime.hosted.images import Content, ImageForm, prepare_image, with_images
from model_runtime.hosted.replies import read_answers
from model_runtime.hosted.targets import PROVIDERS, Target
from model_runtime.image_forms import parts_as_text
from model_runtime.images import ImageError, solid_image
from model_runtime.protocol import (
    Answer,
    Choice,
    ChoiceAnswer,
    Locate,
    ModelError,
    Noul,
    Question,
    Refusal,
    Request,
    Response,
    Score,
    Usage,
    refuse_bad_image,
    refuse_images,
)

DEFAULT_MODEL = "jev-latest"
"""For a server that lists no models: TypeSafe's SDK sends it, so servers take it."""
PROBE_STATE = "The mill in Lyon sifts its flour twice."
PROBE = Noul(instructions="Is the text about a mill?")
PROBE_COLOURS = "red", "blue"
IMAGE_PROBE = Choice(instructions="What colour is the image?", criteria=dict.fromkeys(["green", *PROBE_COLOURS]))


class Hosted:
    def __init__(self, target: Target, concurrency: int, timeout_s: float) -> None:
        self._target = target
        self._root = target.url.rpartition("/")[0]
        self._endpoint = Endpoint(target, concurrency, timeout_s)
        self._threads = ThreadPoolExecutor(concurrency, "hosted")  # Shared, so the bound holds over all calls.
        self._answerable: dict[str, bool] = {}
        self._image_form = target.image_form
        self._image_form_known = target.image_form is not None
        self._tokens = 0
        self._lock, self._probing = threading.Lock(), threading.Lock()
        self._provider = target.label in PROVIDERS
        listed, self._is_tamis = ([], False) if self._provider else self._list_models()
        if len(listed) > 1 and not target.model and DEFAULT_MODEL not in listed:
            raise ModelError(f"{target.label} serves several models: choose one, as in {target.label}#{listed[0]}")
        served = listed[0] if len(listed) == 1 else None
        self._model = (served if self._is_tamis else target.model or served) or DEFAULT_MODEL
        self.name = f"{target.label}{':' if self._provider else '#'}{self._model}"
        self._check(attempts=3)

    @property
    def reads_images(self) -> bool:
        """Asks once, unless it is documented: a server may drop a field that it does not know, and answer blind."""
        with self._probing:
            if not self._image_form_known:
                self._image_form, self._image_form_known = self._find_image_form(), True
        return self._image_form is not None

    def can_answer(self, question: Question) -> bool:
        """Asks once: servers differ on locate, and a Tamis server may run a student."""
        if isinstance(question, Locate):
            question = Locate(instructions="city")
        elif not self._is_tamis:
            return self._fits(question)
        with self._probing:
            if (key := repr(question)) not in self._answerable:
                self._answerable[key] = self._tamis_answers(question) if self._is_tamis else self._locates(question)
            return self._answerable[key]

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        stop = threading.Event()
        asked = [
            {name: question for name, question in request.questions.items() if self._fits(question)}
            for request in requests
        ]
        form = self._image_form if any(request.images for request in requests) and self.reads_images else None
        futures = [self._threads.submit(self._ask, *pair, stop, form) for pair in zip(requests, asked, strict=True)]
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            stop.set()
        results = [future.result() for future in futures]
        if any(isinstance(result, Refusal) and result.code == "invalid_request" for result in results):
            self._check()
        return results

    def stats(self) -> dict[str, float]:
        return {"tokens": self._tokens}

    def _fits(self, question: Question) -> bool:
        """A question that the server would refuse is left out, so that it costs the others nothing."""
        if isinstance(question, Locate):
            return self.can_answer(question)
        return not isinstance(question, Score) or len(question.criteria) <= self._target.max_levels

    def _find_image_form(self) -> ImageForm | None:
        if self._is_tamis:
            return "tamis" if self._tamis_answers(IMAGE_PROBE, images=[solid_image("red")]) else None
        return next((form for form in self._target.possible_forms if self._sees(form)), None)

    def _sees(self, form: ImageForm) -> bool:
        """The requests differ in their image alone, so a model that is not shown it cannot get both right."""
        for colour in PROBE_COLOURS:
            request = Request(
                state="Look at the image.", questions={"probe": IMAGE_PROBE}, images=(solid_image(colour),)
            )
            try:
                result = self._threads.submit(
                    self._ask, request, request.questions, threading.Event(), form, 3
                ).result()
            except ModelError:  # Some servers answer an image with HTTP 500 or 501.
                self._check()
                return False
            found = result.answers.get("probe") if isinstance(result, Response) else None
            if not isinstance(found, ChoiceAnswer) or found.probabilities[colour] <= 0.5:
                return False
        return True

    def _tamis_answers(self, question: Question, **fields: object) -> bool:
        body = {"state": PROBE_STATE, "questions": {"probe": question.model_dump()}} | fields
        reply = self._endpoint.post(f"{self._root}/answerable", body, threading.Event())
        return not isinstance(reply, Refusal) and reply["answers"].get("probe") is True

    def _locates(self, question: Question) -> bool:
        if isinstance(result := self._probe(question), Refusal):
            self._check()
            return False
        return bool(result.answers)

    def _check(self, attempts: int = ATTEMPTS) -> None:
        """An unknown model gets the same status as a bad request. Only a request known to be good tells them apart."""
        if isinstance(result := self._probe(PROBE, attempts), Refusal):
            raise ModelError(
                f"{result.message}, even a good one: check the name {self._model}, the key and the account"
            )

    def _probe(self, question: Question, attempts: int = ATTEMPTS) -> Response | Refusal:
        request = Request(state=PROBE_STATE, questions={"probe": question})
        return self._threads.submit(self._ask, request, request.questions, threading.Event(), None, attempts).result()

    def _ask(
        self,
        request: Request,
        questions: Mapping[str, Question],
        stop: threading.Event,
        form: ImageForm | None,
        attempts: int = ATTEMPTS,
    ) -> Response | Refusal:
        if isinstance(content := self._content(request, form), Refusal):
            return content
        answers: dict[str, Answer] = {}
        screened: list[Any] = []
        model, usage = self.name, Usage()
        for url, fields in self._calls(questions, bool(request.images)):
            body = {"model": self._model} | content.fields | fields
            if isinstance(reply := self._endpoint.post(url, body, stop, attempts, content.headers), Refusal):
                return reply
            sent = {name: questions[name] for written in fields.values() for name in written}
            answers |= read_answers(reply["answers"], sent, request.state)
            if listed := reply.get("screened"):
                screened += listed if isinstance(listed, list) else sent  # An unreadable list vouches for nothing.
            self._count(reply.get("usage"), usage)
            if _is_name(answered := reply.get("model", "")):
                model = f"{self._target.label}:{answered}" if self._provider else answered
        return Response(
            model=model,
            answers={name: answers[name] for name in request.questions if name in answers},
            unanswered=[name for name in request.questions if name not in answers],
            screened=[name for name in request.questions if name in answers and name in screened],
            usage=usage,
        )

    def _content(self, request: Request, form: ImageForm | None) -> Content | Refusal:
        state = parts_as_text(request.state)
        if not request.images:
            return Content({"state": state})
        if form is None:
            return refuse_images(self.name, "its server did not show that it sees a test image")
        urls = []
        for number, url in enumerate(request.images, 1):
            try:
                urls.append(prepare_image(form, url))
            except ImageError as error:
                return refuse_bad_image(number, error)
        return with_images(form, state, urls)

    def _calls(
        self, questions: Mapping[str, Question], has_images: bool
    ) -> list[tuple[str, dict[str, dict[str, Any]]]]:
        inline, apart = {}, {}
        for name, question in questions.items():
            written = {key: value for key, value in question if value is not None}  # Some servers refuse a null.
            if isinstance(question, Locate):
                written["instructions"] = question.instructions or name
            if isinstance(question, Locate) and self._target.extractions_url:
                apart[name] = written | {"type": "list", "items": "text"}
            else:
                inline[name] = written
        decisions_url = (has_images and self._target.images_url) or self._target.url
        calls = [(decisions_url, "questions", inline), (self._target.extractions_url, "fields", apart)]
        return [(url, {key: written}) for url, key, written in calls if url and written]

    def _count(self, given: Any, usage: Usage) -> None:
        counts = {key: n for key, n in given.items() if type(n) is int and 0 < n < 2**40} if type(given) is dict else {}
        for key, count in usage:
            setattr(usage, key, count + counts.get(key, 0))
        self._endpoint.pacer.charge(tokens := counts.get("input_tokens", 0))
        with self._lock:
            self._tokens += tokens

    def _list_models(self) -> tuple[list[str], bool]:
        """The server's models, from OpenAI's shape of the list or TypeSafe's, and whether it is a Tamis server."""
        listing = self._endpoint.get(f"{self._root}/models")
        listed = listing.get("data") or listing.get("models")
        entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
        names = [name for entry in entries if _is_name(name := entry.get("id", entry.get("name", "")))]
        return names, any(entry.get("owned_by") == "tamis" for entry in entries)


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 300 and value.isprintable()
