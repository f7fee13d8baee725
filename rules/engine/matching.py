"""Applies rules to events."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rules.engine.cel.compiler import STEPS, Closure, Compiler, Frame, OutOfSteps, new_frame
from rules.engine.cel.facts import ALWAYS, Facts
from rules.engine.cel.functions import EvaluationError
from rules.engine.cel.gates import Gates
from rules.engine.cel.syntax import Node
from rules.engine.exceptions import excuse
from rules.engine.findings import Match, Record, not_analysed, seconds_of
from rules.engine.rule import Rule, condition
from rules.engine.sequences import State, advance, chain_key, counts, new_state, note_in_order, session_key
from rules.engine.shell.view import Command, Shell, analyse
from rules.engine.shell.words import SYNTAX
from streams.agents.events import Event
from streams.agents.tools import ARGUMENTS_UNREAD, COMMAND_UNMAPPED

STEP_BUDGET = 100_000
"""The steps that one expression may take on one event. A step is about one turn of a loop."""
RULE_GAP = "rule "
"""Starts the gaps that are a rule's fault, and not the command's."""
TIMELESS = "step of a timed sequence with no timestamp"
_UNREAD = {
    ARGUMENTS_UNREAD: "arguments missing or broken in the log",
    COMMAND_UNMAPPED: "command or code of an unmapped tool",
}
_NO_SHELL = Shell()


class Outcome(NamedTuple):
    """An event is clean only if it has neither matches nor gaps."""

    event: Event
    matches: list[Match]
    gaps: list[str]
    """Why a rule may have missed something. They quote nothing from the event."""
    excused: list[Rule]
    """The rules that an exception kept from firing."""

    def records(self) -> list[Record]:
        """The findings, then a `not_analysed` record if there are gaps, all with secrets masked."""
        records = [match.finding() for match in self.matches]
        return [*records, not_analysed(self.event, self.gaps)] if self.gaps else records


class _Test(NamedTuple):
    """A rule's expression, or a step of its sequence, which `key` and `bit` then name."""

    rule: Rule
    node: Node
    run: Closure
    key: str
    bit: int


class _Plan(NamedTuple):
    """The tests that can be true for one type of event, each after its two gates."""

    tests: list[tuple[int, int, _Test]]
    needs_shell: bool


def shell_of(event: Event) -> Shell:
    """An event's parsed commands. Keep them to apply several engines to the event with one parse."""
    return analyse(event.command, event.tool_name) if event.command else _NO_SHELL


class Engine:
    """The enabled rules, compiled. It holds no session's state. `skip=False` runs every test, to check the gates."""

    def __init__(self, rules: Iterable[Rule], *, skip: bool = True) -> None:
        enabled = [rule for rule in rules if rule.enabled]
        self.rules = [rule for rule in enabled if rule.expressions]
        self.not_evaluated = [rule for rule in enabled if not rule.expressions]
        self.sequences = {chain_key(rule): rule for rule in self.rules if rule.sequence}
        self.chains = {key: rule.sequence for key, rule in self.sequences.items() if rule.sequence}
        self._skip = skip
        self._facts = Facts()
        self._gates = Gates(self._facts)
        compiler = Compiler(self._gates if skip else None)
        self._tests = [
            _Test(rule, node, compiler.compile(node), chain_key(rule) if rule.sequence else "", 1 << position)
            for rule in self.rules
            for position, node in enumerate(map(condition, rule.expressions))
        ]
        self._facts.close()
        self._plans: dict[tuple[str, str], _Plan] = {}

    def evaluate(self, event: Event, shell: Shell | None = None) -> Outcome:
        """Apply the rules that look at one event."""
        return self.apply(event, shell)[0]

    def step(self, state: State, event: Event, shell: Shell | None = None) -> Outcome:
        """Apply all the rules, and add the event to `state`, which is that of its `session_key`."""
        outcome, steps = self.apply(event, shell)
        if self.sequences and (steps or counts(event)) and session_key(event):
            for completed in advance(self.chains, state, note_in_order(state, event, steps)):
                outcome.matches.append(Match(self.sequences[completed.key], event, completed.earlier))
        return outcome

    def apply(self, event: Event, shell: Shell | None = None) -> tuple[Outcome, dict[str, int]]:
        """What `evaluate` gives, and the steps of sequences that the event matches: by `chain_key`, a bit for each."""
        plan = self._plans.get((event.event_type, event.source_type)) or self._plan(event)
        shell = (shell or shell_of(event)) if plan.needs_shell else _NO_SHELL
        outcome = Outcome(event, [], list(shell.gaps), [])
        if event.tags:
            outcome.gaps.extend(gap for tag, gap in _UNREAD.items() if tag in event.tags)
        if event.event_type == "command.exec" and not event.command and not outcome.gaps:
            outcome.gaps.append(_UNREAD[ARGUMENTS_UNREAD])
        steps: dict[str, int] = {}
        frame, facts = self._frame(event, shell.commands, shell)
        for by_name, by_word, test in plan.tests:
            if by_word & facts and by_name & facts and _holds(test, frame, outcome):
                if test.rule.exceptions and self._excused(test, shell, outcome):
                    outcome.excused.append(test.rule)
                elif test.key:
                    steps[test.key] = steps.get(test.key, 0) | test.bit
                else:
                    outcome.matches.append(Match(test.rule, event))
        if steps and any(self.chains[key].within for key in steps) and seconds_of(event) is None:
            outcome.gaps.append(TIMELESS)
        return outcome, steps

    def _frame(self, event: Event, commands: Sequence[Command], shell: Shell) -> tuple[Frame, int]:
        each = list(map(self._facts.of, commands))
        facts = ALWAYS
        for one in each:
            facts |= one
        return new_frame(event, commands, each, SYNTAX in shell.gaps), facts

    def _excused(self, test: _Test, shell: Shell, outcome: Outcome) -> bool:
        """Whether the test is plainly false once the excused commands are taken away. Doubt excuses nothing."""
        remaining = excuse(test.rule.exceptions, outcome.event, shell.commands)
        if remaining is None:
            return True
        if shell.gaps or len(remaining) == len(shell.commands):
            return False
        # With no command left, a rule on the command line's raw text can only have matched what was excused.
        return not remaining or _holds(test, self._frame(outcome.event, remaining, shell)[0], outcome) is False

    def _plan(self, event: Event) -> _Plan:
        known: dict[str, str] = {"event_type": event.event_type, "source_type": event.source_type}
        gates = [(self._gates.for_event(test.node, known), test) for test in self._tests]
        gated = [(gate.by_name, gate.by_word, test) for gate, test in gates if gate.by_name]
        needs_shell = any(_reads_shell(test.node) or test.rule.exceptions for _, _, test in gated)
        plan = _Plan(gated if self._skip else [(ALWAYS, ALWAYS, test) for test in self._tests], needs_shell)
        self._plans[event.event_type, event.source_type] = plan
        return plan


class Scanner:
    """An engine with each session's state in memory, for events that come in order."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._states: defaultdict[str | None, State] = defaultdict(new_state)

    def feed(self, event: Event, shell: Shell | None = None) -> Outcome:
        return self.engine.step(self._states[session_key(event)], event, shell)


def _holds(test: _Test, frame: Frame, outcome: Outcome) -> bool | None:
    """None, with a gap, where the test could not be decided."""
    frame[STEPS] = STEP_BUDGET
    try:
        return test.run(frame)
    except EvaluationError as error:
        outcome.gaps.append(f"{RULE_GAP}{test.rule.id}: {error}")
    except OutOfSteps:
        outcome.gaps.append(f"{RULE_GAP}{test.rule.id}: step budget spent")
    return None


def _reads_shell(node: Node) -> bool:
    return node.op.startswith("shell_") or any(map(_reads_shell, node.args))
