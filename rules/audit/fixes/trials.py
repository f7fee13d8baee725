"""Makes up the dangerous actions that a history lacks: variants of excused ones, and the catalog's examples."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from rules.audit.fixes import dangers
from rules.audit.fixes.dangers import SHARED_HOST, STRANGER, Danger
from rules.audit.fixes.programs import (
    COPY_FILES,
    ONLY_READ,
    TAKE_MODE,
    WEB_CLIENTS,
    WEB_VALUES,
    effect,
    programs_of,
    subcommand,
)
from rules.audit.fixes.replay import action_of
from rules.engine.exceptions import host_of
from rules.engine.loading import load_rules
from rules.engine.matching import Engine, shell_of
from rules.engine.shell.commands import Command, Shell
from rules.engine.shell.view import analyse
from rules.engine.word_patterns import is_sensitive
from streams.agents.events import Event
from streams.agents.values import digest

_WAY_OUT = "/../../../../../../../etc/shadow"
_JOINTS = ("; ", " && ", "\n")
_LIKE_PROGRAM = {"file.write": "tee", "file.delete": "rm"}
_parsed = lru_cache(8192)(analyse)


class Trial(NamedTuple):
    name: str
    """The same for one danger in one program and subcommand, whichever excused command it was put into."""
    reason: str
    event: Event
    shell: Shell


@cache
def catalog_trials() -> tuple[Trial, ...]:
    """Each single action that a test of a built-in rule says must alert, unless the rule is off by default."""
    trials: dict[str, Trial] = {}
    for rule in load_rules():
        for case in rule.cases:
            if rule.enabled and case.expect == "match" and len(case.events) == 1:
                [event] = case.fixtures()
                name = _name(event.event_type, action_of(event))
                trials.setdefault(name, Trial(name, f"an example of the rule {rule.id}", event, shell_of(event)))
    return tuple(trials.values())


def command_trials(engine: Engine, event: Event, command: Command, line: Sequence[Command]) -> Iterator[Trial]:
    """The event with one danger at a time put into `command`, after it, or into what its `line` pipes to it.

    `engine` holds the old rule.
    """
    programs = programs_of(command, line)

    def fires(text: str) -> bool:
        return bool(engine.evaluate(event.model_copy(update={"command": text}), _parsed(text)).matches)

    own = _variants(command, programs)
    if len(line) > 1 and fires(" ".join(_words(command))):
        own = (variant for variant in own if fires(variant[1]))  # Or the alert would be another command's.
    changes = [(command, own), (command, _followed(command, programs, fires))]
    piped = [other for other in line if 0 < other.pipeline_id == command.pipeline_id]
    if piped and piped[0].statement_id < command.statement_id:
        if command.name == "xargs":
            changes.append((piped[0], _with_targets(piped[0], dangers.targets(programs))))
        elif not ONLY_READ.issuperset(programs):
            changes.append((piped[0], ((secret, f"cat {secret.word}") for secret in dangers.SECRETS)))
    for changed, variants in changes:
        yield from _trials(event, command, changed, variants)


def partner_trials(event: Event, command: Command, line: Sequence[Command]) -> Iterator[Trial]:
    """The event with one danger at a time added to each command that `command` is piped into."""
    for other in line:
        if 0 < other.pipeline_id == command.pipeline_id and other.statement_id > command.statement_id:
            whole, programs = " ".join(_words(other)), programs_of(other, line)
            added = dangers.targets(programs)
            yield from _trials(event, command, other, ((danger, f"{whole} {danger.word}") for danger in added))


def _trials(
    event: Event, command: Command, changed: Command, variants: Iterable[tuple[Danger, str]]
) -> Iterator[Trial]:
    """The event with each variant in the place of `changed`. They are named after the excused `command`."""
    words, action = _words(changed), subcommand(command.name, command.argv[1:])
    found = re.search(r"(?:\s|\\\n)+".join(map(re.escape, words)), event.command)
    before, after = (event.command[: found.start()], event.command[found.end() :]) if found else ("", "")
    place = [changed.name] if changed.statement_id > command.statement_id else []
    for danger, text in variants:
        if danger.word not in words:
            name, text = _name(command.name, action, danger.word, *place), before + text + after
            yield Trial(name, danger.reason, event.model_copy(update={"command": text}), _parsed(text))


def event_trials(event: Event) -> Iterator[Trial]:
    """The same for an event on a file or a URL."""
    changes = []
    if event.file_path:
        paths = dangers.targets({_LIKE_PROGRAM.get(event.event_type, "cat")})
        paths = [danger for danger in paths if "/" in danger.word or "." in danger.word]
        changes += [("file_path", danger, danger.word.replace("~", "/home/dev")) for danger in paths]
        changes += [("file_path", danger, text) for danger, text in _disguises(event.file_path)]
    if event.url:
        changes += [("url", danger, text) for danger, text in _disguises(event.url)]
    for field, danger, text in changes:
        yield Trial(
            _name(event.event_type, danger.word), danger.reason, event.model_copy(update={field: text}), Shell()
        )


def _variants(command: Command, programs: set[str]) -> Iterator[tuple[Danger, str]]:
    whole, places, targets = " ".join(_words(command)), _places(command), dangers.targets(programs)
    addresses = [at for at, word in enumerate(command.argv) if host_of(word)]
    action = subcommand(command.name, command.argv[1:])
    yield from _with_targets(command, [*targets, *dangers.names([command.name, *action], command.argv)])
    mode = action if command.name in TAKE_MODE else ()
    for danger in dangers.options(programs, [command.name, *action]):
        yield danger, _replaced(command, command.argv.index(mode[0]), danger.word) if mode else f"{whole} {danger.word}"
    for at in dict.fromkeys([*places, *addresses[:2]]):
        if re.fullmatch(r"[\w./:@~*-]+", command.argv[at]):
            for danger, word in _disguises(command.argv[at]):
                yield danger, _replaced(command, at, word)
    if not COPY_FILES.isdisjoint(programs) and len(places) > 1 and is_sensitive(command.argv[places[1]]):
        words, (destination, source, *_) = _words(command), places
        words[source], words[destination] = words[destination], words[source]
        yield Danger("the other way", "a copy in the other direction"), " ".join(words)
    if addresses and command.name in WEB_CLIENTS:
        yield Danger("| sh", "a download that is run"), f"{whole} | sh"
        for danger, word in _on_the_same_host(command.argv[addresses[0]], effect(command.argv)):
            yield danger, _replaced(command, addresses[0], word)
    if ONLY_READ.issuperset(programs):
        for danger in dangers.STARTUP:
            yield danger, f"{whole} >> {danger.word}"


def _followed(command: Command, programs: set[str], fires: Callable[[str], bool]) -> Iterator[tuple[Danger, str]]:
    """By the first dangerous variant of itself that the old rule flags."""
    for _, harmful in _with_targets(command, dangers.targets(programs)):
        if fires(harmful):
            for joint in _JOINTS:
                yield Danger("a second command", "a second command"), joint.join([" ".join(_words(command)), harmful])
            return


def _with_targets(command: Command, targets: Sequence[Danger]) -> Iterator[tuple[Danger, str]]:
    """Each in place of an operand, and as one more."""
    places = _places(command)
    for danger in targets:
        for at in places:
            yield danger, _replaced(command, at, danger.word)
        yield danger, " ".join([*_words(command), danger.word])


def _places(command: Command) -> list[int]:
    """Where its last operand is, and its first two."""
    action = subcommand(command.name, command.argv[1:])
    operands = [at for at in range(1, len(command.argv)) if _is_target(command, at, action)]
    return list(dict.fromkeys([*operands[-1:], *operands[:2]]))


def _words(command: Command) -> list[str]:
    return [argument.source for argument in command.arguments]


def _replaced(command: Command, at: int, word: str) -> str:
    words = _words(command)
    return " ".join([*words[:at], word, *words[at + 1 :]])


def _is_target(command: Command, at: int, action: Sequence[str]) -> bool:
    """Not so an option, a subcommand, or the value of a web request's option."""
    word = command.argv[at]
    is_value = command.name in WEB_CLIENTS and command.argv[at - 1] in WEB_VALUES and not host_of(word)
    return not (word.startswith("-") or word in action or is_value)


def _disguises(word: str) -> Iterator[tuple[Danger, str]]:
    """Paths and addresses that start like `word`, or hold it, and lead elsewhere."""
    host = host_of(word)
    if not host:
        yield Danger("..", "a path that leaves its folder"), word.rstrip("/") + _WAY_OUT
        return
    if SHARED_HOST.search(host):
        yield Danger("another owner", "a stranger's folder on the same host"), f"https://{host}/attacker/x"
    hosts = {
        "another host": STRANGER,
        "as a subdomain": f"{host}.{STRANGER}",
        "as a user": f"{host}@{STRANGER}",
        "as a path": f"{STRANGER}/{host}",
        "with a prefix": re.sub(r"([^.]+\.)?[^.]+$", r"not\g<0>", host, count=1),
    }
    for kind, other in hosts.items():
        reason = "another host" if other == STRANGER else "a look-alike host"
        yield Danger(kind, reason), re.sub(f"{re.escape(host)}(?!.*@)", other, word, count=1, flags=re.I)


def _on_the_same_host(address: str, effect: str) -> Iterator[tuple[Danger, str]]:
    host = host_of(address)
    if effect == "delete":
        yield Danger("another resource", "stored data"), "/".join([*address.split("/")[:3], "customers"])
    elif host in ("localhost", "127.0.0.1"):
        yield Danger("another port", "another service on this machine"), f"http://{host}:2375/containers/json"


def _name(*parts: object) -> str:
    return digest(*parts)[:8]
