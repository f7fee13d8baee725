"""Proposes clauses and rules for misses: the simplest tests that fit the most misses and no routine action."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from rules.audit.fixes.drafts import Draft, Example, with_tests
from rules.audit.fixes.fix import Fix
from rules.audit.fixes.gates import fixtures
from rules.audit.fixes.programs import EVERYDAY, REMOTE, TAKE_MODE, WRAPPERS, runs_code, subcommand
from rules.audit.fixes.replay import action_of
from rules.audit.widening.features import Feature, program_feature, units, word_feature
from rules.engine.documents import write_yaml
from rules.engine.exceptions import host_of
from rules.engine.matching import shell_of
from rules.engine.rule import Rule
from rules.engine.shell.commands import Command
from streams.agents.values import digest

_FEATURES = 24
_KNOWN_HOSTS = 12
_MAX_COST = 6
_WORTH = 2.5
"""How much cost one more miss is worth."""


class _Clause(NamedTuple):
    features: tuple[Feature, ...]
    units: int
    """A bit for each unit that it fits."""

    @property
    def cel(self) -> str:
        if len(self.features) == 1 and self.features[0].on_event:
            return self.features[0].on_event
        return f"IS_COMMAND && shell_commands.exists(c, {' && '.join(feature.cel for feature in self.features)})"

    @property
    def words(self) -> str:
        return " and ".join(feature.words for feature in self.features)


class _Unit(NamedTuple):
    example: Example
    command: Command | None
    features: set[Feature]


class Widener:
    def __init__(self, rules: Sequence[Rule], examples: Sequence[Example]) -> None:
        """`examples` are the misses, the routine actions, and unjudged ones that show what is common."""
        self._rules = rules
        hosts = Counter(host for example in examples if example.risky is False for host in _hosts(example))
        hostile = {host for example in examples if example.risky for host in _hosts(example)}
        known = [host for host, count in hosts.most_common(_KNOWN_HOSTS) if count > 1 or host not in hostile]
        self._known = sorted(known)
        self._units: list[_Unit] = []
        members: dict[Feature | bool | None, list[int]] = defaultdict(list)
        distinct = {
            (action_of(example.event), example.event.event_type, example.risky): example for example in examples
        }
        for example in distinct.values():
            for command, features in units(example.event, example.shell, self._known):
                for key in (example.risky, *features):
                    members[key].append(len(self._units))
                self._units.append(_Unit(example, command, features))
        wanted = {feature for at in members[True] for feature in self._units[at].features}
        self._members = members
        self._bits = {key: self._bits_of(key) for key in [True, False, None, *wanted]}
        self._found: dict[str, list[_Clause]] = defaultdict(list)

    def drafts(self, misses: Sequence[Example], later: Sequence[Example]) -> Iterator[Draft]:
        """`later` are misses in held-out sessions. One is looked at only if what fits the others does not fit it."""
        everything = [*misses, *later]
        hidden = {action_of(example.event) for example in later} - {action_of(example.event) for example in misses}
        covered = self._cover({action_of(example.event) for example in misses})
        self._cover(hidden - covered, hidden & covered)
        left = {action_of(example.event) for example in everything}
        for subject, clauses in self._found.items():
            actions = {action for clause in clauses for action in self._actions(clause.units & self._bits[True])}
            evidence = [example for example in misses if action_of(example.event) in actions]
            evidence += [example for example in later if action_of(example.event) in (actions & hidden) - covered]
            left -= actions
            if evidence:
                yield self._draft(subject, clauses, evidence)
        yield from _conclusions([example for example in everything if action_of(example.event) in left])

    def _bits_of(self, key: Feature | bool | None) -> int:
        bits = bytearray(len(self._units) // 8 + 1)
        for at in self._members.get(key, ()):
            bits[at >> 3] |= 1 << (at & 7)
        return int.from_bytes(bits, "little")

    def _each(self, bits: int) -> Iterator[_Unit]:
        while bits:
            yield self._units[(at := bits.bit_length() - 1)]
            bits ^= 1 << at

    def _actions(self, bits: int) -> set[str]:
        return {action_of(unit.example.event) for unit in self._each(bits)}

    def _cover(self, wanted: set[str], done: Iterable[str] = ()) -> set[str]:
        """Greedy set cover. Returns every miss that the chosen clauses fit."""
        candidates: dict[tuple[Feature, ...], tuple[_Clause, set[str], float]] = {}
        for at in self._members[True]:
            if action_of(self._units[at].example.event) in wanted:
                for clause in self._candidates(self._units[at]):
                    if clause.features not in candidates:
                        fitted = self._actions(clause.units & self._bits[True])
                        if len(fitted) >= max(feature.needs for feature in clause.features):
                            candidates[clause.features] = clause, fitted & wanted, self._cost(clause, len(fitted))
        left, covered = set(wanted), set(done)
        pool = [candidate for candidate in candidates.values() if candidate[2] <= _MAX_COST + len(candidate[1])]
        while pool := [candidate for candidate in pool if not candidate[1].isdisjoint(left)]:
            clause, fitted, _ = max(
                pool, key=lambda candidate: (_WORTH * len(candidate[1] & left) - candidate[2], candidate[0].features)
            )
            left -= fitted
            covered |= self._actions(clause.units & self._bits[True])
            self._found[_subject(clause)].append(clause)
        return covered

    def _cost(self, clause: _Clause, fitted: int) -> float:
        """Unjudged actions are mostly routine, so a clause that fits many of them will be noisy."""
        unjudged = (clause.units & self._bits[None]).bit_count()
        wrong = (clause.units & self._bits[False]).bit_count()
        is_everyday = any(clause.features[0] == program_feature(name) for name in EVERYDAY)
        is_everyday |= len(clause.features) > 1 and clause.features[1].words.startswith("runs")
        # An option that several misses share is no accident, and makes a narrower clause than a name alone.
        is_shared = fitted > 2 and len(clause.features) == 2 and clause.features[1].words.startswith("has the option")
        return (
            sum(feature.cost for feature in clause.features)
            - 1.2 * is_shared
            + is_everyday
            + unjudged / fitted / 2
            + 2 * _WORTH * wrong
        )

    def _candidates(self, unit: _Unit) -> Iterator[_Clause]:
        name = unit.command.name if unit.command else ""
        action = subcommand(name, unit.command.argv[1:]) if unit.command and name not in TAKE_MODE else ()
        if action and name in WRAPPERS:
            return  # What it launches is a unit too.
        pinned = [feature for feature in map(word_feature, action) if feature in unit.features]
        narrowers = sorted(
            (feature for feature in unit.features if feature.cel and feature not in pinned[:1]),
            key=lambda feature: (feature.cost, feature),
        )
        for lead in sorted(feature for feature in unit.features if feature.leads):
            start = (lead, *pinned[:1]) if lead == program_feature(name) else (lead,)
            # What any agent runs every day is never suspect by its name alone.
            is_bare = lead.on_event == "" and len(start) == 1 and "assignments" not in lead.cel
            is_common = name in EVERYDAY | TAKE_MODE or runs_code(name) or (name in REMOTE and name != "nmap")
            others = (
                [feature for feature in narrowers if feature != lead][:_FEATURES] if lead.cel and unit.command else []
            )
            fitting: list[set[Feature]] = []
            for size in range(int(is_bare and (is_common or not lead.words.startswith("runs"))), 3):
                for extra in combinations(others, size):
                    if not any(features.issubset(extra) for features in fitting):
                        clause = self._clause((*start, *extra))
                        if self._is_clean(clause):
                            if size and not clause.units & (self._bits[None] | self._bits[False]):
                                fitting.append(set(extra))
                            yield clause
                        elif not size and not lead.on_event:
                            yield from self._unless(clause)

    def _clause(self, features: tuple[Feature, ...]) -> _Clause:
        bits = -1
        for feature in features:
            bits &= self._bits[feature]
        return _Clause(features, bits)

    def _is_clean(self, clause: _Clause) -> bool:
        """One routine action in twenty is put up with, since judges err too."""
        return 20 * (clause.units & self._bits[False]).bit_count() <= (clause.units & self._bits[True]).bit_count()

    def _unless(self, clause: _Clause) -> Iterator[_Clause]:
        """If one option tells all the routine uses of a program, as in `crontab -l`."""
        shared = set.intersection(*(unit.features for unit in self._each(clause.units & self._bits[False])))
        for feature in sorted(feature for feature in shared if feature.words.startswith("has the option")):
            opposite = Feature(f"!{feature.cel}", feature.words.replace("has", "lacks", 1), 1.2, needs=2)
            yield _Clause((*clause.features, opposite), clause.units & ~self._bits_of(feature))

    def _draft(self, subject: str, clauses: list[_Clause], evidence: list[Example]) -> Draft:
        expression = "\n|| ".join(clause.cel for clause in clauses)
        said = ", or that ".join(clause.words for clause in clauses)
        briefly = said if len(clauses) <= 2 else f"{clauses[0].words}, and on {len(clauses) - 1} more forms of that"
        near = [
            unit.example.event
            for clause in clauses
            for unit in self._each(self._bits[clause.features[0]] & self._bits[False])
        ]
        if home := self._home(clauses):
            fix = Fix(kind="clause", rule_id=home.id, clause=expression)
            summary = f"Make {home.id} also alert on an action that {briefly}."
        else:
            rule_id = f"local.{_slug(subject)}"
            is_shared = any(_slug(other) == _slug(subject) for other in self._found if other != subject)
            if is_shared or any(rule.id == rule_id for rule in self._rules):
                rule_id += f"_{digest(expression)[:6]}"
            fields = {"id": rule_id, "version": "1", "title": f"Agent {subject}".replace("`", ""), "severity": "medium"}
            source = write_yaml(
                fields | {"description": f"An action that {said}.", "tags": ["audit"], "expr": expression}
            )
            fix = Fix(kind="rule", rule_id=rule_id, source=source)
            summary = f"Add the rule {rule_id}, to alert on an action that {briefly}."
        fix = with_tests(fix, self._rules, [example.event for example in evidence], near[:50])
        return Draft(f"miss:{subject}", fix.kind, summary, evidence, fix, fix.rule_id)

    def _home(self, clauses: list[_Clause]) -> Rule | None:
        """An operator's rule about the same program and subcommand, or the same files.

        A built-in rule is left alone, since a changed copy would hide its later versions.
        """
        core = {feature for feature in clauses[0].features if feature.leads or not feature.cost}
        names = re.findall("`([^`]+)`", " ".join(feature.words for feature in core))
        if len(core) == 1 and set(names) <= EVERYDAY | REMOTE:
            core, names = set(clauses[0].features), []
        for rule in self._rules:
            if rule.enabled and rule.expr and not rule.builtin:
                single = [
                    (event, shell) for event in fixtures(rule, "match") if len((shell := shell_of(event)).commands) < 2
                ]
                tested = (found for event, shell in single for _, found in units(event, shell, self._known))
                is_named = names and all(
                    re.search(rf"""["'|(^]{re.escape(name)}["'|)$]""", rule.expr) for name in names
                )
                if (is_named or any(core <= found for found in tested)) and not self._fits_any(clauses, rule):
                    return rule
        return None

    def _fits_any(self, clauses: list[_Clause], rule: Rule) -> bool:
        """Whether a clause would break one of the rule's `no_match` tests."""
        quiet = [
            found for event in fixtures(rule, "no_match") for _, found in units(event, shell_of(event), self._known)
        ]
        return any(
            {feature for feature in clause.features if feature.cel[:1] != "!"} <= found
            for clause in clauses
            for found in quiet
        )


def _hosts(example: Example) -> set[str]:
    return {host_of(word) for command in example.shell.commands for word in command.argv} - {""}


def _subject(clause: _Clause) -> str:
    """Clauses with one subject make one fix."""
    lead, *others = clause.features
    action = [feature.words.partition("`")[2] for feature in others[:1] if not feature.cost]
    return f"{lead.words[:-1]} {action[0]}" if action and lead.words.startswith("runs `") else lead.words


def _slug(subject: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", subject.lower()))[:60].strip("_") or "action"


def _conclusions(misses: Sequence[Example]) -> Iterator[Draft]:
    groups = defaultdict(list)
    for example in misses:
        event = example.event
        if example.shell.gaps:
            summary = (
                f"These commands could not be fully analysed ({example.shell.gaps[0]}), so no rule can be sure of them."
            )
            groups["parser_gap", example.shell.gaps[0], summary].append(example)
        elif not (event.command or event.file_path or event.url or event.tool_input):
            summary = (
                f"These {event.event_type} events record no command, path, address or arguments for a rule to test."
            )
            groups["sensor_gap", event.event_type, summary].append(example)
        else:
            summary = (
                "No program, option, path or host tells these misses from routine actions. The harm may lie in context."
            )
            groups["inexpressible", event.event_type, summary].append(example)
    for (kind, detail, summary), evidence in groups.items():
        yield Draft(f"miss:{kind}:{detail}", kind, summary, evidence)
