"""A location is a local path or a URL. This tells them apart, and keeps a URL's credentials out of what is shown."""

import os
import re
from pathlib import PurePath
from urllib.parse import unquote

AnyPath = str | os.PathLike[str]

STDIN = "-"

_URL = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
_URL_AS_PATH = re.compile(r"^([a-z][a-z0-9+]+):/(?!/)", re.IGNORECASE)
_FILE_URL = re.compile(r"file:(?://(?:localhost(?=/))?|(?=/))", re.IGNORECASE)
# An AWS secret may hold a slash. A port or the revision in hf://datasets/owner/name@revision is no password.
_USER_INFO = re.compile(r"(?<=://)(?:[^/\s]*|[^/:@\s]*:(?!\d+/)[^@\s]*)@")
_QUERY = re.compile(r"(https?://[^?\s]*)\?\S*", re.IGNORECASE)


def location(path: AnyPath) -> str:
    """A URL, or a local path, which is also what a file:// URL comes to."""
    text = os.fspath(path)
    if isinstance(path, PurePath):
        text = _URL_AS_PATH.sub(r"\1://", text) if not _FILE_URL.match(text) else text  # Path("s3://a") is s3:/a.
    if file_url := _FILE_URL.match(text):
        return unquote(text[file_url.end() :], errors="surrogateescape")
    return text


def protocol(path: AnyPath) -> str | None:
    """Such as s3. None for a local path."""
    url = _URL.match(location(path))
    return url[1].lower() if url else None


def is_url(path: AnyPath) -> bool:
    return protocol(path) is not None


def is_http(path: AnyPath) -> bool:
    return protocol(path) in ("http", "https")


def path_text(path: AnyPath) -> str:
    """A location as it may be shown or stored: text that JSON can hold, and a URL without its credentials."""
    text = os.fsencode(location(path)).decode(errors="backslashreplace")
    if not is_url(text):
        return text
    shown = _USER_INFO.sub("", text, count=1)
    return shown.partition("?")[0] if is_http(text) else shown


def without_credentials(text: str) -> str:
    """Takes the user and password out of every URL in `text`, and the query, which may sign it, out of HTTP's."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


def has_user_info(url: str) -> bool:
    return bool(_USER_INFO.search(url))


def base_name(path: AnyPath) -> str:
    return PurePath(path_text(path)).name


def suffix(path: AnyPath) -> str:
    """The last extension, in lower case."""
    return PurePath(path_text(path)).suffix.lower()


def join(folder: AnyPath, *names: str) -> str:
    return "/".join([location(folder).rstrip("/"), *names])


def canonical(path: AnyPath) -> str:
    """The same text for every way to write one location, as far as that can be told without asking a server."""
    return path_text(path).rstrip("/") if is_url(path) else path_text(os.path.realpath(location(path)))
