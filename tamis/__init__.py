"""Tamis sorts crawled pages and audits agent actions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tamis.installation import PACKAGES, check_packages

if TYPE_CHECKING:
    from model_runtime.protocol import ModelError, Refusal, Request, Response
    from policies.pages.verdict import Verdict
    from streams.messages import DeadLetter
    from tamis.audit import audit_logs
    from tamis.corpus.export.run import export_pages
    from tamis.corpus.sorting import sort_pages
    from tamis.models import load
    from tamis.records import apply_policy
    from tamis.rules import scan_logs
    from tamis.training.decider.job import train_decider

__all__ = [
    "DeadLetter",
    "ModelError",
    "Refusal",
    "Request",
    "Response",
    "Verdict",
    "apply_policy",
    "audit_logs",
    "export_pages",
    "load",
    "scan_logs",
    "sort_pages",
    "train_decider",
]

_MODULES = {
    "DeadLetter": "streams.messages",
    "Verdict": "policies.pages.verdict",
    "apply_policy": "tamis.records",
    "audit_logs": "tamis.audit",
    "export_pages": "tamis.corpus.export.run",
    "load": "tamis.models",
    "scan_logs": "tamis.rules",
    "sort_pages": "tamis.corpus.sorting",
    "train_decider": "tamis.training.decider.job",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command pays only for what it runs."""
    if name not in __all__:
        raise AttributeError(f"module 'tamis' has no attribute {name!r}")
    try:
        return getattr(import_module(_MODULES.get(name, "model_runtime.protocol")), name)
    except ImportError:
        check_packages(*PACKAGES)
        raise
