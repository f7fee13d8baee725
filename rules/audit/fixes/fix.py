"""A fix: one small change to one rule, and the files that make it."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rules.engine.documents import FORMAT_VERSION, Document, RuleError, read_document, read_yaml, write_yaml
from rules.engine.exceptions import ExceptionsFile, RuleException
from rules.engine.loading import EXCEPTIONS_SUFFIX, TESTS_SUFFIX
from rules.engine.rule import Case, Rule, TestsFile, condition, parse_rule
from streams.agents.values import digest

CONDITIONS_WITHDRAWN = (
    "a condition can silence real attacks, so it can no longer be approved: reject it, and audit again for a safe fix"
)
_PAPERWORK = {"owner", "reason", "expires"}


class Fix(Document):
    """`exception` adds `exceptions`, and `clause` adds `|| clause`. `rule` and `rewrite` give the whole `source`.

    Tamis 0.1.0 also stored `condition`, which added `&& clause` to the text `site`. One opens, but cannot be applied.
    """

    kind: Literal["exception", "clause", "condition", "rule", "rewrite"]
    rule_id: str
    exceptions: tuple[RuleException, ...] = ()
    exceptions_text: str = ""
    """The file of `exceptions` as a reviewer wrote it, with its comments."""
    clause: str = ""
    site: str = ""
    source: str = ""
    cases: tuple[Case, ...] = ()
    overruled: tuple[str, ...] = ()
    """The names of the dangerous examples that a reviewer accepts to lose."""

    @property
    def fingerprint(self) -> str:
        """The same for two fixes that do the same."""
        exceptions = [exception.model_dump(mode="json", exclude=_PAPERWORK) for exception in self.exceptions]
        return digest(self.rule_id, exceptions, self.clause, self.site, self.source)

    def edited(self, text: str) -> "Fix":
        """The fix that a reviewer means by this version of its `new_text`. Raises RuleError.

        An example stays overruled only if the fix still does the same.
        """
        text = text.replace("\r\n", "\n")
        if self.kind == "condition":
            raise RuleError(CONDITIONS_WITHDRAWN)
        if self.kind == "exception":
            file = read_document(ExceptionsFile, text, "the edit")
            rule_id, changes = file.rule_id, dict[str, Any](exceptions=file.exceptions, exceptions_text=text)
        else:
            rule_id = parse_rule(text).id
            changes = {"kind": "rule" if self.kind == "rule" else "rewrite", "clause": "", "source": text}
        if rule_id != self.rule_id:
            raise RuleError(f"the edit has to stay with the rule {self.rule_id}")
        fix = self.model_copy(update=changes)
        return fix if fix.fingerprint == self.fingerprint else fix.model_copy(update={"overruled": ()})

    def overruling(self, names: Iterable[str]) -> "Fix":
        return self.model_copy(update={"overruled": tuple(sorted({*self.overruled, *names}))})


class Change(NamedTuple):
    """A fix, applied to the rules in force."""

    fix: Fix
    before: Rule | None
    after: Rule
    base_text: str
    """Empty for an exception or a new rule, each of which is a new file."""
    new_text: str


def apply(fix: Fix, rules: Sequence[Rule]) -> Change:
    """Load `rules` with their tests. Raises RuleError if the fix does not fit them."""
    if fix.kind == "condition":
        raise RuleError(CONDITIONS_WITHDRAWN)
    before = next((rule for rule in rules if rule.id == fix.rule_id), None)
    if fix.kind == "rule":
        if before:
            raise RuleError(f"there already is a rule {fix.rule_id}")
        return Change(fix, None, parse_rule(fix.source).model_copy(update={"cases": fix.cases}), "", fix.source)
    if before is None:
        raise RuleError(f"there is no rule {fix.rule_id} in force: give the folder that holds it with --rules-dir")
    tested = before.model_copy(update={"cases": before.cases + fix.cases})
    if fix.kind == "exception":
        revision = before.revision + 1
        return Change(fix, before, tested.excepted(fix.exceptions, revision), "", _exceptions_text(fix, revision))
    text = fix.source or _with_clause(before, fix)
    if parse_rule(text).version == (version := parse_rule(before.source).version):
        text = _with_key(text, "version", _next_version(version))
    return Change(fix, before, tested.rewritten(text), before.source, text)


def with_change(rules: Sequence[Rule], change: Change) -> list[Rule]:
    return [*(rule for rule in rules if rule.id != change.after.id), change.after]


def files(change: Change, rules_dir: Path) -> dict[Path, str]:
    """The text of each file to write, in an order in which the folder loads after every one.

    Only the file of an operator's own rule is replaced. The others are new, and named for the fix.
    """
    fix, before = change.fix, change.before
    stem, cases = f"{fix.rule_id}.{fix.fingerprint[:8]}", fix.cases
    if fix.kind == "exception":
        path = rules_dir / f"{stem}{EXCEPTIONS_SUFFIX}.yaml"
    elif before and before.path and not before.builtin:
        path = before.path
        if not path.resolve().is_relative_to(rules_dir.resolve()):
            raise RuleError(f"{fix.rule_id} is in {path}: give that folder as --rules-dir")
    else:
        path, cases = rules_dir / f"{fix.rule_id}.yaml", _shipped_cases(before) + cases
        if path.exists():
            raise RuleError(f"{path} is in the way of the rule {fix.rule_id}")
    tests = {rules_dir / f"{stem}{TESTS_SUFFIX}.yaml": _document(fix.rule_id, "cases", cases)} if cases else {}
    return {path: change.new_text} | tests


def _shipped_cases(rule: Rule | None) -> tuple[Case, ...]:
    """A copy hides a built-in rule's tests, so it takes them along. The operator's stay in their own files."""
    path = rule.path.with_stem(rule.path.stem + TESTS_SUFFIX) if rule and rule.path else None
    return read_document(TestsFile, path.read_text("utf-8"), str(path)).all_cases() if path and path.exists() else ()


def _document(rule_id: str, key: str, items: Sequence[RuleException] | Sequence[Case], **more: int) -> str:
    entries = [item.model_dump(mode="json", exclude_defaults=True) for item in items]
    return write_yaml({"schema": FORMAT_VERSION, "rule_id": rule_id, **more, key: entries})


def _exceptions_text(fix: Fix, revision: int) -> str:
    if fix.exceptions_text:
        return _with_key(fix.exceptions_text, "revision", revision)
    return _document(fix.rule_id, "exceptions", fix.exceptions, revision=revision)


def _next_version(version: str) -> str:
    last = re.search(r"[0-9]+$", version)
    return f"{version[: last.start()]}{int(last[0]) + 1}" if last else f"{version}.1"


def _with_clause(rule: Rule, fix: Fix) -> str:
    if not rule.expr:
        raise RuleError(f"{rule.id} has no expr to add a clause to")
    # Only `? :` binds less tightly than `||`.
    old = f"(\n{rule.expr.strip()}\n)" if condition(rule.expr).op == "_?_:_" else rule.expr.strip()
    return _with_key(rule.source, "expr", f"{old}\n|| {fix.clause}")


def _with_key(source: str, key: str, value: str | int) -> str:
    """Set one top-level key. Comments and layout are kept where the file has each key at the start of a line."""
    keys = read_yaml(source, "rule")
    wanted, entry = keys | {key: str(value)}, write_yaml({key: value})
    if keys == wanted:
        return source
    word = re.compile(rf"""^{key}: *["']?[\w.+-]+["']?(?= *(#.*)?$)""", re.M)
    block = re.compile(rf"^{key}:.*\n?(?:\n*[ \t].*\n?)*", re.M)
    for text in (
        word.sub(lambda _: entry.rstrip("\n"), source, 1),
        block.sub(lambda _: entry, source, 1),
        f"{source.rstrip()}\n{entry}",
    ):
        with suppress(RuleError):
            if read_yaml(text, "rule") == wanted:
                return text
    return write_yaml(wanted)
