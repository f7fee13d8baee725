"""Finds the rules in force: the catalog, the operator's folders over it, and their tests and exceptions."""

from collections.abc import Sequence
from pathlib import Path

from rules.engine.documents import MAX_BYTES, Document, RuleError, read_document, read_yaml
from rules.engine.exceptions import ExceptionsFile
from rules.engine.rule import CATALOG, Rule, TestsFile, parse_rule
from streams.files.folders import files_under

TESTS_SUFFIX = "_tests"
EXCEPTIONS_SUFFIX = "_exceptions"


def rule_files(directory: Path) -> list[Path]:
    """Hidden names are passed over: editors, git and Kubernetes keep copies under them."""
    if not directory.is_dir():
        raise RuleError(f"{directory}: no such folder of rules")
    return list(files_under(directory, lambda name: name.lower().endswith((".yaml", ".yml"))))


def load_rules(directories: Sequence[Path] = (), *, builtin: bool = True, tests: bool = True) -> list[Rule]:
    """Load every file or raise RuleError. An operator's rule replaces the built-in one with its id, and its tests.

    Disabled rules are in the list. Without `tests`, which only checks need, no rule has cases.
    """
    shipped = rule_files(CATALOG) if builtin else []
    own = []
    for directory in directories:
        if not (paths := rule_files(directory)):
            raise RuleError(f"{directory}: holds no .yaml or .yml file")
        own += paths
    rules = _rules(shipped, {})
    rules |= _rules(own, rules)
    if not rules:
        raise RuleError("there are no rules: give --rules-dir, or leave out --no-builtin-rules")
    for path in shipped + own:
        file: TestsFile | ExceptionsFile
        if path.stem.endswith(EXCEPTIONS_SUFFIX):
            file = read_document(ExceptionsFile, _text(path), str(path))
        elif path.stem.endswith(TESTS_SUFFIX) and tests:
            file = read_document(TestsFile, _text(path), str(path))
        else:
            continue
        if not (rule := rules.get(file.rule_id)):
            raise RuleError(f"{path}: there is no rule {file.rule_id}")
        if isinstance(file, ExceptionsFile):
            rules[rule.id] = rule.excepted(file.exceptions, file.revision)
        elif rule.builtin or path not in shipped:
            rules[rule.id] = rule.model_copy(update={"cases": rule.cases + file.all_cases()})
    return list(rules.values())


class _Switch(Document):
    """Turns a built-in rule on or off without copying it."""

    id: str
    enabled: bool


def _rules(paths: list[Path], builtin: dict[str, Rule]) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    places: dict[str, Path] = {}
    for path in paths:
        if not path.stem.endswith((TESTS_SUFFIX, EXCEPTIONS_SUFFIX)):
            rule = _rule(path, builtin)
            if rule.id in rules:
                raise RuleError(f"{path}: the id {rule.id} is also in {places[rule.id]}")
            rules[rule.id], places[rule.id] = rule, path
    return rules


def _rule(path: Path, builtin: dict[str, Rule]) -> Rule:
    text = _text(path)
    keys = read_yaml(text, str(path)) if builtin else None
    if not isinstance(keys, dict) or keys.keys() - {"schema"} != {"id", "enabled"}:
        return parse_rule(text, path)
    switch = read_document(_Switch, text, str(path))
    if switch.id not in builtin:
        raise RuleError(f"{path}: there is no built-in rule {switch.id}")
    return builtin[switch.id].model_copy(update={"enabled": switch.enabled})


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise RuleError(f"{path}: larger than {MAX_BYTES >> 20} MiB")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise RuleError(f"{path}: not UTF-8 text") from None
