"""A chat model behind any OpenAI-compatible endpoint."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import openai
from pydantic import BaseModel, ValidationError

from model_runtime.hosted.targets import direct
from model_runtime.protocol import ModelError

TIMEOUT_S, RETRIES = 120, 3

Message = dict[str, str]
Reply = TypeVar("Reply", bound=BaseModel)


class BadReply(ValueError):
    """This conversation got no usable reply, though others may. The message quotes none of it."""


class Turn(NamedTuple):
    text: str
    calls: list[tuple[str, str, str]]
    """Each tool call's id, name and arguments."""


class Chat:
    """Safe to use from several threads. It masks nothing: callers send only what may leave the machine."""

    def __init__(self, url: str, model: str, api_key: str | None = None) -> None:
        self.name = model
        # The SDK would otherwise send the OPENAI_* variables' credentials to whatever endpoint this is.
        withheld: Any = {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        self._client = openai.OpenAI(
            base_url=url,
            api_key=api_key or "none",
            timeout=TIMEOUT_S,
            max_retries=RETRIES,
            default_headers=withheld,
            http_client=openai.DefaultHttpxClient(**direct(url)),
        )

    def turn(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> Turn:
        """The whole reply. Raises BadReply, or ModelError if the endpoint is down or refuses the key or the model."""
        try:
            response = self._client.chat.completions.create(model=self.name, messages=messages, **options)  # type: ignore[arg-type]
            choice: Any = response.choices[0]
            text = choice.message.content or ""
            calls = [(each.id, each.function.name, each.function.arguments) for each in choice.message.tool_calls or ()]
        except openai.APIStatusError as error:
            kind = BadReply if error.status_code in (400, 413, 422) else ModelError
            raise kind(f"the chat endpoint answered with status {error.status_code}") from None
        except openai.APIError as error:
            raise ModelError(f"the chat endpoint failed: {error.message}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ModelError("the chat endpoint's answer is not a chat completion: check --chat-url") from None
        is_text = all(isinstance(each, str) for each in (text, *(arguments for _, _, arguments in calls)))
        if choice.finish_reason in ("length", "content_filter") or not (text or calls) or not is_text:
            raise BadReply("the chat model's reply is empty or was cut short")
        return Turn(text, calls)

    def complete(self, messages: Sequence[Message], **options: Any) -> str:
        """The reply's text. Raises as `turn` does."""
        if not (text := self.turn(messages, **options).text):
            raise BadReply("the chat model's reply has no text")
        return text

    def structured(self, messages: Sequence[Message], shape: type[Reply]) -> Reply:
        """The reply as a `shape`. Describe it in the messages too: some endpoints ignore the schema."""
        schema = {"name": shape.__name__, "schema": shape.model_json_schema()}
        text = self.complete(messages, response_format={"type": "json_schema", "json_schema": schema})
        try:
            return shape.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
        except ValidationError as error:
            raise BadReply(f"the chat model's reply is not the JSON asked for ({error.errors()[0]['type']})") from None
