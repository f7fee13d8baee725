"""Shares a large JSON Lines file of verdicts among processes, in blocks of whole lines."""

import io
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from policies.policy import Policy
from policies.tuning.redecide import Changes, Rewriter
from policies.tuning.stored import MAX_VERDICT_BYTES
from streams.inputs import STDIN, path_text
from streams.lines import split_records
from streams.messages import DeadLetter, Message

BLOCK_BYTES = 1 << 20
MIN_BLOCKS = 32
MAX_PROCESSES = 6
"""More would wait for the one that writes."""

_rewriter: Rewriter


class Block(NamedTuple):
    path: str
    start: int
    size: int
    first_line: int


def worth_sharing(path: str) -> bool:
    """Whether the file is large, not compressed, and has a record on each line."""
    if path == STDIN or not Path(path).is_file() or Path(path).stat().st_size < MIN_BLOCKS * BLOCK_BYTES:
        return False
    with Path(path).open("rb") as file:
        line = file.readline(BLOCK_BYTES)
    return line.startswith(b'{"') and line.endswith((b"}\n", b"}\r\n"))


def rewrite_blocks(path: str, rewriter: Rewriter, processes: int | None) -> Iterator[bytes]:
    """The lines that `rewriter.lines` would give, in order, and counted in its `changes`."""
    processes = processes or min(os.cpu_count() or 1, MAX_PROCESSES)
    blocks = _blocks(path)
    flying: deque[Future[tuple[bytes, Changes]]] = deque()
    with ProcessPoolExecutor(processes, initializer=_start, initargs=(rewriter.policy, rewriter.only_changed)) as pool:
        while True:
            flying += [pool.submit(_rewrite, block) for block in islice(blocks, 2 * processes - len(flying))]
            if not flying:
                return
            lines, changes = flying.popleft().result()
            rewriter.changes.add(changes)
            yield lines


def _blocks(path: str) -> Iterator[Block]:
    start = end = lines = 0
    first_line = 1
    with Path(path).open("rb", BLOCK_BYTES) as file:
        while piece := file.readline(BLOCK_BYTES):
            end += len(piece)
            lines += piece.endswith(b"\n")
            if end - start >= BLOCK_BYTES and piece.endswith(b"\n"):
                yield Block(path, start, end - start, first_line)
                start, first_line = end, lines + 1
    yield Block(path, start, end - start, first_line)


def _start(policy: Policy, only_changed: bool) -> None:
    global _rewriter
    _rewriter = Rewriter(policy, only_changed)


def _rewrite(block: Block) -> tuple[bytes, Changes]:
    _rewriter.changes = Changes()
    return b"\n".join([*(result.value for result in _rewriter.lines(_messages(block))), b""]), _rewriter.changes


def _messages(block: Block) -> Iterator[Message | DeadLetter]:
    with Path(block.path).open("rb") as file:
        file.seek(block.start)
        # The first line says how records are laid out, so a broken one must not come first.
        content = io.BytesIO(b"{}\n" + file.read(block.size))
    for item in islice(split_records(content, path_text(block.path), MAX_VERDICT_BYTES), 1, None):
        item.source["line"] = int(item.source["line"]) + block.first_line - 2
        yield item
