"""Says what a fix does, in one sentence."""

from collections.abc import Sequence

from rules.audit.fixes.fix import Fix
from rules.engine.exceptions import ANY_FILTER, RuleException
from streams.terminal import printable

_NAMED = 3
_KINDS = {
    "number": "any number",
    "text": "any plain text",
    "option": "any option",
    "path": "any ordinary path",
    "code": "any script that looks harmless",
}
_EVENTS = {"file.read": "reads of", "file.write": "writes to", "file.delete": "the deletion of"}


def sentence(fix: Fix) -> str:
    """For an exception, and for any fix that a reviewer wrote. It names every wildcard, and counts long lists."""
    if fix.exceptions:
        return f"Stop {fix.rule_id} alerting on {', and on '.join(map(_excused_by, fix.exceptions))}."
    return f"{'Add' if fix.kind == 'rule' else 'Change'} the rule {fix.rule_id}, as a reviewer wrote it in the diff."


def joined(phrases: Sequence[str], conjunction: str = "or") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def _excused_by(exception: RuleException) -> str:
    options = [word for word in (*exception.options, *exception.values) if word.startswith("-")]
    always = [option for option in options if exception.needs and all(option in need for need in exception.needs)]
    if len(always) > _NAMED or exception.values or exception.name == "find":
        always = []
    targets = joined(_targets(exception))
    if not exception.name:
        return f"{_EVENTS.get(exception.event_type or '', 'requests for')} {targets}"
    said = _code(" ".join([exception.name, *exception.args, *always]))
    others = [option for option in options if option not in always]
    limits = [f"names only {targets}"] if targets else []
    if len(others) > _NAMED + 1:
        limits.append(f"keeps to {len(others)} listed options")
    elif others:
        limits.append(f"has no option but {joined(list(map(_code, others)))}")
    said += f" when it {' and '.join(limits)}" if limits else " with nothing added"
    if exception.piped_with:
        programs = ["a text filter" if name == ANY_FILTER else _code(name) for name in exception.piped_with]
        said += f", even in a pipe with {joined(programs)}"
    return said


def _targets(exception: RuleException) -> list[str]:
    paths = (*exception.paths, *exception.files)
    phrases = [_KINDS[kind] for kind in exception.operands]
    phrases += [_pattern(path) for path in paths if "*" in path]
    phrases += [f"addresses at {_code(host)}" for host in exception.hosts]
    phrases += [f"addresses under {_code(prefix)}" for prefix in exception.urls]
    words = [word for word in exception.options if not word.startswith("-")]
    words += [path for path in paths if "*" not in path]
    if len(words) > _NAMED + 1:
        shown = 1 if phrases else _NAMED
        return [*phrases, *map(_code, words[:shown]), f"{len(words) - shown} other listed words"]
    return [*phrases, *map(_code, words)]


def _pattern(glob: str) -> str:
    if glob == "./**":
        return "ordinary files in the working folder"
    return f"files under {_code(glob.removesuffix('/**'))}" if glob.endswith("/**") else _code(glob)


def _code(word: str) -> str:
    return f"`{printable(word if len(word) <= 60 else f'{word[:59]}…')}`"
