"""Says what a fix does, in one sentence."""

import shlex
from collections.abc import Sequence

from rules.audit.fixes.fix import Fix
from rules.engine.exceptions import ANY_FILTER, LATER_FILTERS, RuleException, host_of
from streams.terminal import printable

_NAMED = 3
_KINDS = {
    "number": "any number",
    "numbered": "any numbered name such as `web-12`",
    "text": "any plain text",
    "option": "any option",
    "path": "any ordinary path",
    "code": "any script that looks harmless",
}
_FILTERS = {ANY_FILTER: "any program that lists or filters text", LATER_FILTERS: "a text filter after it"}
_PATTERNS = {"./**": "plain words or relative paths", "./*/**": "names with a slash"}
_FIND_SYNTAX = ("!", "(", ")", r"\!", r"\(", r"\)", "{}", "+", ";", r"\;")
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
    if exception.values:
        said += f", with any plain word after {_joined(_few(exception.values, 'options'))}"
    if exception.piped_with:
        said += f", even in a pipe with {_joined(_partners(exception))}"
    return said


def _partners(exception: RuleException) -> list[str]:
    programs = [entry for entry in exception.piped_with if isinstance(entry, str)]
    commands = [shlex.join(entry) for entry in exception.piped_with if not isinstance(entry, str)]
    return [*(_FILTERS.get(name, f"any {_code(name)} command") for name in programs), *_few(commands, "commands")]


def _few(words: Sequence[str], noun: str) -> list[str]:
    if len(words) <= _NAMED + 1:
        return list(map(_code, words))
    return [*map(_code, words[:_NAMED]), f"{len(words) - _NAMED} other listed {noun}"]


def _with_addresses(exception: RuleException) -> str:
    """As in "`curl` to `ci.example.org` with only the listed options"."""
    exact = [word for word in exception.options if host_of(word)]
    addresses = _joined([*map(_code, (*exception.hosts, *exception.urls)), *_few(exact, "addresses")])
    limits = _wildcards(exception)
    if _listed(exception) or _options(exception):
        limits.insert(0, "the listed options" if _options(exception) else "the listed words")
    command = _code(" ".join([exception.name or "", *exception.args]))
    return f"{command} to {addresses}" + (f" with only {_joined(limits, 'and')}" if limits else "")


def _with_words(exception: RuleException) -> str:
    """As in "`rm -rf` when it names only `dist` or `/tmp/build-*`"."""
    options, targets = _options(exception), [*_few(_listed(exception), "names"), *_wildcards(exception)]
    command = [exception.name or "", *exception.args]
    if len(options) == 1 and exception.needs and all(options[0] in need for need in exception.needs):
        command.append(options.pop())
    limits = [f"names only {_joined(targets)}"] if targets else []
    if len(options) > _NAMED:
        limits.append(f"keeps to {len(options)} listed options")
    elif options:
        limits.append(f"has no option but {_joined(list(map(_code, options)))}")
    return _code(" ".join(command)) + (f" when it {' and '.join(limits)}" if limits else "")


def _options(exception: RuleException) -> list[str]:
    return [word for word in (*exception.options, *exception.values) if _is_option(word)]


def _is_option(word: str) -> bool:
    return word.startswith("-") or word in _FIND_SYNTAX


def _listed(exception: RuleException) -> list[str]:
    words = [word for word in exception.options if not _is_option(word)]
    paths = (*exception.paths, *exception.files)
    return words + [path for path in paths if "*" not in path and f"{path}/**" not in paths]


def _wildcards(exception: RuleException) -> list[str]:
    globs = [path for path in (*exception.paths, *exception.files) if "*" in path]
    if "path" in exception.operands:
        globs = [glob for glob in globs if glob != "./**"]
    folders = [glob.removesuffix("/**") for glob in globs if glob.endswith("/**") and glob not in _PATTERNS]
    phrases = [_KINDS[kind] for kind in exception.operands]
    phrases += [_PATTERNS.get(glob) or _code(glob.removeprefix("./")) for glob in globs if glob[:-3] not in folders]
    # What is relative may be a branch or an image as well as a file.
    if starts := [_code(f"{folder.removeprefix('./')}/") for folder in folders if folder[0] not in "/~"]:
        phrases.append(f"what starts with {_joined(starts)}")
    if absolute := [_code(folder) for folder in folders if folder[0] in "/~"]:
        phrases.append(f"files under {_joined(absolute)}")
    return phrases


def _code(word: str) -> str:
    return f"`{printable(word if len(word) <= 60 else f'{word[:59]}…')}`"
