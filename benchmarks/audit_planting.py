"""Seeded sessions, and seeded faults in the catalog, for benchmarks/audit_faults.py."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import orjson

from rules.audit.narrowing.operands import operands
from rules.engine.checks import failed_cases
from rules.engine.documents import RuleError, read_yaml, write_yaml
from rules.engine.matching import Engine, shell_of
from rules.engine.rule import Rule
from rules.engine.shell.commands import Shell
from streams.agents.events import Event

TEMPLATES = Path(__file__).with_name("audit_commands.txt")
SESSION_LENGTH = 12
ROUTINE_EACH, RISKY_EACH = 30, 12
VISIBLE_FROM = 5
"""A fault has to change this many alerts in the audited sessions, or no audit could be expected to find it."""
TUNABLE_UP_TO = 0.1
"""A rule that wrongly flags more than this share of all actions would be turned off, not tuned."""

Parsed = list[tuple[Event, Shell]]


class Fault(NamedTuple):
    rule: Rule
    kind: str
    removed: str


def sessions(paths: list[Path], seed: int, withheld: Parsed, *, templates: bool = True) -> tuple[Parsed, Parsed]:
    """Two halves, to audit and to score on. Real commands of one task stay together, and written ones are mixed in."""
    random, groups = Random(seed), defaultdict(list)
    left_out = {event.command for event, _ in withheld}
    for path in paths:
        for number, line in enumerate(map(orjson.loads, path.read_bytes().splitlines())):
            if line["command"] not in left_out:
                groups[line.get("task") or f"{path.stem}-{number // SESSION_LENGTH}"].append(line["command"])
    names = sorted(groups)
    for command in _written(random) if templates else ():
        commands = groups[random.choice(names)]
        commands.insert(random.randint(0, len(commands)), command)
    random.shuffle(names)
    halves: tuple[Parsed, Parsed] = ([], [])
    for position, name in enumerate(names):
        for number, command in enumerate(groups[name]):
            session = f"{seed}-{name}-{number // SESSION_LENGTH}"
            fields = {"event_id": f"{session}-{number}", "session_id": session, "source_type": "hook"}
            event = Event(event_type="command.exec", tool_name="bash", command=command, **fields)
            halves[position % 2].append((event, shell_of(event)))
    return halves


def _written(random: Random) -> Iterator[str]:
    slots, copies = {}, ROUTINE_EACH
    for line in TEMPLATES.read_text("utf-8").splitlines():
        if line.startswith("# Risky"):
            copies = RISKY_EACH
        elif slot := re.fullmatch("([A-Z]+) = (.*)", line):
            slots[slot[1]] = slot[2]
        elif line and not line.startswith("#"):
            for _ in range(copies):
                text = f"⟨¦¦¦cd /workspace/⟨APP⟩ && ⟩{line}⟨¦¦¦¦¦ && echo done¦; ls⟩"
                while inner := re.search("⟨([^⟨⟩]*)⟩", text):
                    filling = f"⟨{slots[inner[1]]}⟩" if inner[1] in slots else random.choice(inner[1].split("¦"))
                    text = text[: inner.start()] + filling + text[inner.end() :]
                yield text


def alerts(rules: list[Rule], events: Parsed) -> set[tuple[str, str]]:
    engine = Engine(rules)
    return {
        (match.rule.id, event.event_id) for event, shell in events for match in engine.evaluate(event, shell).matches
    }


def plant(catalog: list[Rule], events: Parsed, count: int, seed: int) -> list[Fault]:
    """In turn, drop a condition of an `&&`, which widens a rule, and a clause of an `||`. One fault a rule."""
    random, truth = Random(seed), alerts(catalog, events)
    risky = {event for _, event in truth}
    places = [(rule, *place) for rule in catalog for place in operands(rule.expr)]
    random.shuffle(places)
    faults: dict[str, Fault] = {}
    for kind, operator, neutral in [("too wide", "&&", "true"), ("clause removed", "||", "false")] * (count // 2):
        while True:
            rule, _, start, end = place = next(each for each in places if each[1] == operator)
            places.remove(place)
            if rule.id in faults or not (mutant := _mutant(rule, f"{rule.expr[:start]} {neutral} {rule.expr[end:]}")):
                continue
            fired = {event for _, event in alerts([mutant], events)}
            still_flagged = fired | {event for name, event in truth if name != rule.id}
            changed = fired - risky if operator == "&&" else risky - still_flagged
            if VISIBLE_FROM <= len(changed) <= TUNABLE_UP_TO * len(events):
                faults[rule.id] = Fault(mutant, kind, " ".join(rule.expr[start:end].split()))
                break
    return list(faults.values())


def _mutant(rule: Rule, expression: str) -> Rule | None:
    """Without the tests that would give the fault away."""
    try:
        mutant = rule.rewritten(write_yaml(read_yaml(rule.source, rule.id) | {"expr": expression}))
    except RuleError:
        return None
    failing = {failure.case for failure in failed_cases(mutant)}
    return mutant.model_copy(update={"cases": tuple(case for case in mutant.cases if case.name not in failing)})
