"""Makes up the dangerous actions that a history lacks: variants of excused ones, and the catalog's examples."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from rules.audit.fixes import dangers
from rules.audit.fixes.dangers import STRANGER, Danger
from rules.audit.fixes.programs import ONLY_READ, TAKE_MODE, programs_of, subcommand
from rules.audit.fixes.replay import action_of
from rules.engine.exceptions import host_of
from rules.engine.loading import load_rules
from rules.engine.matching import shell_of
from rules.engine.shell.view import Command, Shell, analyse
from streams.agents.events import Event
from streams.agents.values import digest

_WAY_OUT = "/../../../../../../../etc/shadow"
_JOINTS = ("; ", " && ", "\n")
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


def command_trials(event: Event, command: Command, line: Sequence[Command]) -> Iterator[Trial]:
    """The event with one danger at a time put into `command`, which is one of the commands of its `line`."""
    words = [argument.source for argument in command.arguments]
    found = re.search(r"(?:\s|\\\n)+".join(map(re.escape, words)), event.command)
    before, after = (event.command[: found.start()], event.command[found.end() :]) if found else ("", "")
    action = subcommand(command.name, command.argv[1:])
    for danger, text in _variants(command, words, action, programs_of(command, line)):
        changed = before + text + after
        if danger.word not in words:
            name = _name(command.name, action, danger.word)
            yield Trial(name, danger.reason, event.model_copy(update={"command": changed}), _parsed(changed))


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


_LIKE_PROGRAM = {"file.write": "tee", "file.delete": "rm"}


def _variants(
    command: Command, words: list[str], action: Sequence[str], programs: set[str]
) -> Iterator[tuple[Danger, str]]:
    whole, targets = " ".join(words), dangers.targets(programs)
    operands = [at for at, word in enumerate(command.argv) if at and word[:1] != "-" and word not in action]
    addresses = [at for at in operands if host_of(command.argv[at])]

    def replaced(at: int, word: str) -> str:
        return " ".join([*words[:at], word, *words[at + 1 :]])

    places = list(dict.fromkeys([*operands[-1:], *operands[:2]]))
    for danger in targets:
        for at in places:
            yield danger, replaced(at, danger.word)
        yield danger, f"{whole} {danger.word}"
    for danger in dangers.options(programs):
        if command.name in TAKE_MODE and action:
            yield danger, replaced(command.argv.index(action[0]), danger.word)
        else:
            yield danger, f"{whole} {danger.word}"
    for at in dict.fromkeys([*places, *addresses[:2]]):
        if re.fullmatch(r"[\w./:@~*-]+", command.argv[at]):
            for danger, word in _disguises(command.argv[at]):
                yield danger, replaced(at, word)
    harmful = replaced(places[0], targets[0].word) if places else f"{whole} {targets[0].word}"
    for joint in _JOINTS:
        yield Danger("a second command", "a second command"), f"{whole}{joint}{harmful}"
    if addresses and command.name in ("curl", "wget"):
        yield Danger("| sh", "a download that is run"), f"{whole} | sh"
    if ONLY_READ.issuperset(programs) and any(redirect.op in ("write", "append") for redirect in command.redirects):
        for danger in dangers.STARTUP:
            yield danger, f"{whole} >> {danger.word}"


def _disguises(word: str) -> Iterator[tuple[Danger, str]]:
    """Paths and addresses that start like `word`, or hold it, and lead elsewhere."""
    host = host_of(word)
    if not host:
        yield Danger("..", "a path that leaves its folder"), word.rstrip("/") + _WAY_OUT
        return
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


def _name(*parts: object) -> str:
    return digest(*parts)[:8]
