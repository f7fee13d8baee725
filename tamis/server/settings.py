"""The settings of `tamis serve`."""

import re
from typing import Literal

from pydantic import Field, SecretStr, field_validator

from tamis.pages import PageSettings


class ServerSettings(PageSettings):
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(8000, ge=0, lt=65_536, description="The port to listen on. 0 takes any free one.")
    api_key: SecretStr | None = Field(
        None, description="The bearer key that clients must send. Needed to listen on anything but loopback."
    )
    max_body_bytes: int = Field(32 << 20, gt=0, description="The largest request, after decompression.")
    max_questions: int = Field(1024, gt=0, description="The most questions in one request.")
    queue_requests: int = Field(1024, gt=0, description="With this many requests unanswered, new ones get 429.")
    queue_bytes: int = Field(256 << 20, gt=0, description="The same, for the bytes of their bodies.")
    receive_timeout_s: float = Field(60, gt=0, description="A client that takes longer to send a request is cut off.")
    stall_seconds: float = Field(600, gt=0, description="The health checks fail after this long without progress.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least level to log.")

    @field_validator("api_key")
    @classmethod
    def _sendable(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        if not re.fullmatch(r"[!-~]+", text := key.get_secret_value().strip()):
            raise ValueError("a key is ASCII, with no spaces, and not empty")
        return SecretStr(text)
