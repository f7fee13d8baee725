"""A rule with its exceptions written into its CEL, for numbat, which has no exceptions.

It excuses no more than the exceptions do, and a little less where CEL cannot follow them: a path with a detour, or
a pipeline with a launcher in it. It knows nothing of expiry.
"""

import json
from collections.abc import Iterable, Sequence

from rules.engine import word_patterns
from rules.engine.documents import read_yaml, write_yaml
from rules.engine.exceptions import (
    A_PIPE,
    A_REDIRECT,
    ADD_ARGUMENTS,
    ANY_FILTER,
    ANY_WORD,
    LATER_FILTERS,
    RuleException,
)
from rules.engine.macros import TOKEN
from rules.engine.rule import Rule
from rules.engine.surroundings import A_VARIABLE, PLAIN_FILES
from rules.engine.word_patterns import escape

_STEP = r"[^/$`{\\]"
_STARTS_AT_WORK = f"!event.project_path.matches({json.dumps(word_patterns.NO_PLACE_OF_WORK)})"
_NO_FILE = (
    'r_.op == "close" || r_.op == "duplicate" && r_.target in ["1", "2"] || '
    f'r_.op != "here_doc" && r_.target in {json.dumps(PLAIN_FILES)}'
)
_DETOUR = r"(^|/)\.(\.(/|$)|\.?[*?[])"


def numbat_source(rule: Rule) -> str:
    exceptions = [exception for exception in rule.exceptions if not exception.expired]
    if not exceptions:
        return rule.numbat_source()
    data = read_yaml(rule.numbat_source(), rule.id) | {"version": rule.version}
    for holder in data["sequence"]["steps"] if rule.sequence else [data]:
        holder["expr"] = _narrowed(holder["expr"], exceptions)
    return rule.model_copy(update={"source": write_yaml(data)}).numbat_source()


def literal(value: str | Sequence[str]) -> str:
    """Any text, or a list of texts, as CEL."""
    return json.dumps(value, ensure_ascii=False)


def _narrowed(expression: str, exceptions: Sequence[RuleException]) -> str:
    """The rule has to hold for the commands that are left, so a bad one beside an excused one still fires."""
    tests = [f"(\n{expression}\n)"]
    if commands := [_scoped(exception, _command(exception)) for exception in exceptions if exception.name]:
        excused = f"shell_commands.exists(e_, e_.statement_id == x_.statement_id && {_any(commands)})"
        left = f"shell_commands.filter(x_, !{excused})"
        again = "".join("left_" if token == "shell_commands" else token for token in TOKEN.findall(expression))
        tests.append(
            f"[{left}].exists(left_, left_.size() == shell_commands.size() || left_.size() > 0 && (\n{again}\n))"
        )
    tests += [f"!{_scoped(exception, _event(exception))}" for exception in exceptions if not exception.name]
    return " &&\n".join(tests)


def _any(tests: Iterable[str]) -> str:
    return f"({' || '.join(tests) or 'false'})"


def _all(*tests: str) -> str:
    return f"({' && '.join(filter(None, tests))})"


def _is(word: str, pattern: str, but_not: str = "") -> str:
    return _all(f"{word}.matches({literal(pattern)})", but_not and f"!{word}.matches({literal(but_not)})")


def _scoped(exception: RuleException, test: str) -> str:
    scope = {"event_type": exception.event_type, "tool_name": exception.tool_name}
    return _all(*(f"event.{name} == {literal(value)}" for name, value in scope.items() if value), test)


def _event(exception: RuleException) -> str:
    return _all(
        'event.command == "" && event.file_path + event.url != ""',
        _any(['event.file_path == ""', *_files(exception, "event.file_path", _STARTS_AT_WORK)]),
        _any(['event.url == ""', *_addresses(exception, "event.url")]),
    )


def _files(exception: RuleException, word: str, relative: str) -> list[str]:
    tests = []
    for path in exception.paths:
        fixed = f"{_STEP}*".join(map(escape, path.removesuffix("/**").split("*")))
        below = f"(/{_STEP}*)*" if path.endswith("/**") else ""
        tests.append(_is(word, f"^{fixed}{below}$", _DETOUR))
    for glob in exception.files:
        guard = "" if word_patterns.is_a(word_patterns.GUARDED, glob) else word_patterns.GUARDED
        tests.append(_all(relative if glob.startswith(".") else "", _is(word, word_patterns.file_pattern(glob), guard)))
    return tests


def _addresses(exception: RuleException, word: str) -> list[str]:
    tests = [_is(word, f"^{escape(prefix)}{word_patterns.URL_TAIL}", word_patterns.WAY_UP) for prefix in exception.urls]
    if exception.hosts:
        tests.append(_is(word, _address_at(exception.hosts)))
    return tests


def _address_at(hosts: Iterable[str]) -> str:
    """A pattern for the words whose `host_of` is one of these."""
    names = "|".join(escape(host).replace(r"\*", "[a-z0-9.-]*") for host in hosts)
    url = rf"[a-z][a-z0-9+]*://([\w.%:~+=-]*@)?({names})(:[0-9]+)?([/?#][^\s`$\\{{]*)?"
    return rf"(?i)^({url}|[\w.-]+@({names})(:[\w./~-]*)?)$"


def _command(exception: RuleException) -> str:
    word, args, values = "e_.argv[i_]", literal(exception.args), literal(exception.values)
    unsafe = f"d_.argv.slice(1, d_.argv.size()).exists(p_, {_is('p_', word_patterns.UNSAFE_PLACE)})"
    leaves = f'd_.name in ["cd", "pushd"] && (d_.argv.size() < 2 || {unsafe})'
    at_work = _all(_STARTS_AT_WORK, f"!shell_commands.exists(d_, {leaves})")
    before = f"e_.argv.slice(1, i_).filter(a_, a_ in {args}).size()"
    leading = exception.args and exception.args[0].startswith("-")
    counts = [0, len(exception.args)] if leading else [len(exception.args)]
    free = _all(at_work, f"{before} in {counts}" if exception.args else "")
    quiet = '(!e_.arguments[i_].expands || e_.arguments[i_].quote == "double")'
    allowed = [f"{word} in {literal([*exception.args, *exception.options, *exception.values])}"]
    allowed += _files(exception, word, free) + _addresses(exception, word)
    allowed += [_all(free, quiet, _is(word, *word_patterns.KINDS[kind])) for kind in exception.operands]
    if exception.values:
        value = _any(_is(word, *pair) for pair in word_patterns.VALUES)
        joined = f"^({'|'.join(map(escape, exception.values))})="
        attached = _any(
            _is(word, joined + pattern.removeprefix("^"), but_not) for pattern, but_not in word_patterns.VALUES
        )
        allowed.append(_all(quiet, _any([_all(f"e_.argv[i_ - 1] in {values}", value), attached])))
    targets = _files(exception, "r_.target", at_work)
    if "path" in exception.operands:
        targets.append(_all(at_work, "!r_.target_expands", _is("r_.target", *word_patterns.KINDS["path"])))
    allowed_file = _all('r_.op != "here_doc"', _any(targets)) if exception.redirects else "false"
    return _all(
        f"e_.name == {literal(exception.name or '')} && !e_.function_call",
        f"!e_.wrappers.exists(w_, w_.name in {literal(ADD_ARGUMENTS)})",
        f"e_.argv.slice(1, e_.argv.size()).filter(a_, a_ in {args}) == {args}" if exception.args else "",
        "e_.arguments.all(a_, a_.subcommands.size() == 0)",
        f"lists.range(e_.argv.size()).all(i_, i_ == 0 || {_any(allowed)})",
        f'e_.assignments.all(a_, a_.name + "=" + a_.value in {literal([*exception.options, *exception.args, ""])})',
        f"e_.redirects.all(r_, r_.subcommands.size() == 0 && ({_NO_FILE} || {allowed_file}))",
        "shell_commands.all(o_, o_.statement_id == e_.statement_id || o_.statement_id != e_.parent_statement_id && "
        f"(e_.pipeline_id == 0 || o_.pipeline_id != e_.pipeline_id) || {_partner(exception)})",
        _any(_need(exception, need) for need in exception.needs) if exception.needs else "",
        "" if exception.beside is None else _neighbours(exception.beside),
    )


def _neighbours(programs: Sequence[str]) -> str:
    allowed = [
        "o_.name == e_.name || o_.statement_id == e_.statement_id",
        "o_.pipeline_id > 0 && o_.pipeline_id == e_.pipeline_id",
        f"o_.name in {literal(['' if name == A_VARIABLE else name for name in programs])}",
        f"o_.name in {literal(sorted(word_patterns.BYSTANDERS))} && o_.redirects.all(r_, {_NO_FILE})",
    ]
    return f"shell_commands.all(o_, {_any(allowed)})"


def _partner(exception: RuleException) -> str:
    """Whether the command `o_` may be piped with the excused one."""
    programs = [entry for entry in exception.piped_with if isinstance(entry, str)]
    if ANY_FILTER in programs:
        programs += sorted(word_patterns.FILTERS)
    named = [f"o_.argv == {literal(entry)}" for entry in exception.piped_with if not isinstance(entry, str)]
    if LATER_FILTERS in programs:
        word = _any([_is("w_", word_patterns.NUMBER), f"!{_is('w_', word_patterns.NOT_FOR_FILTERS)}"])
        named.append(
            _all(
                "o_.statement_id > e_.statement_id && o_.statement_id != e_.parent_statement_id",
                f"o_.argv[0] in {literal(sorted(word_patterns.TEXT_FILTERS))}",
                f"o_.argv.slice(1, o_.argv.size()).all(w_, {word})",
            )
        )
    tests = [f"o_.name in {literal(programs)}"]
    if named:
        is_plain = _all(
            "o_.wrappers.size() == 0 && o_.assignments.size() == 0 && !o_.function_call",
            f"o_.redirects.all(r_, {_NO_FILE})",
            'o_.arguments.all(a_, !a_.expands || !a_.value.contains("$"))',
        )
        tests.append(_all(is_plain, "o_.argv.size() > 0", _any(named)))
    return _any(tests)


def _need(exception: RuleException, need: Sequence[str]) -> str:
    unnamed = _all(
        f'i_ > 0 && !e_.argv[i_].startsWith("-") && !(e_.argv[i_] in {literal(sorted(exception.named_words))})',
        f"!(e_.argv[i_ - 1] in {literal(exception.values)})" if exception.values else "",
    )
    tests = {
        ANY_WORD: f"lists.range(e_.argv.size()).filter(i_, {unnamed}).size() >= {need.count(ANY_WORD)}",
        A_PIPE: "(e_.pipeline_id > 0 || e_.parent_statement_id > 0)",
        A_REDIRECT: "e_.redirects.exists(r_, r_.fd != 2)",
    }

    def has(word: str) -> str:
        words = 'e_.argv.slice(1, e_.argv.size()) + e_.assignments.map(a_, a_.name + "=" + a_.value)'
        joined = f" || a_.startsWith({literal(word + '=')})" if word in exception.values else ""
        return f"({words}).exists(a_, a_ == {literal(word)}{joined})"

    return _all("true", *(tests.get(word) or has(word) for word in dict.fromkeys(need)))
