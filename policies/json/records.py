"""A line of JSON as a subject: its fields are the state, less its id and its labels."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any

import orjson
from pydantic import Field

from model_runtime.protocol import Model
from policies.images.finding import absent_images, take_images
from policies.images.showing import show
from policies.images.statuses import NOT_READ, Sight
from policies.judging import Judge, RecordVerdict, Subject, fit_state
from policies.loading import LABEL_FIELDS
from policies.masking.text import mask_id
from policies.policy import Policy
from streams.files.lines import parse_object
from streams.messages import BadRecord, DeadLetter, Message, Result

MAX_RECORD_BYTES = 32 << 20
WITHHELD = ("id", *LABEL_FIELDS)


class JsonVerdict(RecordVerdict):
    shown: list[str] = Field(description="The record's fields that the model was shown.")


class JsonHandler:
    """The handler for files and Kafka. The model never sees a `withheld` field."""

    def __init__(self, policy: Policy, model: Model, withheld: Collection[str] = (), sight: Sight = NOT_READ) -> None:
        if clash := [name for name in policy.fields if name in withheld]:
            raise ValueError(f"the policy shows the model the field {clash[0]}, which holds labels")
        if not any(map(model.can_answer, policy.questions.values())):
            raise ValueError(
                f"{model.name} answers none of the questions of {policy.name}: choose Decider with --model, "
                "here or hosted, or fit a student with tamis distill"
            )
        self._judge = Judge(policy, model, JsonVerdict)
        self._policy, self._sight = policy, sight
        self._withheld = {*WITHHELD, *withheld}

    def __call__(self, messages: Sequence[Message]) -> list[Result]:
        return self._judge.results([self._read(message) for message in messages])

    def _read(self, message: Message) -> Subject | DeadLetter:
        identifier = ""
        try:
            record = _parse(message.value)
            identifier = mask_id(id_text(record.get("id")))
            state = self._state(record)
        except BadRecord as problem:
            return DeadLetter(id=identifier or None, reasons=[str(problem)], source=message.source)
        text, images = take_images(orjson.dumps(state).decode())
        if images:
            state = orjson.loads(text)
        images += absent_images(text)
        states, gaps = fit_state(state, self._policy)
        identifier = identifier or hashlib.sha256(message.value).hexdigest()[:16]
        extra, shown = {"shown": list(map(mask_id, state))}, show(images, self._sight) if images else None
        return Subject(identifier, states, message.source, gaps=gaps, extra=extra, images=shown)

    def _state(self, record: dict[str, Any]) -> dict[str, Any]:
        if lacking := [name for name in self._policy.fields if record.get(name) is None]:
            raise BadRecord(f"the record lacks the field {lacking[0]}, which the policy shows the model")
        names = self._policy.fields or [name for name in record if name not in self._withheld]
        if not names:
            raise BadRecord("the record has no field to show the model")
        return {name: record[name] for name in names}


def _parse(value: bytes) -> dict[str, Any]:
    """An object that can be written as JSON again. Raises BadRecord."""
    record = parse_object(value)
    try:
        orjson.dumps(record)
    except orjson.JSONEncodeError:
        raise BadRecord("broken JSON: half of a surrogate pair, a number over 64 bits, or too deep") from None
    return record


def id_text(value: Any) -> str:
    """Empty for no id. Spreadsheets and pandas turn 7 into 7.0, and a blank into NaN."""
    if value is None or value != value:
        return ""
    if type(value) not in (str, int, float):
        raise BadRecord("the id is neither text nor a number")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
