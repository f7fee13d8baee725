"""HTTP to one service: paced to its limits, and tried again for as long as a failure may pass."""

import json
import random
import threading
import time
from collections.abc import Mapping
from concurrent.futures import CancelledError
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from model_runtime.hosted.targets import Target, direct
from model_runtime.protocol import ModelError, Refusal

ATTEMPTS = 6
FIRST_DELAY_S = 0.5
PATIENCE_S = 300
"""The longest that one request waits out a rate limit or a full queue."""
MAX_BYTES = 32 << 20
"""Of a request, and of a reply."""

_PASSING = (200, 408, 409, 425, 429)  # A 200 that holds no answers is a proxy's page or a cut reply.
_REQUEST_FAULTS = (400, 403, 413, 422)  # Moderation and firewalls answer 403 to a request's text.
_ADVICE = {401: "the API key is missing or wrong", 402: "the account has no credit", 404: "check the URL and the model"}


class Pacer:
    """Spaces requests evenly. Tokens are charged when the reply has counted them."""

    def __init__(self, requests_per_s: float, tokens_per_s: float) -> None:
        self._interval, self._tokens_per_s = 1 / requests_per_s, tokens_per_s
        self._next = self._tokens_paid = 0.0
        self._lock = threading.Lock()

    def wait(self, stop: threading.Event) -> None:
        while not stop.is_set():
            with self._lock:
                now = time.monotonic()
                delay = max(self._next, self._tokens_paid) - now
                if delay <= 0:
                    self._next = now + self._interval
                    return
            stop.wait(delay)
        raise CancelledError

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)

    def charge(self, tokens: int) -> None:
        with self._lock:
            self._tokens_paid = max(self._tokens_paid, time.monotonic()) + min(60, tokens / self._tokens_per_s)


class Endpoint:
    """No message quotes a reply, since a reply may quote the request or the key."""

    def __init__(self, target: Target, concurrency: int, timeout_s: float) -> None:
        self.pacer = Pacer(target.requests_per_s, target.tokens_per_s)
        self._label, self._timeout_s = target.label, timeout_s
        authorization = {"Authorization": f"Bearer {target.key}"} if target.key else {}
        self._client = httpx2.Client(
            headers={"Content-Type": "application/json", "Accept": "application/json"} | authorization,
            timeout=httpx2.Timeout(timeout_s, connect=min(timeout_s, 10)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=concurrency),
            **direct(target.url),
        )

    def get(self, url: str) -> dict[str, Any]:
        """One try at something that a server need not have."""
        try:
            response, content = self._send("GET", url, None, {})
        except httpx2.HTTPError:
            return {}
        return _object(content) if response.is_success else {}

    def post(
        self, url: str, body: object, stop: threading.Event, attempts: int = ATTEMPTS, headers: Mapping[str, str] = {}
    ) -> dict[str, Any] | Refusal:
        """A reply with `answers`, or a Refusal if the status blames the request. Setting `stop` cancels."""
        try:
            payload = json.dumps(body, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        except ValueError:
            return Refusal(code="invalid_request", message="the request holds NaN or an infinity")
        if len(payload) > MAX_BYTES:
            return Refusal(code="too_long", message=f"the request is over the limit of {MAX_BYTES:,} bytes")
        failures, waited = 0, 0.0
        while True:
            self.pacer.wait(stop)
            try:
                response, content = self._send("POST", url, payload, headers)
            except httpx2.HTTPError as error:
                status, asked, problem = 0, 0.0, type(error).__name__
                if isinstance(error, httpx2.ConnectError):
                    problem += f": {error}"
            else:
                if (outcome := self._settle(response.status_code, content)) is not None:
                    return outcome
                status, asked = response.status_code, _retry_after(response.headers.get("retry-after", ""))
                problem = "a reply without answers" if status == 200 else f"HTTP {status}"
            failures += status != 429
            delay = max(asked, FIRST_DELAY_S * 2**failures if status != 429 else FIRST_DELAY_S + waited / 8)
            if failures == attempts:
                raise ModelError(f"{self._label} failed {attempts} times in a row, last with {problem}")
            if (waited := waited + delay) > PATIENCE_S:
                raise ModelError(f"{self._label} would keep a request waiting for over {PATIENCE_S} s ({problem})")
            if asked or status == 429:
                self.pacer.pause(asked or delay)  # The limit is on all of this client's requests.
            stop.wait(max(asked, delay * random.uniform(0.5, 1)))

    def _settle(self, status: int, content: bytes) -> dict[str, Any] | Refusal | None:
        """None if another try may do better."""
        if status == 200 and isinstance((reply := _object(content)).get("answers"), dict):
            if reply.get("truncated"):
                return Refusal(code="too_long", message=f"{self._label} read only the start of the state")
            return reply
        if status in _PASSING or (status >= 500 and status != 501):
            return None
        if status not in _REQUEST_FAULTS:
            advice = "redirects are not followed" if status // 100 == 3 else _ADVICE.get(status, "not a Decisions API")
            raise ModelError(f"{self._label} answered HTTP {status}: {advice}")
        if status == 413 or b"maximum context length" in content:
            return Refusal(code="too_long", message=f"the request is over the maximum context length of {self._label}")
        if b'"code":"bad_image"' in content:  # From a Tamis server.
            return Refusal(code="bad_image", message=f"{self._label} could not read one of the images")
        return Refusal(code="invalid_request", message=f"{self._label} refused the request with HTTP {status}")

    def _send(
        self, method: str, url: str, payload: bytes | None, headers: Mapping[str, str]
    ) -> tuple[httpx2.Response, bytes]:
        """The library's timeout is for each read, and a reply may trickle for ever."""
        deadline, content = time.monotonic() + self._timeout_s, bytearray()
        with self._client.stream(method, url, content=payload, headers=headers) as response:
            for piece in response.iter_bytes():
                content += piece
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("the reply is too slow")
                if len(content) > MAX_BYTES:
                    raise httpx2.DecodingError("the reply is too large")
        return response, bytes(content)


def _object(content: bytes) -> dict[str, Any]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _retry_after(header: str) -> float:
    """Seconds, or an HTTP date. 0 if it is neither."""
    try:
        seconds = float(header) if header[:1].isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0
    return max(0, seconds)
