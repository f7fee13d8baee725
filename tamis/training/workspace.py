"""Where a training run keeps its work, so that it can resume, and its output appears whole or not at all."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from accelerate import Accelerator

TEACHER = "teacher"
"""The folder of a teacher's answers, which serve every key."""


class Workspace:
    """`OUTPUT.partial/run-KEY/`. Work under another key stays until a run ends, so a mistyped flag loses nothing."""

    def __init__(self, output: Path, key: str, accelerator: Accelerator) -> None:
        self.output = output.expanduser().resolve()
        self._accelerator = accelerator
        self._root = work_folder(output)
        self.folder = self._root / f"run-{key}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = (self._root / "lock").open("w")
        if accelerator.is_main_process:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._lock.close()
                raise OSError(f"another run is writing {output}") from None

    def build(self, name: str, write: Callable[[Path], None]) -> Path:
        """A folder that the main process fills by `write`, unless an earlier run has. Every process waits for it."""
        folder, unfinished = self.folder / name, self.folder / "unfinished"
        if self._accelerator.is_main_process and not folder.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            write(unfinished)
            folder.parent.mkdir(exist_ok=True)
            _move(unfinished, folder)
        self._accelerator.wait_for_everyone()
        return folder

    def publish(self, folder: Path) -> None:
        _move(folder, self.output)
        self._remove([*self._root.glob("run-*"), *self._root.glob(TEACHER)])
        self._lock.close()

    def close(self) -> None:
        """Let another run have the output. If no training state was saved, nothing is left behind."""
        if self._accelerator.num_processes == 1 and not self._lock.closed and not any(self.folder.glob("*.pt")):
            self._remove([self.folder])
        self._lock.close()

    def _remove(self, runs: Iterable[Path]) -> None:
        for folder in list(runs):
            shutil.rmtree(folder)
        if list(self._root.iterdir()) == [self._root / "lock"]:
            shutil.rmtree(self._root)


def work_folder(output: Path) -> Path:
    """Raises ValueError if the output is taken."""
    place = output.expanduser().resolve()
    if place.exists() and (not place.is_dir() or any(place.iterdir())):
        raise ValueError(f"{output} exists: give a new or empty folder")
    if place.is_mount():  # The finished folder could not be renamed onto it.
        raise ValueError(f"{output} is a mount point: give a new folder inside it")
    return place.with_name(f"{place.name}.partial")


def _move(folder: Path, place: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
    folder.replace(place)
