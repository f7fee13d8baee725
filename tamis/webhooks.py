"""The webhook of `tamis rules watch` and `tamis monitor`: its settings, and the thread that sends to it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, SecretStr, field_validator

from tamis.rules import Severity
from tamis.settings import Settings

if TYPE_CHECKING:
    from rules.delivery.webhook import Source

SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")
STOP_SECONDS = 5


class WebhookSettings(Settings):
    webhook: SecretStr | None = Field(
        None, description="POST findings to this URL. Other users can see a flag, so prefer TAMIS_WEBHOOK."
    )
    webhook_format: Literal["json", "slack"] | None = Field(
        None, description="The form of the messages. Default: slack for Slack's own URLs, and json for others."
    )
    webhook_min_severity: Severity = Field("info", description="The least severity that goes to the webhook.")
    webhook_not_analysed: bool = Field(True, description="Send it what was not analysed or not read, too.")
    webhook_fold_seconds: float = Field(60, ge=0, description="Repeats within this time are sent as one.")

    @field_validator("webhook")
    @classmethod
    def _is_url(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and not _host(secret.get_secret_value()):
            raise ValueError("give an http:// or https:// URL")
        return secret

    def goes_to_webhook(self, record: dict[str, Any]) -> bool:
        from rules.delivery.rows import at_least

        if record["record_type"] == "finding":
            return at_least(record["severity"], self.webhook_min_severity)
        return self.webhook_not_analysed


def _host(url: str) -> str:
    """Empty if the URL cannot be requested. The library's own message would quote it."""
    import httpx2

    try:
        parsed = httpx2.URL(url.strip())
        return parsed.host if parsed.scheme in ("http", "https") and (parsed.port or 0) < 65_536 else ""
    except (httpx2.InvalidURL, UnicodeError):
        return ""


@contextmanager
def sending(settings: WebhookSettings, open_source: Callable[[], Source]) -> Iterator[None]:
    """Sends a source's records from a thread, if there is a webhook. What is unsent at the end stays in the source."""
    if not settings.webhook:
        yield
        return
    import structlog

    from rules.delivery.webhook import Webhook
    from streams.logs import describe

    url = settings.webhook.get_secret_value().strip()
    body_format = settings.webhook_format or ("slack" if _host(url) in SLACK_HOSTS else "json")
    webhook, stop = Webhook(url, body_format, settings.webhook_fold_seconds), threading.Event()

    def send() -> None:
        try:
            with closing(open_source()) as source:
                webhook.run(source, settings.goes_to_webhook, stop)
        except Exception as error:
            # A service that looks alive and tells nobody is worse than one that its supervisor restarts.
            structlog.get_logger(__name__).error("the webhook's sender has failed", cause=describe(error))
            os._exit(2)

    thread = threading.Thread(target=send, name="webhook", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(STOP_SECONDS)
