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
    commands = [fixed_command(exception) for exception in fix.exceptions]
    if commands and all(commands):
        return f"Stop {fix.rule_id} alerting on {_joined(list(map(_code, commands)))} with nothing added."
    if fix.exceptions:
        return f"Stop {fix.rule_id} alerting on {', and on '.join(map(_excused_by, fix.exceptions))}."
    return f"{'Add' if fix.kind == 'rule' else 'Change'} the rule {fix.rule_id}, as a reviewer wrote it in the diff."


def fixed_command(exception: RuleException) -> str:
    """The command that an exception excuses, if it allows no choice of words."""
    has_choice = exception.values or exception.hosts or exception.urls or exception.piped_with
    is_needed = all(option in need for option in exception.options for need in exception.needs or [()])
    if has_choice or _listed(exception) or _wildcards(exception) or not is_needed:
        return ""
    return " ".join([exception.name or "", *exception.args, *exception.options])


def _joined(phrases: Sequence[str], conjunction: str = "or") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def _excused_by(exception: RuleException) -> str:
    if not exception.name:
        places = [*_wildcards(exception), *map(_code, [*_listed(exception), *exception.hosts, *exception.urls])]
        return f"{_EVENTS.get(exception.event_type or '', 'requests for')} {_joined(places)}"
    said = _with_addresses(exception) if exception.hosts or exception.urls else _with_words(exception)
    if exception.piped_with:
        programs = ["a text filter" if name == ANY_FILTER else _code(name) for name in exception.piped_with]
        said += f", even in a pipe with {_joined(programs)}"
    return said


def _with_addresses(exception: RuleException) -> str:
    """As in "`curl` to `ci.example.org` with only the listed options"."""
    addresses = _joined([_code(address) for address in (*exception.hosts, *exception.urls)])
    limits = _wildcards(exception)
    if _listed(exception) or _options(exception):
        limits.insert(0, "the listed options" if _options(exception) else "the listed words")
    command = _code(" ".join([exception.name or "", *exception.args]))
    return f"{command} to {addresses}" + (f" with only {_joined(limits, 'and')}" if limits else "")


def _with_words(exception: RuleException) -> str:
    """As in "`rm -rf` when it names only `dist` or `/tmp/build-*`"."""
    options, listed, targets = _options(exception), _listed(exception), _wildcards(exception)
    command = [exception.name or "", *exception.args]
    if len(options) == 1 and exception.needs and all(options[0] in need for need in exception.needs):
        command.append(options.pop())
    shown = len(listed) if len(listed) <= _NAMED + 1 else _NAMED
    targets += map(_code, listed[:shown])
    if listed[shown:]:
        targets.append(f"{len(listed) - shown} other listed names")
    limits = [f"names only {_joined(targets)}"] if targets else []
    if len(options) > _NAMED:
        limits.append(f"keeps to {len(options)} listed options")
    elif options:
        limits.append(f"has no option but {_joined(list(map(_code, options)))}")
    return _code(" ".join(command)) + (f" when it {' and '.join(limits)}" if limits else "")


def _options(exception: RuleException) -> list[str]:
    return [word for word in (*exception.options, *exception.values) if word.startswith("-")]


def _listed(exception: RuleException) -> list[str]:
    words = [word for word in exception.options if not word.startswith("-")]
    return words + [path for path in (*exception.paths, *exception.files) if "*" not in path]


def _wildcards(exception: RuleException) -> list[str]:
    globs = [path for path in (*exception.paths, *exception.files) if "*" in path]
    return [*(_KINDS[kind] for kind in exception.operands), *map(_pattern, globs)]


def _pattern(glob: str) -> str:
    if glob == "./**":
        return "any ordinary name in the working folder"
    return f"files under {_code(glob.removesuffix('/**'))}" if glob.endswith("/**") else _code(glob)


def _code(word: str) -> str:
    return f"`{printable(word if len(word) <= 60 else f'{word[:59]}…')}`"
