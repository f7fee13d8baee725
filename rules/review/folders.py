"""The operator's folders of rules: what is in force, and changes to their files."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rules.audit.fixes.fix import Change, files
from rules.engine.checks import Failure, failed_cases
from rules.engine.documents import FORMAT_VERSION, RuleError, write_yaml
from rules.engine.loading import EXCEPTIONS_SUFFIX, load_rules, rule_files
from rules.engine.rule import Rule


class Step(NamedTuple):
    """A change to one file. None stands for no file."""

    name: str
    before: str | None
    after: str | None


class Folders(NamedTuple):
    paths: Sequence[Path]
    builtin: bool

    def load(self, tests: bool = True) -> list[Rule]:
        """A folder that awaits its first fix may be empty."""
        return load_rules([path for path in self.paths if rule_files(path)], builtin=self.builtin, tests=tests)

    def contents(self) -> dict[Path, bytes]:
        return {file: file.read_bytes() for path in self.paths for file in rule_files(path)}

    def plan(self, change: Change) -> tuple[Path, list[Step]]:
        """A fix goes in the folder that holds its rule, or else in the last."""
        if not self.paths:
            raise ValueError("there is no folder to write the fix to: give --rules-dir")
        home = change.before.path if change.before else None
        folder = next((path for path in self.paths if home and home.is_relative_to(path)), self.paths[-1])
        texts = files(change, folder).items()
        return folder, [Step(str(path.relative_to(folder)), _text(path), text) for path, text in texts]

    def plan_undoing(self, folder: Path, steps: Sequence[Step]) -> list[Step]:
        for step in steps:
            if _text(folder / step.name) != step.after:
                raise RuleError(f"{folder / step.name} has changed since the approval")
        undoing = [Step(step.name, step.after, step.before) for step in reversed(steps)]
        if set(rule_files(folder)) - {folder / step.name for step in undoing if step.after is None}:
            return undoing
        # An empty folder does not load, so the monitor would keep the fix in force.
        rule = Folders([path for path in self.paths if path != folder], self.builtin).load()[0]
        nothing = write_yaml({"schema": FORMAT_VERSION, "rule_id": rule.id, "exceptions": []})
        note = "# Excuses nothing. It is here because a folder of rules may not be empty.\n"
        return [Step(f"no{EXCEPTIONS_SUFFIX}.yaml", None, note + nothing), *undoing]

    def rehearse(self, folder: Path, steps: Sequence[Step], old: Sequence[Rule], rule_id: str) -> None:
        """Take the steps on a copy. Raises RuleError if it does not load, or a test of the rule starts to fail."""
        with tempfile.TemporaryDirectory() as scratch:

            def copy_of(path: Path) -> Path:
                return Path(scratch, path.relative_to(path.anchor))

            for path in self.paths:
                copy_of(path).mkdir(parents=True, exist_ok=True)
            texts = self.contents() | {folder / step.name: step.after and step.after.encode() for step in steps}
            for path, text in texts.items():
                if isinstance(text, bytes):
                    copy_of(path).parent.mkdir(parents=True, exist_ok=True)
                    copy_of(path).write_bytes(text)
            try:
                new = Folders(list(map(copy_of, self.paths)), self.builtin).load()
            except RuleError as error:
                raise RuleError(f"the rules would not load: {str(error).replace(scratch, '')}") from None
        if broken := _failures(new, rule_id) - _failures(old, rule_id):
            raise RuleError(f"the test {min(broken).case!r} of {rule_id} would fail")


def require_folders(paths: Sequence[Path]) -> None:
    """A fix written to a misspelt folder would be approved, and in force nowhere."""
    for path in paths:
        if not path.is_dir():
            raise RuleError(f"{path}: no such folder of rules")


def write(folder: Path, steps: Sequence[Step]) -> None:
    """Take all of the steps or none. After a crash, a second call takes those that are left."""
    start = max((at + 1 for at, step in enumerate(steps) if _text(folder / step.name) == step.after), default=0)
    try:
        for at, step in enumerate(steps):
            if at >= start or _text(folder / step.name) == step.before:
                _swap(folder / step.name, step.before, step.after)
    except (OSError, RuleError):
        for step in reversed(steps):
            with suppress(RuleError):  # Not reached, or someone else's by now.
                _swap(folder / step.name, step.after, step.before)
        raise


def _failures(rules: Sequence[Rule], rule_id: str) -> set[Failure]:
    return {failure for rule in rules if rule.id == rule_id for failure in failed_cases(rule)}


def _swap(path: Path, old: str | None, new: str | None) -> None:
    if _text(path) != old:
        raise RuleError(f"{path} was changed by someone else")
    path = path.resolve()
    draft = path.with_name(f".{path.name}.partial")  # Loaders pass over hidden names.
    draft.unlink(missing_ok=True)
    if new is None:
        path.unlink()
    else:
        try:
            with draft.open("xb") as file:
                file.write(new.encode())
                file.flush()
                os.fsync(file.fileno())
            if old is not None:
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    parent = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(parent)
    finally:
        os.close(parent)


def _text(path: Path) -> str | None:
    """With its line ends and byte-order mark, so that a rollback restores the same bytes."""
    return path.read_bytes().decode(errors="surrogateescape") if path.exists() else None
