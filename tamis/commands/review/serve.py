"""`tamis review serve`."""

import signal
import sys
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, HttpUrl, IPvAnyNetwork, SecretStr, model_validator

from tamis.cli import command
from tamis.commands.review.queue import NamedSettings, open_queue, revealed


class SiteSettings(NamedSettings):
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(8100, ge=0, lt=65_536, description="The port to listen on. 0 takes any free one.")
    public_url: HttpUrl | None = Field(None, description="What reviewers open, such as https://review.example.org.")
    trusted_proxy: list[IPvAnyNetwork] = Field(
        default_factory=list, description="The address or network of a proxy that signs reviewers in. May be repeated."
    )
    proxy_header: str = Field("X-Forwarded-User", description="The header in which that proxy names the reviewer.")
    proxy_secret: SecretStr | None = Field(None, description="What that proxy sends as X-Tamis-Proxy-Secret.")

    @model_validator(mode="after")
    def _safe(self) -> Self:
        from ipaddress import ip_address

        from model_runtime.hosted.targets import is_loopback

        if url := self.public_url:
            if url.path != "/" or url.query or url.username:
                raise ValueError("--public-url is a scheme, a host and a port: the queue needs a host to itself")
            name = (url.host or "").strip("[]")
            if url.scheme != "https" and not (is_loopback(name) or name.endswith(".localhost")):
                raise ValueError("--public-url has to be https://, or tokens would cross the network in the clear")
        elif not is_loopback(self.host.strip("[]")):
            raise ValueError(f"--host {self.host} is open to other machines: give --public-url")
        local = any(
            network.is_loopback or ip_address(address) in network
            for network in self.trusted_proxy
            for address in ("127.0.0.1", "::1")
        )
        if local and not (self.proxy_secret and self.proxy_secret.get_secret_value().strip()):
            raise ValueError("any program on this machine could pass for a proxy on loopback: set --proxy-secret")
        return self


@command("review serve")
def serve_pages(settings: SiteSettings) -> None:
    """Serve the queue's web pages, until SIGTERM."""
    from rules.review.access import Access
    from rules.review.accounts import count_accounts, os_user
    from rules.review.app import create_app
    from streams import logs
    from tamis.server.listening import http_server, listen, url_of
    from tamis.server.settings import ServerSettings

    logs.configure()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with open_queue(settings) as queue, listen(settings.host, settings.port, authenticated=True) as listener:
        url = urlsplit(str(settings.public_url or url_of(listener)))._replace(path="").geturl()
        access = Access(url, settings.trusted_proxy, settings.proxy_header, revealed(settings.proxy_secret))
        with queue.reading() as db:
            if settings.trusted_proxy or count_accounts(db):
                message = f"The review queue is at {url}"
            else:
                message = (
                    f"To sign in, open this link. It works once: {access.first_link(settings.reviewer or os_user())}"
                )
        print(message, file=sys.stderr, flush=True)
        http_server(create_app(queue, access), ServerSettings.model_construct()).run([listener])
