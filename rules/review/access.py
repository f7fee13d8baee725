"""Who may use the pages: the Host and Origin checks, the three ways to sign in, and the CSRF token."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from sqlalchemy.orm import Session

from rules.review.accounts import SESSION_LIFE, Reviewer, checked_name, count_accounts, hashed, holder_of, new_token

MAX_FORM_BYTES = 1 << 20
SECRET_HEADER = "X-Tamis-Proxy-Secret"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass
class Access:
    url: str
    """The scheme, host and port that reviewers open."""
    proxies: Sequence[IPv4Network | IPv6Network] = ()
    """If there are any, they are the only way in."""
    proxy_header: str = "X-Forwarded-User"
    proxy_secret: str | None = field(default=None, repr=False)
    _links: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def cookie(self) -> str:
        """Browsers share cookies between ports, so two queues on one host need two names."""
        place = urlsplit(self.url)
        prefix = "__Host-" if place.scheme == "https" else ""
        return f"{prefix}tamis_{place.port or 'session'}"

    def set_cookie(self, response: Response, name: str, value: str) -> None:
        """An empty value removes it."""
        life = int(SESSION_LIFE.total_seconds()) if value else 0
        response.set_cookie(name, value, life, secure=self.url.startswith("https:"), httponly=True)

    def first_link(self, name: str) -> str:
        """It works once, and only while there is no account."""
        self._links[hashed(token := new_token())] = checked_name(name)
        return f"{self.url}/sign-in?token={token}"

    def by_link(self, db: Session, token: str) -> Reviewer | None:
        name = self._links.pop(hashed(token), None)
        return Reviewer(name, "link") if name and not count_accounts(db) else None

    def by_token(self, db: Session, token: str) -> Reviewer | None:
        name = holder_of(db, token)
        return Reviewer(name, "token") if name else None

    def by_proxy(self, request: Request) -> Reviewer:
        """The peer is the socket's own: forwarding headers are not read."""
        names, secret = request.headers.getlist(self.proxy_header), request.headers.get(SECRET_HEADER, "")
        trusted = request.client and any(ip_address(request.client.host) in proxy for proxy in self.proxies)
        if not trusted or (self.proxy_secret and not same(secret, self.proxy_secret)):
            raise HTTPException(403, "This queue is open only through its proxy.")
        if len(names) != 1 or not names[0].strip():
            raise HTTPException(403, f"The proxy has to send one {self.proxy_header} header.")
        return Reviewer(checked_name(names[0].encode("latin-1").decode(errors="replace")), "proxy")

    def admit(self, request: Request) -> None:
        """A page elsewhere can post a form here, and one whose name is rebound to this address can read the reply."""
        host = request.headers.get("host", "").lower()
        name = (host if host.endswith("]") else host.rsplit(":", 1)[0]).strip("[]")
        if name not in (urlsplit(self.url).hostname, "localhost", "127.0.0.1", "::1"):
            raise HTTPException(400, "This queue does not answer to that host name. See --public-url.")
        if request.method not in ("GET", "HEAD"):
            if request.headers.get("origin", self.url) not in (self.url, f"http://{host}"):
                raise HTTPException(403, "The form came from another site.")
            length = request.headers.get("content-length", "")
            if not length.isdecimal() or int(length) > MAX_FORM_BYTES:
                raise HTTPException(413, f"A form has a stated length of at most {MAX_FORM_BYTES >> 20} MiB.")


def csrf_token(session: str) -> str:
    return hashed(f"csrf {session}")


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(hashed(given), hashed(expected))
