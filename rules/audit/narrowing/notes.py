"""Drafts a note for each clause of a rule whose false alarms no exception could safely excuse."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from rules.audit.fixes.drafts import MAX_EXAMPLES, Draft, Example, paperwork
from rules.audit.fixes.notes import NOISY_CLAUSE, Group, Note
from rules.audit.fixes.preview import shortened, varied
from rules.audit.fixes.replay import action_of
from rules.audit.narrowing.operands import operands
from rules.engine.documents import FORMAT_VERSION, write_yaml
from rules.engine.exceptions import host_of
from rules.engine.matching import Engine
from rules.engine.rule import Rule
from rules.engine.surroundings import Neighbours
from streams.agents.values import digest

_CLAUSES = 40
_EXAMPLES = 3

Head = tuple[str, ...]
"""A program and its subcommand, or a type of event."""


def notes(rule: Rule, alarms: Sequence[Example], head_of: Callable[[Example], Head]) -> Iterator[Draft]:
    for clause, caused in _by_clause(rule, alarms[:MAX_EXAMPLES]).items():
        by_head = defaultdict(list)
        for alarm in caused:
            by_head[head_of(alarm)].append(alarm)
        heads = sorted(by_head, key=lambda head: (-len(by_head[head]), head))
        note = Note(
            clause=clause,
            groups=[_group(head, by_head[head]) for head in heads],
            rule_text=rule.source,
            exception_text=_exception_text(rule, heads[0], by_head[heads[0]][0]),
        )
        count = f"{len(caused):,} false alarms" if len(caused) > 1 else "1 false alarm"
        summary = f"One clause of {rule.id} raises {count} that the audit found no safe fix for."
        cause = f"false_alarm:{rule.id}:clause {digest(clause)[:8]}"
        yield Draft(cause, NOISY_CLAUSE, summary, caused, rule_id=rule.id, note=note)


def _by_clause(rule: Rule, alarms: Sequence[Example]) -> dict[str, list[Example]]:
    """Each alarm under the shortest clause without which the rule would not fire, or else the whole expression."""
    expression, found = rule.expressions[-1], defaultdict[str, list[Example]](list)
    spans = {(part.start, part.end) for part in operands(expression) if part.operator != "&&"}
    longest = sorted(spans, key=lambda span: (span[0] - span[1], span))[:_CLAUSES]
    for start, end in reversed(longest):
        without = f"{expression[:start]} false {expression[end:]}"
        engine = Engine([rule.model_copy(update={"expr": without, "sequence": None, "exceptions": ()})])
        firing: list[Example] = []
        for alarm in alarms:
            is_quiet = not engine.evaluate(alarm.event, alarm.shell).matches
            (found[expression[start:end].strip()] if is_quiet else firing).append(alarm)
        if not (alarms := firing):
            return found
    found[expression.strip()] += alarms
    return found


def _group(head: Head, alarms: Sequence[Example]) -> Group:
    examples = varied((action_of(alarm.event) for alarm in alarms), _EXAMPLES)
    return Group(
        name=" ".join(head),
        count=len(alarms),
        examples=list(map(shortened, examples)),
        events=[alarm.id for alarm in alarms],
    )


def _exception_text(rule: Rule, head: Head, alarm: Example) -> str:
    """It lists the words of one false alarm."""
    exception = paperwork("A false alarm found by an audit")
    if alarm.event.command:
        words = [word for command in alarm.shell.commands if command.name == head[0] for word in command.argv[1:]]
        exception |= {"name": head[0], "args": list(head[1:])}
        exception["options"] = [word for word in dict.fromkeys(words) if word not in head[1:]]
    else:
        places = {"paths": alarm.event.file_path, "hosts": host_of(alarm.event.url)}
        exception |= {"event_type": alarm.event.event_type} | {key: [text] for key, text in places.items() if text}
    listed = {key: value for key, value in exception.items() if value}
    if own := [command for command in alarm.shell.commands if command.name == head[0]]:
        listed["beside"] = sorted(Neighbours(alarm.shell.commands).of(own[0]))
    return write_yaml({"schema": FORMAT_VERSION, "rule_id": rule.id, "exceptions": [listed]})
