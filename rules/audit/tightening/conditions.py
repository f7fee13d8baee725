"""Chooses the guards of a condition. The clause then fires only where one of them holds.

A guard is left out only if the false alarms keep tripping it, so that it tells little.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import get_args

from rules.audit.fixes.drafts import Example, quoted
from rules.audit.fixes.export import literal
from rules.audit.fixes.programs import runs_code
from rules.audit.tightening.guards import OR, Guard, Guards, Scope, scoped
from rules.audit.tightening.signs import Sign, signs_of, standing
from rules.audit.tightening.sites import Site

# These are costs: shares of the false alarms that a guard keeps.
_TELLING = 0.15
"""The most for a guard that the true alerts point to. Where there are none, twice this for each trait."""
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
    def __init__(
        self,
        site: Site,
        false: list[Example],
        logged: list[Example],
        tests: list[Example],
        others: list[Example],
        common: Mapping[Sign, float],
    ) -> None:
        """The `logged` true alerts and the `tests` show what the clause is for. The `others` only have to stay."""
        self._site, self._common, self._alarms = site, common, len(false)
        self._true = site.alerts(logged + tests + others)
        self._own = frozenset(range(len(logged + tests)))
        self._tests = self._own.difference(range(len(logged)))
        alarms = site.alerts(false)
        self._guards = Guards(site, alarms, self._true)
        self._traits = self._guards.traits(self._true[: len(self._own)])
        self._general = self._traits + self._guards.novelties()
        is_code = _mostly(any(runs_code(each.name) for each in alert.commands) for alert in alarms)
        self._standing = self._guards.signs(standing(is_code))
        is_any = _mostly(bool(each.commands) for each in site.alerts(false, name="unheard-of"))
        self._chosen = [program := self._guards.program(is_any)]
        self._explain(self._own - program.keeps)
        self._reasons = [each for each in self._chosen if each.keeps & self._own or (each is program and is_any)]
        if not self._own:
            self._chosen += [each for each in self._traits if self._cost(each) <= 2 * _TELLING]
        self._take_within(self._general + self._standing, _SPARE if self._own else 2 * _SPARE)
        self._keep_every_true_alert()

    @property
    def cel(self) -> str:
        groups = []
        for scope in get_args(Scope):
            tests = [
                cel.format(literal("|".join(each.pattern for each in signs))) if signs else cel
                for (cel, _), signs in _merged(self._chosen, scope).items()
            ]
            if tests:
                groups.append(scoped(OR.join(tests), scope, self._site.variable))
        return f"({OR.join(groups)})"

    @property
    def said(self) -> str:
        reasons = self._reasons or self._chosen[:1]
        precautions = _said([each for each in self._chosen if each not in reasons])
        return _said(reasons) + (f". To be safe, it also fires {precautions}" if precautions else "")

    def _explain(self, alerts: frozenset[int]) -> None:
        """Take the cheapest guards that tell these true alerts from the false alarms, and the other likely ones."""
        shown = self._guards.signs({sign for at in alerts for sign in signs_of(self._true[at].commands)})
        # A sign that one logged alert alone shows may be an accident of it, whereas a test was written on purpose.
        signs = [each for each in shown if len(each.keeps & alerts) > 1 or each.keeps & self._tests]
        signs += self._standing
        likely = [each for each in self._traits if each.keeps & alerts and self._cost(each) <= _TELLING]
        logged = alerts - self._tests
        if not any(each.keeps >= alerts for each in likely):
            likely += [each for each in self._general if 2 * len(each.keeps & logged) > len(logged)]
        self._cover(alerts, self._general + signs, _DOUBT)
        self._chosen += [each for each in likely if self._cost(each) <= _TELLING]
        rare = [each for each in signs if each.keeps & alerts and not each.noise and self._cost(each) < _RARE]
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


def _mostly(answers: Iterable[bool]) -> bool:
    return fmean(answers) > 0.5


def _merged(guards: Sequence[Guard], scope: Scope) -> dict[tuple[str, str], list[Sign]]:
    """A command is beside itself, so a trait of both scopes is tested once."""
    wider = {each.said for each in guards if each.scope == "beside"} if scope == "command" else ()
    merged: dict[tuple[str, str], list[Sign]] = defaultdict(list)
    for guard in dict.fromkeys(guards):
        if guard.scope == scope and guard.said not in wider:
            merged[guard.cel, guard.said] += [guard.sign] if guard.sign else []
    return merged


def _said(guards: Sequence[Guard]) -> str:
    groups = []
    for scope in get_args(Scope):
        parts = [
            said.format(quoted(list(dict.fromkeys(each.said for each in signs)))) if signs else said
            for (_, said), signs in _merged(guards, scope).items()
        ]
        if parts:
            groups.append(f"if {_SUBJECTS[scope]} {', or '.join(dict.fromkeys(parts))}")
    return "; or ".join(groups)
