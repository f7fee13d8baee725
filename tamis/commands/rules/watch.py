import hashlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from tamis.cli import command
from tamis.watching import Watch, WatchSettings
from tamis.webhooks import sending

_FOLDERS = typer.Argument(metavar="FOLDER", help="Folders of logs. Default: those of this machine's agents.")


@command("rules watch")
def watch(settings: WatchSettings, folders: Annotated[list[Path] | None, _FOLDERS] = None) -> None:
    """Follow logs as they grow, and report what the rules find, until SIGTERM or Ctrl-C."""
    import structlog

    from rules.monitor.watch_state import Outbox, WatchState
    from streams import logs

    logs.configure()
    log = structlog.get_logger(__name__)
    folders = folders or []
    followed = _followed(folders)
    state_path = settings.state or _default_state(folders, settings)
    with (
        _appending(settings.output, folders) as write,
        closing(WatchState(state_path)) as state,
        closing(Watch(folders, settings, state, write)) as running,
        sending(settings, partial(Outbox, state_path)),
    ):
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: running.stop())
        log.info("starting", folders=followed, state=str(state_path))
        running.run()
    log.info("stopped")


def _followed(folders: list[Path]) -> list[str]:
    """For the log. A mistyped name must not pass for a quiet folder."""
    from streams.agents.discovery import discover

    for folder in folders:
        if not folder.exists():
            raise FileNotFoundError(f"{folder}: no such local file or folder")
    followed = list(map(str, folders)) or [f"{location.agent}: {location.folder}" for location in discover()]
    if not followed:
        raise ValueError("this user has no folder of an agent's logs: name a folder")
    return followed


def _default_state(folders: list[Path], settings: WatchSettings) -> Path:
    """Each choice of folders and output has its own, so that two watches do not take findings from each other."""
    places = [*sorted(folder.resolve() for folder in folders), settings.output and settings.output.resolve()]
    name = hashlib.sha256(ascii(list(map(str, places))).encode()).hexdigest()[:16]
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "tamis" / f"watch-{name}.state"


@contextmanager
def _appending(path: Path | None, inputs: list[Path]) -> Iterator[Callable[[bytes], None]]:
    """Gives a function that adds lines to the output."""
    from rules.delivery.lines import format_by_name
    from streams.files.locations import is_url
    from streams.files.writers import OTHER_FORMATS, check_outputs, is_stdout

    if path is None or is_stdout(path):
        yield partial(_write, sys.stdout.buffer)
        return
    is_other_format = path.suffix.lower() in (*OTHER_FORMATS, ".gz", ".zst", ".parquet")
    if is_url(path) or is_other_format or format_by_name(path) == "sarif":
        raise ValueError("a watch appends lines of JSON: give -o a local file that ends in .jsonl or .ocsf.jsonl")
    check_outputs([path], inputs)
    if path.exists() and not path.is_file():  # A pipe's reader would take a close for the end.
        with path.open("ab") as pipe:
            yield partial(_write, pipe)
    else:
        _append(path, b"")
        yield partial(_append, path)


def _write(stream: BinaryIO, lines: bytes) -> None:
    stream.write(lines)
    stream.flush()


def _append(path: Path, lines: bytes) -> None:
    """The file is opened each time, since it may have been rotated or deleted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            file.write(b"\n")  # A kill has cut the last line short. Its record comes again.
        _write(file, lines)
        os.fsync(file.fileno())
