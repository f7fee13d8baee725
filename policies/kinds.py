"""The kinds of record that a policy can be written for: its `records` key names one.

A kind is declared beside its code: `KIND` in `policies/agent_actions/kind.py` is the kind `agent-actions`.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

REVIEW = "review"


class RecordKind(NamedTuple):
    verdict: str
    """The class of its verdicts, as `module:Class`: that module imports this one."""
    facts: Mapping[str, type]
    """What rules may test besides answers: each a bool, int, float or str."""
    actions: tuple[str, ...] = ()
    """The actions that rules may give. Empty allows any."""
    clean: str | None = None
    """The action that vouches for a record. None means the policy's `otherwise`."""
    unchecked: str = REVIEW
    """Replaces the clean action when the model cannot answer a safety question."""
    keys: tuple[str, ...] = ()
    """Which of the policy's keys `locate` and `fields` mean something for this kind."""


class _Kinds(Mapping[str, RecordKind]):
    """Imports a kind only when it is used, since its package imports this module."""

    def __init__(self) -> None:
        packages = sorted(path.parent.name for path in Path(__file__).parent.glob("*/kind.py"))
        self._modules = {name.replace("_", "-"): f"policies.{name}.kind" for name in packages}

    def __getitem__(self, name: str) -> RecordKind:
        return import_module(self._modules[name]).KIND

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


KINDS = _Kinds()
