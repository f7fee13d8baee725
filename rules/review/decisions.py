"""Every decision on a proposal. The web pages and the command line both come here."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import Engine, func, select
from sqlalchemy.orm import Session

from rules.audit.fixes.assessing import assess
from rules.audit.fixes.export import numbat_source
from rules.audit.fixes.fix import CONDITIONS_WITHDRAWN, Change, Fix
from rules.audit.fixes.notes import note_of
from rules.audit.fixes.replay import action_of
from rules.audit.fixes.wording import sentence
from rules.engine.documents import RuleError
from rules.engine.rule import Rule
from rules.review.accounts import Reviewer
from rules.review.alerts import dangers_of, lists_only_some
from rules.review.editing import edited_fix, tests_of
from rules.review.folders import Folders, require_folders
from rules.review.recording import REPLAYING, finish_writing, record, record_and_write, steps_of
from rules.store.review_tables import Decision, Unwritten
from rules.store.tables import (
    APPROVED,
    NOTED,
    PENDING,
    REFUSED,
    REJECTED,
    ROLLED_BACK,
    Audit,
    Label,
    Proposal,
    StoredEvent,
)

OPEN = (PENDING, REFUSED)
MAX_REASON = 2000
_QUOTED_CHARACTERS = 400
_LOCK = 0x726576696577
_APPROVALS = select(Decision).filter_by(action="approve").order_by(Decision.id.desc())


class NotFound(ValueError):
    pass


class Lapsed(ValueError):
    """The stored replay no longer holds, and has to be run again."""


def find(db: Session, table: Any, number: int) -> Any:
    if not (0 < number < 2**31 and (row := db.get(table, number))):
        raise NotFound(f"there is no {table.__tablename__.removesuffix('s')} {number}")
    return row


def is_condition(proposal: Proposal) -> bool:
    """Only Tamis 0.1.0 proposed these. One that was edited has a fix of another kind, and is no safer for it."""
    return proposal.kind == "condition"


class Queue:
    """Without `rules_dirs`, the rules in force are those of each proposal's audit. A refusal is a ValueError."""

    def __init__(self, engine: Engine, rules_dirs: Sequence[Path] = (), builtin: bool = True) -> None:
        self._engine, self._builtin = engine, builtin
        self._rules_dirs = list(dict.fromkeys(path.resolve() for path in rules_dirs))
        require_folders(self._rules_dirs)
        self._threads = threading.Lock()  # Waiting threads must not use up the pool's connections.

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with Session(self._engine, expire_on_commit=False) as db:
            if db.scalar(select(func.count()).select_from(Unwritten)):
                db.rollback()
                with self.deciding():
                    pass
            yield db

    @contextmanager
    def deciding(self) -> Iterator[Session]:
        """One reviewer at a time, across processes. The lock is not on any table, so audits and readers go on."""
        with self._threads, self._lock(), Session(self._engine, expire_on_commit=False) as db:
            finish_writing(db)
            yield db

    def approve(self, number: int, by: Reviewer, seen: str | None) -> Decision:
        """`seen` is the hash of the replay that the reviewer read. None stands for the stored one."""
        with self.deciding() as db:
            proposal = _unless_condition(_proposal(db, number, "approved", PENDING))
            _check_seen(db, proposal, by, seen)
            folders = self._folders(db, proposal)
            contents, rules = folders.contents(), folders.load()
            change = _confirmed(db, proposal, rules)
            if lists_only_some(proposal):
                raise Lapsed(f"the stored replay of proposal {number} does not list all of its alerts")
            folder, steps = folders.plan(change)
            folders.rehearse(folder, steps, rules, change.after.id)
            if folders.contents() != contents:
                raise Lapsed(f"the rule files changed while proposal {number} was being checked")
            return record_and_write(db, proposal, APPROVED, by.did("approve"), folder, steps)

    def roll_back(self, number: int, by: Reviewer, reason: str = "") -> Decision:
        with self.deciding() as db:
            proposal = _proposal(db, number, "rolled back", APPROVED)
            approval, folder, folders = self._approved(db, proposal)
            assert proposal.rule_id
            rules = folders.load()
            try:
                steps = folders.plan_undoing(folder, steps_of(approval))
                folders.rehearse(folder, steps, rules, proposal.rule_id)
            except RuleError as error:
                same_rule = _APPROVALS.join(Proposal).filter_by(rule_id=proposal.rule_id, status=APPROVED)
                later = db.scalars(same_rule.where(Decision.id > approval.id)).first()
                advice = f"roll back proposal {later.proposal_id} first" if later else "undo that change first"
                raise RuleError(f"{error}: {advice}") from None
            return record_and_write(
                db, proposal, ROLLED_BACK, by.did("rollback", reason=_reason(reason)), folder, steps
            )

    def reject(self, number: int, by: Reviewer, reason: str) -> Decision:
        if not reason.strip():
            raise ValueError("a rejection needs a reason")
        with self.deciding() as db:
            proposal = _proposal(db, number, "rejected", *OPEN, NOTED)
            return record(db, proposal, by.did("reject", reason=_reason(reason)), status=REJECTED)

    def reopen(self, number: int, by: Reviewer) -> Decision:
        """Put a closed proposal back in the queue, with a fresh replay."""
        with self.deciding() as db:
            proposal = _unless_condition(_proposal(db, number, "reopened", ROLLED_BACK, REJECTED))
            columns = self._replayed(db, proposal) if proposal.fix else {"status": NOTED}
            return record(db, proposal, by.did("reopen"), **columns)

    def replay(self, number: int, by: Reviewer) -> Decision:
        with self.deciding() as db:
            proposal = _unless_condition(_proposal(db, number, "replayed", *OPEN))
            return record(db, proposal, by.did("replay"), **self._replayed(db, proposal))

    def edit(self, number: int, by: Reviewer, text: str, seen: str | None) -> Decision:
        """`text` takes the place of the proposal's `new_text`, or makes a fix of a note."""
        with self.deciding() as db:
            editable = (*OPEN, NOTED) if note_of(find(db, Proposal, number)) else OPEN
            proposal = _unless_condition(_proposal(db, number, "edited", *editable))
            _check_seen(db, proposal, by, seen)
            rules = self._folders(db, proposal).load()
            fix = edited_fix(db, proposal, text, rules)
            columns = assess(db, fix, rules, proposal.evidence).columns()
            details = {"before": proposal.new_text, "after": columns["new_text"], "tests": tests_of(proposal)}
            columns |= {"rule_id": fix.rule_id, "summary": sentence(fix)}
            if not proposal.fix:
                columns["kind"] = fix.kind
            return record(db, proposal, by.did("edit", details=details), **columns)

    def overrule(self, number: int, by: Reviewer, names: Sequence[str], reason: str, seen: str | None) -> Decision:
        """Accept that the fix loses these dangerous examples. Each is given by its name or its command."""
        if not (names and reason.strip()):
            raise ValueError("choose the examples to overrule, and give a reason")
        with self.deciding() as db:
            proposal = _unless_condition(_proposal(db, number, "overruled", *OPEN))
            _check_seen(db, proposal, by, seen)
            examples = {example["name"]: example["action"] for example in _named(proposal, names)}
            fix = Fix.model_validate(proposal.fix).overruling(examples)
            columns = assess(db, fix, self._folders(db, proposal).load(), proposal.evidence).columns()
            details = {"examples": [{"name": name, "action": action} for name, action in examples.items()]}
            return record(db, proposal, by.did("overrule", reason=_reason(reason), details=details), **columns)

    def relabel(self, number: int, by: Reviewer, event: int, needs_review: bool) -> Decision:
        """Label an event for all proposals and later audits, and replay this one if it is open."""
        with self.deciding() as db:
            proposal, stored = find(db, Proposal, number), find(db, StoredEvent, event)
            label = {"event": event, "event_id": stored.event_id, "needs_review": needs_review}
            db.add(Label(**label, reviewer=by.name))
            details = label | {"command": action_of(stored.event)[:_QUOTED_CHARACTERS]}
            decision = record(db, proposal, by.did("relabel", details=details))
            if proposal.status not in OPEN or is_condition(proposal):
                return decision
            try:
                return record(db, proposal, by.did("replay"), **self._replayed(db, proposal))
            except ValueError as error:
                raise Lapsed(f"the label is saved, but the replay failed: {error}") from None

    def export(self, number: int) -> str:
        """The rule with the fix in it, as one file that numbat loads."""
        with self.reading() as db:
            proposal = _unless_condition(_proposal(db, number, "exported", PENDING, APPROVED))
            if proposal.status == PENDING:
                return numbat_source(_confirmed(db, proposal, self._folders(db, proposal).load()).after)
            approval, folder, folders = self._approved(db, proposal)
            rule = next((rule for rule in folders.load() if rule.id == proposal.rule_id), None)
            if not rule or not (folder / steps_of(approval)[0].name).exists():
                raise ValueError(f"the fix of proposal {number} is not in {folder}: give its --rules-dir")
            return numbat_source(rule)

    def folders(self, audit: Audit) -> Folders:
        """Where the rules in force are, for this audit and its proposals."""
        paths = self._rules_dirs or list(map(Path, audit.rules_dirs))
        if not self._rules_dirs and (missing := [path for path in paths if not path.is_dir()]):
            raise ValueError(f"the audit read rules from {missing[0]}, which is not here: give --rules-dir")
        return Folders(paths, self._builtin and audit.builtin_rules)

    def folders_with(self, db: Session, approved: Proposal) -> Folders:
        """The folders in force, with the one that an approved fix was written to."""
        return self._approved(db, approved)[2]

    def _folders(self, db: Session, proposal: Proposal) -> Folders:
        return self.folders(db.get_one(Audit, proposal.audit_id))

    def _approved(self, db: Session, proposal: Proposal) -> tuple[Decision, Path, Folders]:
        """A fix's approval, the folder that holds its files, and the folders in force with that one."""
        approval = db.scalars(_APPROVALS.filter_by(proposal_id=proposal.id)).all()[0]
        folder, folders = Path(approval.details["folder"]), self._folders(db, proposal)
        if self._rules_dirs and folder not in self._rules_dirs:  # The checkout may have been moved, or copied.
            copies = (path for path in self._rules_dirs if (path / steps_of(approval)[0].name).exists())
            folder = next(copies, folder if folder.is_dir() else self._rules_dirs[-1])
        return approval, folder, folders._replace(paths=list(dict.fromkeys([*folders.paths, folder])))

    def _replayed(self, db: Session, proposal: Proposal) -> dict[str, Any]:
        rules = self._folders(db, proposal).load()
        return assess(db, Fix.model_validate(proposal.fix), rules, proposal.evidence).columns()

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Either kind ends with its process."""
        if self._engine.dialect.name == "sqlite":
            with FileLock(f"{Path(self._engine.url.database or '').resolve()}-lock", mode=0o600):
                yield
        else:
            with self._engine.begin() as connection:
                connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
                yield


def _proposal(db: Session, number: int, done: str, *statuses: str) -> Proposal:
    proposal = find(db, Proposal, number)
    if proposal.status not in statuses:
        failed = [gate["detail"] for gate in proposal.gates if proposal.status == REFUSED and not gate["passed"]]
        state = f"proposal {number} is {proposal.status.replace('_', ' ')}"
        raise ValueError(". ".join([f"{state}, so it cannot be {done}", *failed[:1]]))
    return proposal


def _unless_condition(proposal: Proposal) -> Proposal:
    if is_condition(proposal):
        raise ValueError(f"proposal {proposal.id}: {CONDITIONS_WITHDRAWN}")
    return proposal


def _named(proposal: Proposal, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    refusing = [example for example in dangers_of(proposal) if not example["overruled"]]
    for name in names:
        if not (found := [example for example in refusing if name in (example["name"], example["action"])]):
            raise ValueError(f"no example named {name!r} refuses proposal {proposal.id}")
        yield from found


def _check_seen(db: Session, proposal: Proposal, by: Reviewer, seen: str | None) -> None:
    if seen is None:
        changes = select(Decision).filter_by(proposal_id=proposal.id).where(Decision.action.in_(REPLAYING))
        last = db.scalars(changes.order_by(Decision.id.desc())).first()
        if last and last.reviewer != by.name:
            raise ValueError(f"{last.reviewer} has changed proposal {proposal.id}: read it, and give its --replay")
    elif seen != proposal.replay_hash:
        raise ValueError(f"proposal {proposal.id} has changed since you read it: read it again")


def _confirmed(db: Session, proposal: Proposal, rules: Sequence[Rule]) -> Change:
    fresh = assess(db, Fix.model_validate(proposal.fix), rules, proposal.evidence)
    if fresh.replay_hash != proposal.replay_hash:
        raise Lapsed(f"the rule, the labels or the history changed after proposal {proposal.id} was replayed")
    if failed := [gate.detail for gate in fresh.gates if not gate.passed]:
        raise Lapsed(f"proposal {proposal.id} now fails a gate ({failed[0]})")
    return fresh.change


def _reason(text: str) -> str:
    if len(text) > MAX_REASON or "\0" in text:
        raise ValueError(f"a reason is text of at most {MAX_REASON:,} characters")
    return text.strip()
