"""Chooses the guards of a condition. The clause then fires only where one of them holds.

A guard is left out only if the false alarms keep tripping it, so that it tells little.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from rules.audit.drafts import Example, quoted
from rules.audit.export import literal
from rules.audit.guards import OR, Guard, Guards, Scope, scoped
from rules.audit.programs import runs_code
from rules.audit.signs import SECRET, Sign, signs_of, standing
from rules.audit.sites import Site

# These are costs: shares of the false alarms that a guard keeps.
_TELLING = 0.15
"""The most for a guard that the true alerts point to."""
_SPARE = 0.03
"""The most for all the guards that they do not point to. It is doubled where there are no true alerts."""
_USELESS = 0.6
_RARE = 0.003
_COMMON = 0.015
"""The most that is added for a sign which routine commands show, and which these false alarms lack by chance."""
_DOUBT = 0.1
"""Added for a sign that is to explain true alerts, since it holds only for a word that was seen."""

_SPARE_SIGNS = 6
_SUBJECTS = {"command": "it", "beside": "it or a command joined to it", "line": "any command on its line"}


class Condition:
    def __init__(self, site: Site, false: list[Example], true: list[Example], common: Mapping[Sign, float]) -> None:
        self._site, self._common, self._alarms, self._true = site, common, len(false), site.alerts(true)
        self._guards = Guards(site, site.alerts(false), self._true)
        # An action that another rule flags too may be true for that rule's reason, and shows little of this clause's.
        self.own = frozenset(at for at, each in enumerate(true) if len(each.rules) <= 1)
        self._tests = frozenset(at for at, each in enumerate(true) if not each.rules)
        self._traits = self._guards.traits([self._true[at] for at in self.own])
        self._general = self._traits + self._guards.novelties()
        is_any = 2 * sum(bool(each.commands) for each in site.alerts(false, name="unheard-of")) > len(false)
        self._chosen = [program := self._guards.program(is_any)]
        self._explain(self.own - program.keeps)
        self._take_within(self._general + self._guards.signs([SECRET]), _SPARE if self.own else 2 * _SPARE)
        self._keep_every_true_alert()

    @property
    def cel(self) -> str:
        groups = []
        for scope in get_args(Scope):
            tests = [
                cel.format(literal("|".join(each.pattern for each in signs))) if signs else cel
                for (cel, _), signs in self._merged(scope).items()
            ]
            groups += [scoped(OR.join(tests), scope, self._site.variable)] * bool(tests)
        return f"({OR.join(groups)})"

    @property
    def said(self) -> str:
        groups = []
        for scope in get_args(Scope):
            parts = [
                said.format(quoted(list(dict.fromkeys(each.said for each in signs)), 80)) if signs else said
                for (_, said), signs in self._merged(scope).items()
            ]
            groups += [f"if {_SUBJECTS[scope]} {', or '.join(dict.fromkeys(parts))}"] * bool(parts)
        return "; or ".join(groups)

    def _merged(self, scope: Scope) -> dict[tuple[str, str], list[Sign]]:
        merged: dict[tuple[str, str], list[Sign]] = defaultdict(list)
        for guard in dict.fromkeys(self._chosen):
            if guard.scope == scope:
                merged[guard.cel, guard.said] += [guard.sign] if guard.sign else []
        return merged

    def _explain(self, alerts: frozenset[int]) -> None:
        """Take the cheapest guards that tell these true alerts from the false alarms, and the other likely ones."""
        commands = [self._true[at].commands for at in alerts]
        shown = self._guards.signs({sign for some in commands for sign in signs_of(some)})
        # A sign that one logged alert alone shows may be an accident of it, whereas a test was written on purpose.
        signs = [each for each in shown if len(each.keeps & alerts) > 1 or each.keeps & self._tests]
        signs += self._guards.signs(standing(any(runs_code(each.name) for some in commands for each in some)))
        likely = [each for each in self._traits if each.keeps & alerts or not self.own]
        likely = [each for each in likely if self._cost(each) <= _TELLING]
        logged = alerts - self._tests
        if not any(each.keeps >= alerts for each in likely):
            likely += [each for each in self._general if 2 * len(each.keeps & logged) > len(logged)]
        self._cover(alerts, self._general + signs, _DOUBT)
        self._chosen += [each for each in likely if self._cost(each) <= _TELLING]
        rare = [each for each in signs if each.keeps & alerts and self._cost(each) < _RARE]
        self._chosen += sorted(rare, key=lambda each: -len(each.keeps & alerts))[:_SPARE_SIGNS]

    def _keep_every_true_alert(self) -> None:
        """By something that added words cannot take away."""
        loose = frozenset(range(len(self._true))).difference(*(each.keeps for each in self._chosen if each.is_steady))
        signs = {sign for at in loose for sign in signs_of(self._true[at].example.shell.commands)}
        steady = [each for each in self._general if each.is_steady]
        self._cover(loose, steady + self._guards.signs(signs) + self._guards.signs(signs, "line"), _RARE)

    def _take_within(self, guards: Iterable[Guard], budget: float) -> None:
        for guard in sorted(guards, key=self._cost):
            if (cost := self._cost(guard)) <= budget:
                self._chosen.append(guard)
                budget -= cost

    def _cover(self, alerts: frozenset[int], guards: Sequence[Guard], doubt: float) -> None:
        def worth(guard: Guard) -> float:
            return len(guard.keeps & alerts) / (self._cost(guard) + (doubt if guard.sign else doubt / 10))

        while guards := [each for each in guards if each.keeps & alerts and self._cost(each) < _USELESS]:
            self._chosen.append(best := max(guards, key=worth))
            alerts -= best.keeps

    def _cost(self, guard: Guard) -> float:
        """About the share of new false alarms that it would keep, beyond those that the chosen guards do."""
        added = guard.noise.difference(*(each.noise for each in self._chosen))
        return len(added) / self._alarms + (min(self._common.get(guard.sign, 0), _COMMON) if guard.sign else 0)
