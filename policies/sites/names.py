"""One spelling for each host and URL, so that a list's entry and a page's address can be compared."""

import re
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import idna

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

SITE_FACTS = ("host", "domain", "url")

_HOST_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_IP_ADDRESS = re.compile(r"[0-9.]+|[0-9a-f]*:[0-9a-f.]*:[0-9a-f:.]*")
_STARTS_WITH_HOST = re.compile(r"(?:[^:/?#@\s]+\.[^:/?#@\s]+|\[[^\]]+\])(?::\d+)?(?:[/?#]|$)")
_LOGIN = re.compile(r"(?<=^http:)//[^/?#]*@|(?<=^https:)//[^/?#]*@", re.I)
_LONGEST_HOST = 253


def normal_host(name: str) -> str | None:
    """In lower case and Punycode, with no final dot. None if it is neither a host name nor an IP address."""
    name = name.lower().removesuffix(".")
    if len(name) > _LONGEST_HOST:
        return None
    if not name.isascii():
        try:
            name = idna.encode(name, uts46=True).decode().removesuffix(".")
        except UnicodeError:
            return None
    return name if _HOST_NAME.fullmatch(name) or _IP_ADDRESS.fullmatch(name) else None


def split_url(url: str) -> tuple[str, str] | None:
    """The host, and the path with the query. The scheme may be left out, as lists and some crawlers do."""
    url = url.strip().replace("\\", "/")  # As browsers read it, so that `a.org\@b.org` is on a.org.
    url = _LOGIN.sub("//", url, count=1)  # A masked one has brackets, which urlsplit refuses.
    try:
        parts = urlsplit(f"//{url}" if _STARTS_WITH_HOST.match(url) else url)
    except ValueError:
        return None
    host = normal_host(unquote(parts.hostname or ""))
    if host is None:
        return None
    return host, f"{parts.path or '/'}?{parts.query}" if parts.query else parts.path


def normal_url(url: str) -> str | None:
    """Without the scheme, login, `www.`, port, fragment and percent-encoding, and in lower case."""
    if (parts := split_url(url)) is None:
        return None
    host, path = parts
    return host.removeprefix("www.") + unquote(path).lower()


def domain_of(host: str) -> str:
    """The name that its owner registered, such as `example.co.uk`. An IP address or a public suffix is its own."""
    if _IP_ADDRESS.fullmatch(host):
        return host
    return _public_suffixes().privatesuffix(host) or host


def is_public_suffix(host: str) -> bool:
    return _public_suffixes().publicsuffix(host, accept_unknown=False) == host


def site_facts(url: str | None) -> dict[str, str | None]:
    if not url or (parts := split_url(url)) is None:
        return dict.fromkeys(SITE_FACTS)
    return {"host": parts[0], "domain": domain_of(parts[0]), "url": url}


@cache
def _public_suffixes() -> "PublicSuffixList":
    """The copy in the package, so nothing is downloaded. It has the private section too: `github.io` is a suffix."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
