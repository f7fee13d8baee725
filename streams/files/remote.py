"""Files behind a URL, through fsspec. A request that fails for a passing reason is made again.

Whatever goes wrong comes out as an OSError that has an error number, names the URL and holds no credentials.
"""

import errno
import io
import os
from collections.abc import Callable
from typing import Any, TypeVar

import fsspec
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from streams.files.locations import has_user_info, is_http, path_text, protocol, without_credentials

Value = TypeVar("Value")
Details = dict[str, Any]
"""What fsspec's `info` gives."""

ATTEMPTS = 6
FIRST_WAIT_S = 0.5
"""It doubles with each attempt. s3fs, gcsfs and huggingface_hub also retry within one."""
BLOCK_BYTES = 8 << 20
MIN_BLOCK_BYTES = 32 << 10

_PASSWORD_PROTOCOLS = ("http", "https", "ftp", "sftp", "ssh", "smb", "webdav", "abfs", "abfss", "az")
_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "LastModified", "Last-Modified", "mtime", "created")
_LASTING_ERRORS = (FileNotFoundError, PermissionError, IsADirectoryError, NotImplementedError, TypeError, ValueError)
_NO_CREDENTIALS = (
    "no AWS credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, "
    "or FSSPEC_S3='{\"anon\": true}' for a public bucket"
)


def filesystem(url: str) -> fsspec.AbstractFileSystem:
    """Raises ValueError for a URL that this installation cannot open."""
    scheme = protocol(url)
    if scheme not in fsspec.available_protocols() and scheme not in fsspec.registry:
        raise ValueError(f"{path_text(url)}: fsspec knows no filesystem called {scheme}")
    if has_user_info(url) and scheme not in _PASSWORD_PROTOCOLS:
        raise ValueError(f"{path_text(url)}: credentials for {scheme}:// go in the environment, not in the URL")
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        package = (getattr(error.__cause__, "name", None) or scheme or "").partition(".")[0]
        raise ValueError(f"{scheme}:// needs the package {package}. Install it with: pip install {package}") from None
    # A cached listing would hide what another process has written since. To fsspec, "::" in a key would chain two URLs.
    return _request(url, lambda: fsspec.url_to_fs(url.partition("::")[0], use_listings_cache=False)[0])


def details(url: str) -> Details:
    store = _without_cache(url)
    # With its slash, a folder's name may be that of the empty object by which a web console marks the folder.
    return _request(url, lambda: store.info(url if is_http(url) else url.rstrip("/")))


def version(found: Details) -> str:
    """Changes when the file does."""
    return next((str(found[key]).strip('"') for key in _VERSION_KEYS if found.get(key)), "")


def find(url: str) -> dict[str, Details]:
    """The files at any depth under a folder, by their paths within it."""
    store = _without_cache(url)
    root = store._strip_protocol(url).rstrip("/") + "/"
    found = _request(url, lambda: store.find(url, detail=True))
    return {name.removeprefix(root): file for name, file in found.items() if name.startswith(root) and name[-1] != "/"}


def glob(folder: str, pattern: str) -> dict[str, Details]:
    """The files and folders that match, by their paths within `folder`."""
    store = _without_cache(folder)
    root = store._strip_protocol(folder).rstrip("/") + "/"
    found = _request(folder, lambda: store.glob(f"{folder}/{pattern}", detail=True))
    return {name.removeprefix(root).rstrip("/"): file for name, file in found.items() if name.startswith(root)}


def read_bytes(url: str) -> bytes:
    store = filesystem(url)
    return _request(url, lambda: store.cat_file(url))


def upload(local: str | os.PathLike[str], url: str) -> None:
    """An object store shows the object only once all of it has arrived, so no rename is needed."""
    store = filesystem(url)
    _request(url, lambda: store.put_file(os.fspath(local), url))


def remove(url: str) -> None:
    store = filesystem(url)
    _request(url, lambda: store.rm_file(url))


class RemoteFile(io.RawIOBase):
    """Each read asks for a range of bytes, so after a dropped connection it goes on at exactly the same place.

    s3fs and gcsfs tie the ranges to one version of the object, and fail if it is replaced.
    """

    def __init__(self, url: str, on_read: Callable[[int], object] | None = None) -> None:
        store = filesystem(url)
        self._url, self._on_read = url, on_read
        self._file = _request(url, lambda: store.open(url, "rb", cache_type="none"))
        if self._file.size is None:
            raise OSError(errno.ESPIPE, "the server does not give the file's size: download it first", path_text(url))
        self._size: int = self._file.size
        self._position = 0
        self._block, self._block_start = b"", 0
        self._block_bytes = BLOCK_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._block_start < len(self._block):
            self._block, self._block_start = _request(self._url, self._fetch), self._position
            if self._on_read:
                self._on_read(len(self._block))
        start = self._position - self._block_start
        piece = memoryview(self._block)[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _fetch(self) -> bytes:
        """Blocks shrink after a failure, so that a link that drops every long transfer still makes headway."""
        size = min(self._block_bytes, self._size - self._position)
        try:
            self._file.seek(self._position)
            if not (block := self._file.read(size)):
                raise ConnectionError("the server sent no content")
        except Exception:
            self._block_bytes = max(MIN_BLOCK_BYTES, size // 4)
            raise
        self._block_bytes = min(BLOCK_BYTES, self._block_bytes * 5 // 4)
        return block


def _without_cache(url: str) -> fsspec.AbstractFileSystem:
    """huggingface_hub keeps listings whatever it is told."""
    store = filesystem(url)
    store.invalidate_cache()
    return store


def _request(url: str, call: Callable[[], Value]) -> Value:
    retrying = Retrying(
        retry=retry_if_exception(_may_pass),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_random_exponential(FIRST_WAIT_S, min=FIRST_WAIT_S / 2),
        reraise=True,
    )
    try:
        return retrying(call)
    except Exception as error:  # Each filesystem has exceptions of its own.
        number, reason = _describe(error)
        raise OSError(number, reason, path_text(url)) from None


def _http_status(error: BaseException) -> int | None:
    """fsspec reports every failure of a HEAD request as FileNotFoundError, with the real one as its cause."""
    cause = error.__cause__ or error
    status = getattr(cause, "status", None) or getattr(getattr(cause, "response", None), "status_code", None)
    return status if isinstance(status, int) else None


def _is_lost_connection(error: BaseException) -> bool:
    return type(error.__cause__).__module__.startswith("aiohttp") and not _http_status(error)


def _may_pass(error: BaseException) -> bool:
    if status := _http_status(error):
        return status >= 500 or status in (408, 429)
    if _is_lost_connection(error):
        return True
    is_lasting = isinstance(error, _LASTING_ERRORS) or type(error).__name__.endswith(
        ("CredentialsError", "FileExpired", "ParamValidationError", "ProfileNotFound")
    )
    return isinstance(error, Exception) and not is_lasting


def _describe(error: Exception) -> tuple[int, str]:
    status = _http_status(error)
    if status and status != 404:
        return errno.EACCES if status in (401, 403) else errno.EIO, f"the server answered with status {status}"
    if _is_lost_connection(error):
        return errno.EIO, without_credentials(f"the connection failed: {error.__cause__}")
    if isinstance(error, FileNotFoundError) or status == 404:
        return errno.ENOENT, "no such file or folder"
    if type(error).__name__ == "NoCredentialsError":
        return errno.EACCES, _NO_CREDENTIALS
    if type(error).__name__ == "FileExpired":
        return errno.ESTALE, "the file was replaced while it was being read"
    reason = without_credentials(getattr(error, "strerror", None) or str(error) or type(error).__name__)
    return (errno.EACCES, f"permission denied: {reason}") if isinstance(error, PermissionError) else (errno.EIO, reason)
