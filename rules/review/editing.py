"""From the text in the editor to the fix that the reviewer means."""

import re
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from rules.audit.fixes.drafts import with_own_tests
from rules.audit.fixes.fix import Fix, apply
from rules.audit.fixes.notes import fix_from_note
from rules.audit.fixes.replay import as_replayed
from rules.engine.checks import failed_cases
from rules.engine.documents import RuleError
from rules.engine.exceptions import ExceptionsFile
from rules.engine.rule import Case, Rule, RuleFile
from rules.review.mistakes import mistake_at, read_edit
from rules.store.history import entries
from rules.store.review_tables import Decision
from rules.store.tables import Proposal

_EXCEPTIONS_KEY = re.compile(r"^(exceptions|rule_id)\b", re.M)


def edited_fix(db: Session, proposal: Proposal, text: str, rules: Sequence[Rule]) -> Fix:
    """Each edit starts from all the proposed tests, so one that is put right gets back those that it gave up."""
    text = text.replace("\r\n", "\n")
    if not proposal.fix:
        fix = _from_note(proposal.rule_id or "", text)
    else:
        fix = _with_text(Fix.model_validate(proposal.fix), text, rules)
        fix = _without_abandoned_tests(fix.model_copy(update={"cases": proposed_tests(db, proposal)}), rules)
    return with_own_tests(fix, rules, map(as_replayed, entries(db, proposal.evidence)))


def proposed_tests(db: Session, proposal: Proposal) -> tuple[Case, ...]:
    """The fix's tests, and those that it had before each edit."""
    edits = db.scalars(select(Decision).filter_by(proposal_id=proposal.id, action="edit").order_by(Decision.id))
    cases = [case for edit in edits for case in edit.details.get("tests", ())] + tests_of(proposal)
    return tuple({case.model_dump_json(): case for case in map(Case.model_validate, cases)}.values())


def tests_of(proposal: Proposal) -> list[dict[str, object]]:
    return (proposal.fix or {}).get("cases", [])


def _from_note(rule_id: str, text: str) -> Fix:
    """A note takes a file of exceptions, or the whole rule."""
    try:
        return fix_from_note(rule_id, text)
    except RuleError:
        _check(text, rule_id, has_exceptions=bool(_EXCEPTIONS_KEY.search(text)))
        raise


def _with_text(fix: Fix, text: str, rules: Sequence[Rule]) -> Fix:
    """Only a new rule may change its id."""
    if fix.kind != "rule":
        _check(text, fix.rule_id, has_exceptions=fix.kind == "exception")
        return fix.edited(text)
    rule_id = read_edit(RuleFile, text).id
    if any(rule.id == rule_id for rule in rules):
        raise mistake_at(text, "id", f"there already is a rule {rule_id}")
    return fix.model_copy(update={"rule_id": rule_id}).edited(text)


def _check(text: str, rule_id: str, has_exceptions: bool) -> None:
    """Raises a Mistake, which says where in the text it is."""
    if has_exceptions:
        key, named = "rule_id", read_edit(ExceptionsFile, text).rule_id
    else:
        key, named = "id", read_edit(RuleFile, text).id
    if named != rule_id:
        raise mistake_at(text, key, f"it has to stay with the rule {rule_id}")


def _without_abandoned_tests(fix: Fix, rules: Sequence[Rule]) -> Fix:
    """An edit may give up part of a fix, and that part's tests with it. A test that the old rule passes stays."""
    change = apply(fix, rules)
    old = change.before or change.after.model_copy(update={"expr": "false", "sequence": None})
    before, after = (
        {failure.case for failure in failed_cases(rule.model_copy(update={"cases": fix.cases}))}
        for rule in (old, change.after)
    )
    return fix.model_copy(update={"cases": tuple(case for case in fix.cases if case.name not in before & after)})
