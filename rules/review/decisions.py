"""Every decision on a proposal. The web pages and the command line both come here."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import Engine, func, select, update
from sqlalchemy.orm import Session

from rules.audit.fixes.assessing import assess
from rules.audit.fixes.export import numbat_source
from rules.audit.fixes.fix import Change, Fix, apply
from rules.audit.narrowing.propose import describe
from rules.engine.checks import failed_cases
from rules.engine.documents import RuleError
from rules.engine.rule import Rule
from rules.review.accounts import Reviewer
from rules.review.folders import Folders, Step, write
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


class Queue:
    """Without `rules_dirs`, the rules in force are those of each proposal's audit. A refusal is a ValueError."""

    def __init__(self, engine: Engine, rules_dirs: Sequence[Path] = (), builtin: bool = True) -> None:
        self._engine, self._builtin = engine, builtin
        self._rules_dirs = list(dict.fromkeys(path.resolve() for path in rules_dirs))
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
            for decision in db.scalars(select(Decision).join(Unwritten).order_by(Decision.id)).all():
                if Path(decision.details["folder"]).is_dir():  # If not, it is another machine's to finish.
                    _write_files(db, decision)
            yield db

    def approve(self, number: int, by: Reviewer, seen: str | None) -> Decision:
        """`seen` is the hash of the replay that the reviewer read. None stands for the stored one."""
        with self.deciding() as db:
            proposal = _proposal(db, number, "approved", PENDING)
            _check_seen(db, proposal, by, seen)
            folders = self._folders(db, proposal)
            contents, rules = folders.contents(), folders.load()
            change = _confirmed(db, proposal, rules)
            folder, steps = folders.plan(change)
            folders.rehearse(folder, steps, rules, change.after.id)
            if folders.contents() != contents:
                raise Lapsed(f"the rule files changed while proposal {number} was being checked")
            return _change_files(db, proposal, APPROVED, by.did("approve"), folder, steps)

    def roll_back(self, number: int, by: Reviewer, reason: str = "") -> Decision:
        with self.deciding() as db:
            proposal = _proposal(db, number, "rolled back", APPROVED)
            approval, folder, folders = self._approved(db, proposal)
            assert proposal.rule_id
            rules = folders.load()
            try:
                steps = folders.plan_undoing(folder, _steps(approval))
                folders.rehearse(folder, steps, rules, proposal.rule_id)
            except RuleError as error:
                same_rule = _APPROVALS.join(Proposal).filter_by(rule_id=proposal.rule_id, status=APPROVED)
                later = db.scalars(same_rule.where(Decision.id > approval.id)).first()
                advice = f"roll back proposal {later.proposal_id} first" if later else "undo that change first"
                raise RuleError(f"{error}: {advice}") from None
            return _change_files(db, proposal, ROLLED_BACK, by.did("rollback", reason=_reason(reason)), folder, steps)

    def reject(self, number: int, by: Reviewer, reason: str) -> Decision:
        if not reason.strip():
            raise ValueError("a rejection needs a reason")
        with self.deciding() as db:
            proposal = _proposal(db, number, "rejected", *OPEN, NOTED)
            return _record(db, proposal, by.did("reject", reason=_reason(reason)), status=REJECTED)

    def replay(self, number: int, by: Reviewer) -> Decision:
        with self.deciding() as db:
            proposal = _proposal(db, number, "replayed", *OPEN)
            return _record(db, proposal, by.did("replay"), **self._replayed(db, proposal))

    def edit(self, number: int, by: Reviewer, text: str, seen: str | None) -> Decision:
        """`text` takes the place of the proposal's `new_text`."""
        with self.deciding() as db:
            proposal = _proposal(db, number, "edited", *OPEN)
            _check_seen(db, proposal, by, seen)
            rules = self._folders(db, proposal).load()
            fix = _without_abandoned_tests(Fix.model_validate(proposal.fix).edited(text), rules)
            columns = assess(db, fix, rules, proposal.evidence).columns()
            decision = by.did("edit", details={"before": proposal.new_text, "after": columns["new_text"]})
            return _record(db, proposal, decision, summary=_summary(fix), **columns)

    def relabel(self, number: int, by: Reviewer, event: int, needs_review: bool) -> Decision:
        """Label an event for all proposals and later audits, and replay this one if it is open."""
        with self.deciding() as db:
            proposal, event_id = find(db, Proposal, number), find(db, StoredEvent, event).event_id
            db.add(Label(event_id=event_id, needs_review=needs_review, reviewer=by.name))
            details = {"event": event, "event_id": event_id, "needs_review": needs_review}
            decision = _record(db, proposal, by.did("relabel", details=details))
            if proposal.status not in OPEN:
                return decision
            try:
                return _record(db, proposal, by.did("replay"), **self._replayed(db, proposal))
            except ValueError as error:
                raise Lapsed(f"the label is saved, but the replay failed: {error}") from None

    def export(self, number: int) -> str:
        """The rule with the fix in it, as one file that numbat loads."""
        with self.reading() as db:
            proposal = _proposal(db, number, "exported", PENDING, APPROVED)
            if proposal.status == PENDING:
                return numbat_source(_confirmed(db, proposal, self._folders(db, proposal).load()).after)
            approval, folder, folders = self._approved(db, proposal)
            rule = next((rule for rule in folders.load() if rule.id == proposal.rule_id), None)
            if not rule or not (folder / _steps(approval)[0].name).exists():
                raise ValueError(f"the fix of proposal {number} is not in {folder}: give its --rules-dir")
            return numbat_source(rule)

    def folders(self, audit: Audit) -> Folders:
        """Where the rules in force are, for this audit and its proposals."""
        paths = self._rules_dirs or list(map(Path, audit.rules_dirs))
        if not self._rules_dirs and (missing := [path for path in paths if not path.is_dir()]):
            raise ValueError(f"the audit read rules from {missing[0]}, which is not here: give --rules-dir")
        return Folders(paths, self._builtin and audit.builtin_rules)

    def _folders(self, db: Session, proposal: Proposal) -> Folders:
        return self.folders(db.get_one(Audit, proposal.audit_id))

    def _approved(self, db: Session, proposal: Proposal) -> tuple[Decision, Path, Folders]:
        """A fix's approval, the folder that holds its files, and the folders in force with that one."""
        approval = db.scalars(_APPROVALS.filter_by(proposal_id=proposal.id)).all()[0]
        folder, folders = Path(approval.details["folder"]), self._folders(db, proposal)
        if self._rules_dirs and not folder.is_dir():  # The checkout has moved.
            folder = self._rules_dirs[-1]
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


def _check_seen(db: Session, proposal: Proposal, by: Reviewer, seen: str | None) -> None:
    if seen is None:
        changes = select(Decision).filter_by(proposal_id=proposal.id).where(Decision.action.in_(["edit", "replay"]))
        last = db.scalars(changes.order_by(Decision.id.desc())).first()
        if last and last.reviewer != by.name:
            raise ValueError(f"{last.reviewer} has changed proposal {proposal.id}: read it, and give its --replay")
    elif seen != proposal.replay_hash:
        raise ValueError(f"proposal {proposal.id} has changed since you read it: read it again")


def _confirmed(db: Session, proposal: Proposal, rules: Sequence[Rule]) -> Change:
    fresh = assess(db, Fix.model_validate(proposal.fix), rules, proposal.evidence)
    if fresh.replay_hash != proposal.replay_hash or not fresh.passed:
        raise Lapsed(f"the rule, the labels or the history changed after proposal {proposal.id} was replayed")
    return fresh.change


def _record(db: Session, proposal: Proposal, decision: Decision, *, writes: bool = False, **columns: Any) -> Decision:
    """An audit takes no lock, and may have replaced the proposal since it was read."""
    unchanged = update(Proposal).filter_by(id=proposal.id, status=proposal.status, replay_hash=proposal.replay_hash)
    if columns and not db.execute(unchanged.values(columns).returning(Proposal.id)).all():
        raise ValueError(f"an audit has just changed proposal {proposal.id}: read it again")
    decision.proposal_id, decision.replay_hash = proposal.id, columns.get("replay_hash", proposal.replay_hash)
    db.add(decision)
    db.flush()
    if writes:
        db.add(Unwritten(decision_id=decision.id))
    db.commit()
    return decision


def _change_files(
    db: Session, proposal: Proposal, status: str, decision: Decision, folder: Path, steps: list[Step]
) -> Decision:
    """The decision is committed first, so no change is ever in force without its record."""
    folder.mkdir(parents=True, exist_ok=True)
    decision.details = {"folder": str(folder), "files": [step._asdict() for step in steps]}
    _record(db, proposal, decision, writes=True, status=status)
    if problem := _write_files(db, decision):
        raise ValueError(f"nothing was changed: {problem}")
    return decision


def _write_files(db: Session, decision: Decision) -> str:
    """Put a decision's files in place. If that cannot be done, take the decision back and say why."""
    problem = ""
    try:
        write(Path(decision.details["folder"]), _steps(decision))
    except (OSError, RuleError) as error:
        problem, by = str(error), Reviewer(decision.reviewer, decision.via, decision.os_user)
        db.get_one(Proposal, decision.proposal_id).status = PENDING if decision.action == "approve" else APPROVED
        db.add(by.did(f"{decision.action}_failed", proposal_id=decision.proposal_id, reason=problem))
    db.delete(db.get_one(Unwritten, decision.id))
    db.commit()
    return problem


def _steps(decision: Decision) -> list[Step]:
    return [Step(**step) for step in decision.details["files"]]


def _reason(text: str) -> str:
    if len(text) > MAX_REASON or "\0" in text:
        raise ValueError(f"a reason is text of at most {MAX_REASON:,} characters")
    return text.strip()


def _without_abandoned_tests(fix: Fix, rules: Sequence[Rule]) -> Fix:
    """An edit may give up part of a fix, and that part's tests with it. A test that the old rule passes stays."""
    change = apply(fix, rules)
    old = change.before or change.after.model_copy(update={"expr": "false", "sequence": None})
    before, after = (
        {failure.case for failure in failed_cases(rule.model_copy(update={"cases": fix.cases}))}
        for rule in (old, change.after)
    )
    return fix.model_copy(update={"cases": tuple(case for case in fix.cases if case.name not in before & after)})


def _summary(fix: Fix) -> str:
    """The proposer's words no longer describe an edited fix."""
    if fix.exceptions:
        return f"Stop {fix.rule_id} alerting on {'; and on '.join(map(describe, fix.exceptions))}."
    return f"{'Add' if fix.kind == 'rule' else 'Change'} the rule {fix.rule_id}, as a reviewer wrote it in the diff."
