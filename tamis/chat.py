"""The settings of the optional chat model."""

from typing import TYPE_CHECKING, Self

from pydantic import Field, SecretStr, model_validator

from tamis.settings import Settings

if TYPE_CHECKING:
    from model_runtime.chat import Chat


class ChatSettings(Settings):
    chat_url: str | None = Field(
        None, pattern="^https?://", description="An OpenAI-compatible endpoint, such as http://localhost:8000/v1."
    )
    chat_model: str | None = Field(None, description="The model to ask at --chat-url.")
    chat_api_key: SecretStr | None = Field(None, description="Its key. Prefer TAMIS_CHAT_API_KEY to the flag.")

    @model_validator(mode="after")
    def _chat_is_complete(self) -> Self:
        if bool(self.chat_url) != bool(self.chat_model):
            raise ValueError("give both --chat-url and --chat-model, or neither")
        return self


def open_chat(settings: ChatSettings) -> "Chat | None":
    """None if no endpoint is set."""
    if not (settings.chat_url and settings.chat_model):
        return None
    from model_runtime.chat import Chat

    key = settings.chat_api_key
    return Chat(settings.chat_url, settings.chat_model, key.get_secret_value() if key else None)
