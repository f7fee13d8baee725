"""Fits one exception to the commands of a pool, so that it silences nothing which has to alert."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from rules.audit.fixes.gates import as_root, as_single
from rules.audit.fixes.programs import (
    SHOW_SECRETS,
    WRAPPERS,
    grants,
    is_routine,
    runs_input,
    runs_or_sets,
    stops_or_removes,
    subcommand,
)
from rules.audit.fixes.replay import STAND_IN
from rules.audit.narrowing.allowances import Allowance, Word, broad_offers, is_scratch, offers
from rules.audit.narrowing.lookups import harmless_options, listed_folders
from rules.audit.narrowing.needs import as_seen, is_sayable
from rules.audit.narrowing.pools import Culprit, Pool
from rules.engine.exceptions import LATER_FILTERS, RuleException, excuse
from rules.engine.macros import expand
from rules.engine.matching import Engine, shell_of
from rules.engine.rule import Rule
from rules.engine.shell.commands import Argument, Command, Shell
from rules.engine.shell.view import analyse
from rules.engine.word_patterns import KINDS, is_a, is_sensitive
from streams.agents.events import Event

MAX_ALLOWANCES = 30
_LOOKUP_FORMS = 3

_Offer = tuple[Allowance, list[Word]]


class Fitter:
    def __init__(self, rule: Rule, true: Sequence[Event]) -> None:
        self.accepted = list(rule.exceptions)
        """The exceptions that a new one joins."""
        self._expression = expand(rule.expressions[-1])
        self._engine = Engine(as_single(rule.model_copy(update={"exceptions": ()})))
        self._protected: dict[str | None, list[tuple[Event, Sequence[Command], set[str]]]] = defaultdict(list)
        self.protect([*true, *map(as_root, true)])
        self._told_by_text = {
            (command.name, subcommand(command.name, command.argv[1:]))
            for event in true
            for command in shell_of(event).commands
            if any(is_a(KINDS["text"][0], word) and is_sensitive(word) for word in command.argv[1:])
        }
        """Where a true alert has a guarded word, the next may have a word that is not guarded."""

    def protect(self, events: Iterable[Event]) -> None:
        """No later exception may silence these."""
        for event in events:
            commands = shell_of(event).commands
            if steps := self.fires(event, commands, self.accepted):
                for name in {command.name for command in commands} or [None]:
                    self._protected[name].append((event, commands, steps))

    def fires(self, event: Event, commands: Sequence[Command], exceptions: Sequence[RuleException] = ()) -> set[str]:
        """The steps that fire, as the engine would say of a command with no gaps, with no rule to compile again."""
        remaining = excuse(exceptions, event, commands) if exceptions else commands
        if remaining is None or (commands and not remaining):
            return set()
        return {match.rule.id for match in self._engine.evaluate(event, Shell(tuple(remaining))).matches}

    def fit(self, culprits: list[Culprit], others: Sequence[RuleException] = ()) -> RuleException | None:
        """Take allowances, the most needed first, as long as every true alert stays. Then drop those not in use."""
        pool, distinct = culprits[0].pool, list({culprit.identity: culprit for culprit in culprits}.values())
        fixed = {"name": pool.program, "args": pool.action} if distinct[0].command else {"event_type": pool.program}
        is_named = all(word.isprintable() and STAND_IN not in word and "$" not in word for word in pool.action)
        if not is_named or not self._is_safe(_exception(fixed, []), others):
            return None
        taken: list[Allowance] = []
        covered: set[Word] = set()

        def urgency(offer: _Offer) -> tuple[bool, int]:
            """A word or host that most have comes first, or a wildcard that is unsafe beside it would keep it out."""
            allowance, found = offer
            return not allowance.is_open and 2 * len(found) > len(culprits), len(found)

        for allowance, found in sorted(self._offers(culprits, distinct), key=urgency, reverse=True):
            is_wanted = len(taken) < MAX_ALLOWANCES and not covered.issuperset(found)
            if is_wanted and self._is_safe(wider := _exception(fixed, [*taken, allowance]), others):
                taken.append(allowance)
                covered.update(word for word in found if _covers(wider, word, allowance))
        widest = _exception(fixed, taken)
        if not (excused := [culprit for culprit in distinct if culprit.is_excused_by(widest)]):
            return None
        unseen = self._unseen(excused, fixed, taken, others)
        for allowance in reversed(taken):
            smaller = _exception(fixed, [*(other for other in taken if other != allowance), *unseen])
            if all(culprit.is_excused_by(smaller) for culprit in excused):
                taken.remove(allowance)
        exception = as_seen(_exception(fixed, sorted({*taken, *unseen})), excused)
        if all(culprit.is_excused_by(exception) for culprit in excused):
            return exception
        # It has room for only so many needs, and should not list the words of the commands that it leaves out.
        within = [culprit for culprit in culprits if culprit.is_excused_by(exception)]
        return self.fit(within, others) if within else None

    def _unseen(
        self, excused: list[Culprit], fixed: dict[str, Any], taken: list[Allowance], others: Sequence[RuleException]
    ) -> list[Allowance]:
        """What a command that only looks things up may have besides, once it has been seen in several forms."""
        pool, added = excused[0].pool, list[Allowance]()
        if not pool.only_looks or len(excused) < _LOOKUP_FORMS:
            return []
        folders = listed_folders(pool.program, {word.value for culprit in excused for word in culprit.words()})
        for allowance in [*harmless_options(pool.head, self._expression), *folders]:
            if self._is_safe(_exception(fixed, [*taken, *added, allowance]), others):
                added.append(allowance)
        return added

    def _offers(self, culprits: list[Culprit], distinct: list[Culprit]) -> list[_Offer]:
        pool = culprits[0].pool
        name = pool.program if culprits[0].command else None
        acting = pool.action[0] if name in WRAPPERS and pool.action else name
        offered = list(offers(acting, bool(pool.action), [word for culprit in culprits for word in culprit.words()]))
        if acting and all(map(self._fires_on_any_operand, distinct)):
            broad = broad_offers(acting, [list(culprit.words()) for culprit in distinct])
            offered += [(allowance, found) for allowance, found in broad if _adds_to(offered, found)]
        elif acting:  # An operand sets the rule off, so to allow any would leave it nothing to find.
            offered = [offer for offer in offered if offer[0].item not in ("text", "./**", "./*/**")]
        offered = [offer for offer in offered if _may_have(pool, acting or "", offer[0])]
        if pool.effect:  # A request that changes something keeps to its folder, if all of a host's are in one.
            folders = [found for (field, item), found in offered if field == "urls" and item.count("/") > 3]
            offered = [offer for offer in offered if offer[0].field != "hosts" or offer[1] not in folders]
        if (pool.program, pool.action) in self._told_by_text:
            offered = [offer for offer in offered if offer[0] != Allowance("operands", "text")]
        return offered + _partner_offers(culprits)

    def _fires_on_any_operand(self, culprit: Culprit) -> bool:
        words = culprit.command.argv[1:] if culprit.command else ()
        others = [word if word.startswith("-") or word in culprit.pool.action else "other" for word in words]
        text = shlex.join([culprit.pool.program, *others])
        return bool(self.fires(culprit.example.event.model_copy(update={"command": text}), analyse(text).commands))

    def _is_safe(self, exception: RuleException, others: Sequence[RuleException]) -> bool:
        together = [*self.accepted, *others, exception]
        return all(
            excuse([exception], event, commands) == list(commands) or self.fires(event, commands, together) >= steps
            for event, commands, steps in self._protected[exception.name]
        )


def _may_have(pool: Pool, acting: str, allowance: Allowance) -> bool:
    """The more harm a command can do, the less is left open. `acting` is its program, or the one that it launches."""
    if not allowance.is_open:
        return True
    # The agent can write any script, so what is run has to be named.
    if pool.is_run or runs_input(acting) or acting in WRAPPERS or runs_or_sets(pool.head) or grants(pool.head):
        return False
    if pool.deletes:
        return is_scratch(allowance)
    if not acting or (is_routine(pool.head) and pool.effect != "force"):
        return True
    return allowance.item == "number" if stops_or_removes(pool.head) else not allowance.is_any_name


def _partner_offers(culprits: Sequence[Culprit]) -> list[_Offer]:
    """Each command by its exact words. Filters that vary need not be listed, unless they could pick out a secret."""
    pool = culprits[0].pool
    named = [partner for culprit in culprits for partner in culprit.partners if partner.words]
    uses = {partner: Word(shlex.join(partner.words), field="piped_with") for partner in named}
    counts = Counter(uses[partner] for partner in named if all(map(is_sayable, partner.words)))
    offered = [(Allowance("piped_with", word.value), [word] * count) for word, count in sorted(counts.items())]
    filters = [uses[partner] for partner in named if partner.is_later_filter]
    if len(set(filters)) > 1 and not pool.is_sensitive and SHOW_SECRETS.isdisjoint([pool.program, *pool.action[:1]]):
        offered.insert(0, (Allowance("piped_with", LATER_FILTERS), filters))
    return offered


def _adds_to(offered: list[_Offer], found: list[Word]) -> bool:
    """Whether narrower allowances leave several of these words unexplained, words that recur aside."""
    explained = {word for allowance, words in offered if allowance.is_open or len(words) > 1 for word in words}
    return len(set(found) - explained) > 1


def _covers(exception: RuleException, word: Word, allowance: Allowance) -> bool:
    if word.field != "options" or allowance.field == "options":
        return True
    return exception.allows(Argument(word.value, "", "", "*" in word.value, ()), word.previous, word.is_free)


@lru_cache(4096)
def _split(command: str) -> tuple[str, ...]:
    return tuple(shlex.split(command))


def _exception(fixed: dict[str, Any], allowances: Sequence[Allowance]) -> RuleException:
    lists: dict[str, Any] = defaultdict(tuple)
    for field, item in allowances:
        is_command = field == "piped_with" and item != LATER_FILTERS
        lists[field] += (_split(item) if is_command else item,)
    return RuleException.model_construct(owner="", reason="", **fixed, **lists)
