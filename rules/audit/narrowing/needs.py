"""What a command must have to be let through. The word that it lacks could be the one that made the examples safe."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from rules.audit.fixes.programs import WEB_CLIENTS
from rules.audit.fixes.replay import STAND_IN
from rules.audit.narrowing.pools import Culprit
from rules.engine.exceptions import RuleException
from rules.engine.shell.commands import Command
from rules.engine.surroundings import Partner, redirects_a_file

_ALTERNATIVES = 8


def as_seen(entry: RuleException, excused: Sequence[Culprit]) -> RuleException:
    """Limit the exception to the neighbours, redirects and parts of the commands that it was made for."""
    commands = [(culprit.command, culprit.partners) for culprit in excused if culprit.command]
    if not commands:
        return entry
    neighbours = {program for culprit in excused for program in culprit.neighbours if is_sayable(program)}
    has_redirect = any(redirects_a_file(command) for command, _ in commands)
    names_files = bool(entry.paths or entry.files) or "path" in entry.operands
    entry = entry.model_copy(update={"beside": tuple(sorted(neighbours)), "redirects": has_redirect or not names_files})
    return entry if all(culprit.pool.only_looks for culprit in excused) else _with_needs(entry, commands)


def _with_needs(entry: RuleException, excused: Sequence[tuple[Command, Collection[Partner]]]) -> RuleException:
    """Limit the exception to commands that have all the parts of one that it was made for, given with its partners."""
    named = entry.model_copy(update={"needs": (tuple(usual_words(command for command, _ in excused)),)})
    examples = [named.parts(command, partners) for command, partners in excused]
    if entry.name in WEB_CLIENTS:  # A request is no more harmful without one of its options.
        examples = [Counter(part for part in parts.elements() if not part.startswith("-")) for parts in examples]
    needs = least(examples)
    return entry.model_copy(update={"needs": tuple(needs) if all(needs) else ()})


def usual_words(commands: Iterable[Command]) -> set[str]:
    """Those in most of the commands, as the namespace is in `kubectl delete pod NAME -n staging`."""
    distinct = {command.argv[1:] for command in commands}
    uses = Counter(word for words in distinct for word in set(words))
    return {word for word, count in uses.items() if 2 * count > len(distinct) and is_sayable(word)}


def is_sayable(word: str) -> bool:
    return word.isprintable() and STAND_IN not in word and len(word) <= 120


def least(examples: Iterable[Counter[str]], limit: int = _ALTERNATIVES) -> list[tuple[str, ...]]:
    """Minimal word sets, by descending support."""
    counts = Counter(
        tuple(sorted(counted.elements(), key=lambda part: (part[:1] == "(", part))) for counted in examples
    )
    support: dict[tuple[str, ...], int] = {}
    for parts in sorted(counts, key=lambda need: (len(need), need)):
        held = next((other for other in support if Counter(other) <= Counter(parts)), parts)
        support[held] = support.get(held, 0) + counts[parts]
    return sorted(support, key=lambda need: -support[need])[:limit]
