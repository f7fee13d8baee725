"""What can be said of a command, a file or a URL, each with the CEL that says it. Log text enters only as literals."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rules.audit.fixes.export import literal
from rules.audit.fixes.programs import EVERYDAY, REMOTE, TAKE_FILES, TAKE_TEXT, runs_code, subcommand
from rules.audit.fixes.replay import STAND_IN
from rules.engine.cel.functions import canonical_path
from rules.engine.exceptions import host_of
from rules.engine.matching import Engine
from rules.engine.rule import Rule
from rules.engine.shell.commands import Command, Shell
from rules.engine.word_patterns import SYSTEM_PLACE, escape, is_a
from streams.agents.events import Event

_WORDS = 40
_PROBE = "/§"
_COMMAND = Event(event_type="command.exec", command="-")
_HOME = re.compile(r"^(~[\w-]*|\$HOME|\$\{HOME\}|/(home|Users)/[^/]+|/root)(?=/|$)")
_SIMPLE = re.compile(r"[\w.,:+=@%/-]{1,60}")
_VERBS = {"file.read": "READ", "file.write": "WRITTEN", "file.delete": "REMOVED"}
_ON_COMMANDS = {"READ": "READS", "WRITTEN": "WRITES", "REMOVED": "REMOVES"}
_DOING = {"READ": "reads", "WRITTEN": "writes", "REMOVED": "removes"}
_CLASSES = {
    "KEY_ANYWHERE": "an SSH key",
    "PRIVATE_KEY": "a private key",
    "CREDENTIALS": "a file of credentials",
    "ENV_FILE": "a .env file",
    "PASSWORD_HASHES": "password hashes",
    "AGENT_SETTINGS": "an agent's settings",
    "SYSTEM_FOLDER": "a system's or a home's folder",
}
_KINDS = {
    "DOWNLOADS(c)": "makes a web request",
    "UPLOADS(c)": "sends data to another machine",
    "IS_SOCKET(c)": "opens a socket",
}
_TRAITS = {
    "OUTPUT_RUNS(c)": "has its output run as code",
    'c.name == "chmod" && HAS(c, WORLD_WRITABLE)': "lets everyone write",
    r'c.name == "chmod" && HAS(c, r"[+=][rwx]*s|^0?[2-7][0-7]{3}$")': "sets the setuid or setgid bit",
}


class Feature(NamedTuple):
    cel: str
    """A test of the command `c`."""
    words: str
    cost: float
    """Lower for what is likelier to be the point of a command than an accident of the example."""
    leads: bool = False
    """Whether a clause may start with it. The others only narrow one."""
    on_event: str = ""
    """The same test of a whole event, which file tools pass too."""
    needs: int = 1
    """How many different examples it takes to believe in it."""


def program_feature(name: str) -> Feature:
    return Feature(f"c.name == {literal(name)}", f"runs `{name}`", 1, leads=True)


def word_feature(word: str, cost: float = 0) -> Feature:
    return Feature(f"{literal(word)} in c.argv", f"has the word `{word}`", cost)


def units(event: Event, shell: Shell, known_hosts: Sequence[str]) -> Iterator[tuple[Command | None, set[Feature]]]:
    """Each command of an event, or else the event itself, with its features."""
    for command in shell.commands[:_WORDS]:
        yield command, set(_of_command(command, shell.commands, known_hosts))
    if not event.command:
        yield None, set(_of_event(event))


def _of_event(event: Event) -> Iterator[Feature]:
    if event.file_path and event.event_type in _VERBS:
        yield from _touching(_VERBS[event.event_type], event.file_path)
    if host := host_of(event.url):
        yield _requesting(host)
    if event.event_type == "tool.call" and _is_simple(event.tool_name):
        test = f'event.event_type == "tool.call" && event.tool_name == {literal(event.tool_name)}'
        yield Feature("", f"calls the tool `{event.tool_name}`", 3, True, test, needs=2)


def _of_command(command: Command, commands: Sequence[Command], known_hosts: Sequence[str]) -> Iterator[Feature]:
    name, words = command.name, command.argv[1:_WORDS]
    if _is_simple(name):
        yield program_feature(name)
        if "." in name.strip("."):
            family = name.partition(".")[0] + "."
            yield Feature(f"c.name.startsWith({literal(family)})", f"runs `{family}*`", 1.1, leads=True, needs=2)
    for test in _holding(_probes("kinds"), (command,)):
        yield Feature(test, _KINDS[test], 1.6, leads=True)
    for test in _holding(_probes("traits"), (command._replace(preview="probe"), *commands)):
        yield Feature(test, _TRAITS[test], 0.5)
    action = subcommand(name, words)
    for word in words:
        yield from _of_word(name, word, action)
    for path in dict.fromkeys([*words, *(redirect.target for redirect in command.redirects)]):
        if _is_path(path := re.sub(r"^(--?[\w-]+=|[a-z]+=)?@?", "", path)):
            verbs = _holding(_probes("verbs"), (_with_probe(command, path),))
            for verb in verbs:
                yield from _touching(verb, path)
            if not verbs and name not in TAKE_TEXT:
                yield from (Feature(f"HAS(c, {cel})", f"names {said}", cost + 0.5) for cel, said, cost in _places(path))
    hosts = {host_of(word) for word in words} - {""}
    for host in hosts:
        yield Feature(f"HAS(c, {_host_pattern([host])})", f"names the host `{host}`", 1.8)
        if name in REMOTE:
            yield _requesting(host)
    if known_hosts and hosts.difference(known_hosts):
        test = (
            f'c.argv.exists(word, word.matches(r"^\\w+://|^[\\w.-]+@") && !word.matches({_host_pattern(known_hosts)}))'
        )
        yield Feature(test, f"names a host other than {', '.join(known_hosts)}", 1.9, needs=2)
    for assignment in command.assignments:
        test = f"c.assignments.exists(each, each.name == {literal(assignment.name)})"
        yield Feature(test, f"sets `{assignment.name}`", 2.2 if assignment.name.isupper() else 4, leads=True)
    for wrapper in command.wrappers:
        if wrapper.name in ("sudo", "doas"):
            yield Feature('UNDER(c, ["sudo", "doas"])', "runs as root", 2, needs=2)
    for other in commands[:_WORDS]:
        is_next = (
            command.pipeline_id
            and other.pipeline_id == command.pipeline_id
            and other.statement_id > command.statement_id
        )
        if is_next and _is_simple(other.name):
            test = f"shell_commands.exists(sink, sink.name == {literal(other.name)} && PIPED(c, sink))"
            yield Feature(test, f"is piped to `{other.name}`", 2.5 if other.name in EVERYDAY else 1.5)


def _of_word(name: str, word: str, action: Sequence[str]) -> Iterator[Feature]:
    option, is_action = word.partition("=")[0], word in action
    if is_action and _is_simple(word):
        yield word_feature(word, 0.3 * action.index(word))
    elif re.fullmatch(r"-[a-zA-Z]{1,4}", word) and name != "find":
        for letter in word[1:]:
            yield Feature(f'HAS(c, "^-[a-zA-Z]{{0,3}}{letter}[a-zA-Z]{{0,3}}$")', f"has the option `-{letter}`", 1.1)
    elif word.startswith("-") and _is_simple(option):
        yield Feature(f"HAS(c, {literal(f'^{escape(option)}(=|$)')})", f"has the option `{option}`", 1)
    if not is_action and _is_simple(word) and "/" not in word and (not word.startswith("-") or "=" in word):
        yield word_feature(word, 2.4 if name in TAKE_FILES else 1.4)._replace(needs=1 + (name in EVERYDAY))
    if not _is_simple(word) and (runs_code(name) or name in EVERYDAY) and name not in ("echo", "printf"):
        for token in dict.fromkeys(re.findall(r"[a-z_][a-z0-9_]{2,30}", word[:2000].lower())):
            if token != STAND_IN.lower():
                pattern = literal(rf"(?i)\b{token}\b")
                yield Feature(f"HAS(c, {pattern})", f"mentions `{token}`", 2.6, needs=2)


def _is_simple(word: str) -> bool:
    return bool(_SIMPLE.fullmatch(word)) and STAND_IN.lower() not in word.lower()


def _is_path(word: str) -> bool:
    return 0 < len(word) < 300 and not word.startswith("-") and "://" not in word and bool(re.search(r"[/.~_]", word))


def _touching(verb: str, path: str) -> Iterator[Feature]:
    for cel, said, cost in _places(path):
        yield Feature(f"{_ON_COMMANDS[verb]}(c, {cel})", f"{_DOING[verb]} {said}", cost, True, f"{verb}({cel})")


def _requesting(host: str) -> Feature:
    return Feature("", f"makes a request to `{host}`", 2.9, True, f"REQUESTED({_host_pattern([host])})")


def _host_pattern(hosts: Sequence[str]) -> str:
    return literal(rf"(?i)^(\w+://)?([^/@]*@)?({'|'.join(map(escape, hosts))})([:/?]|$)")


@cache
def _places(path: str) -> tuple[tuple[str, str, float], ...]:
    """Patterns that a path fits, each with its words and its cost."""
    file = Event(event_type="file.read", file_path=path)
    found = [(match.rule.id, _CLASSES[match.rule.id], 1.2) for match in _probes("classes").evaluate(file).matches]
    path = _HOME.sub("~", canonical_path(path)).rstrip("/")
    parts = path.split("/")
    if not all(_is_simple(part) or part in ("", "~") for part in parts[:-1]):
        return tuple(found)
    is_system = path.startswith("/") and is_a(SYSTEM_PLACE, path)
    for depth in range(2, min(len(parts), 6) + 1):
        place, is_last = "/".join(parts[:depth]), depth == len(parts)
        if path.startswith(("/", "~/")) and _is_simple(parts[depth - 1]):
            start = "HOME + " if path[0] == "~" else r'"(^|[=@])" + '
            cost = 3.4 if depth == 2 and not is_last and path[0] == "/" else 1.7 if is_last else 1.6 - depth / 100
            cost += 0 if is_system or "/." in place else 1.5
            found.append(
                (
                    start + literal(escape(place.removeprefix("~")) + "(/|$)"),
                    f"`{place}`" if is_last else f"`{place}` or below",
                    cost,
                )
            )
    if is_system and len(parts) > 2 and (stem := re.match("[a-z]{2,}", parts[2])):
        family = f"/{parts[1]}/{stem[0]}"
        found.append((literal(f"(^|[=@]){escape(family)}"), f"`{family}*`", 1.8))
    hidden = next((at for at, part in enumerate(parts) if re.match(r"\.\w", part)), None)
    tails = (
        [(parts[hidden:depth], 1.5 + (depth < len(parts)) / 5) for depth in range(hidden + 1, len(parts) + 1)]
        if hidden is not None
        else []
    )
    for tail, cost in [*tails, (parts[-1:], 2.8)]:
        if all(map(_is_simple, tail)) and tail[-1].strip("."):
            found.append(
                (literal(f"(^|[/=@]){escape('/'.join(tail))}(/|$)"), f"`{'/'.join(tail)}` in any folder", cost)
            )
    if _is_simple(extension := posixpath.splitext(path)[1]):
        found.append((literal(escape(extension) + "$"), f"a `{extension}` file", 3.6))
    return tuple(found)


def _with_probe(command: Command, path: str) -> Command:
    """The macros then say what the command does to that path."""

    def swap(word: str) -> str:
        return word.removesuffix(path) + _PROBE if word.endswith(path) else word

    redirects = tuple(redirect._replace(target=swap(redirect.target)) for redirect in command.redirects)
    return command._replace(argv=(*command.argv[:1], *map(swap, command.argv[1:])), redirects=redirects)


@cache
def _probes(group: str) -> Engine:
    """The engine evaluates features that are macros, so that a clause means what was measured."""
    tests = {
        "kinds": {test: f"shell_commands.exists(c, {test})" for test in _KINDS},
        "traits": {test: f'shell_commands.exists(c, c.preview == "probe" && {test})' for test in _TRAITS},
        "verbs": {verb: f'{verb}("{_PROBE}$")' for verb in _ON_COMMANDS},
        "classes": {name: f"event.file_path.matches({name})" for name in _CLASSES},
    }[group]
    return Engine(Rule.model_construct(id=name, expr=expr) for name, expr in tests.items())  # type: ignore[call-arg]


def _holding(engine: Engine, commands: tuple[Command, ...]) -> list[str]:
    return [match.rule.id for match in engine.evaluate(_COMMAND, Shell(commands)).matches]
