"""The note that is queued for false alarms which no safe fix excuses, and that a reviewer can edit into a fix."""

from pydantic import BaseModel

from rules.audit.fixes.fix import Fix
from rules.engine.documents import read_yaml
from rules.store.tables import Proposal

NOISY_CLAUSE = "noisy_clause"
"""Its `Proposal.kind`."""


class Group(BaseModel):
    name: str
    """The program and its subcommand, or the type of event."""
    count: int
    examples: list[str]
    events: list[int]
    """Each a `StoredEvent.id`."""


class Note(BaseModel):
    clause: str
    """The part of `rule_text` that the false alarms depend on."""
    groups: list[Group]
    """The largest first."""
    rule_text: str
    exception_text: str
    """A file of exceptions for the largest group. The editor starts from this or from `rule_text`."""


def note_of(proposal: Proposal) -> Note | None:
    """A note has no fix to replay, and is stored in place of the replay. None once it has been edited into a fix."""
    stored = (proposal.replay or {}).get("note")
    return Note.model_validate(stored) if stored else None


def fix_from_note(rule_id: str, text: str) -> Fix:
    """`text` is a file of exceptions, or the whole rule. Raises RuleError."""
    keys = read_yaml(text, "the edit")
    has_exceptions = isinstance(keys, dict) and ("exceptions" in keys or "rule_id" in keys)
    return Fix(kind="exception" if has_exceptions else "rewrite", rule_id=rule_id).edited(text)
