"""Feeds a stream of records to a handler in batches, a few at once, and gives the results back in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from streams.messages import DeadLetter, Message, Result

BatchHandler = Callable[[Sequence[Any]], list[Result]]
Done = TypeVar("Done")

IN_FLIGHT = 3
BATCH_RECORDS = 64
BATCH_BYTES = 16 << 20
LINGER_S = 0.25
"""How long a batch waits to fill. It is what gives a slow pipe prompt results."""


def message_size(message: Message) -> int:
    return len(message.value)


def in_batches(
    items: Iterable[Any],
    handler: Callable[[Sequence[Any]], list[Done]],
    *,
    size: Callable[[Any], int] = message_size,
    batch_records: int = BATCH_RECORDS,
    batch_bytes: int = BATCH_BYTES,
) -> Generator[list[Done], None, None]:
    """One result for each item. A DeadLetter among the items keeps its place and never reaches the handler."""
    inbox = _Inbox(items, size, batch_records, batch_bytes)
    threads = ThreadPoolExecutor(IN_FLIGHT)
    flying: deque[Future[list[Done]]] = deque()
    try:
        while (batch := inbox.take()) is not None:
            if batch:
                flying.append(threads.submit(_handle, handler, batch))
            while flying and (len(flying) == IN_FLIGHT or flying[0].done()):
                yield flying.popleft().result()
        while flying:
            yield flying.popleft().result()
        if inbox.failure:
            raise inbox.failure
    finally:
        inbox.close()
        threads.shutdown(wait=False, cancel_futures=True)


def _handle(handler: Callable[[Sequence[Any]], list[Any]], batch: list[Any]) -> list[Any]:
    records = [item for item in batch if not isinstance(item, DeadLetter)]
    results = deque(handler(records) if records else ())
    if len(results) != len(records):
        raise RuntimeError(f"the handler gave {len(results)} results for {len(records)} records")
    return [item.result() if isinstance(item, DeadLetter) else results.popleft() for item in batch]


class _Inbox:
    """Reads one batch ahead, on a thread of its own, since reading may block."""

    def __init__(self, items: Iterable[Any], size: Callable[[Any], int], max_records: int, max_bytes: int) -> None:
        self._max_records, self._max_bytes = max_records, max_bytes
        self._changed = threading.Condition()
        self._batch: list[Any] = []
        self._bytes = 0
        self._ended = False
        self.failure: BaseException | None = None
        threading.Thread(target=self._fill, args=(items, size), daemon=True).start()

    def take(self) -> list[Any] | None:
        """A full batch, or what has come after a short wait. None at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._full(), LINGER_S)
            batch, self._batch, self._bytes = self._batch, [], 0
            self._changed.notify_all()
            return None if self._ended and not batch else batch

    def close(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _full(self) -> bool:
        return len(self._batch) >= self._max_records or self._bytes >= self._max_bytes

    def _fill(self, items: Iterable[Any], size: Callable[[Any], int]) -> None:
        try:
            for item in items:
                with self._changed:
                    self._changed.wait_for(lambda: self._ended or not self._full())
                    if self._ended:
                        return
                    self._batch.append(item)
                    self._bytes += 0 if isinstance(item, DeadLetter) else size(item)
                    if self._full():
                        self._changed.notify_all()
        except BaseException as error:
            self.failure = error
        finally:
            self.close()
