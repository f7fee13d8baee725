"""Applies rules to events."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from rules.engine.cel.compiler import EVENT, STEPS, Closure, Compiler, Frame, OutOfSteps, new_frame
from rules.engine.cel.facts import ALWAYS, Facts
from rules.engine.cel.functions import EvaluationError
from rules.engine.cel.gates import Gates
from rules.engine.cel.syntax import Node
from rules.engine.exceptions import excuse
from rules.engine.findings import Match, Record, not_analysed, seconds_of
from rules.engine.placing import PathFacts, gained_facts, placed
from rules.engine.rule import Rule, condition
from rules.engine.sequences import State, advance, chain_key, counts, new_state, note_in_order, session_key
from rules.engine.session_scripts import Files, characters, forget, recall, remember
from rules.engine.shell.commands import Command, Shell
from rules.engine.shell.folders import absolute
from rules.engine.shell.view import analyse, analyse_cell
from rules.engine.shell.words import SYNTAX, TOO_DEEP
from streams.agents.events import Event
from streams.agents.tags import ARGUMENTS_UNREAD, PYTHON, UNREAD_REASONS

STEP_BUDGET = 100_000
"""The steps that one expression may take on one event. A step is about one turn of a loop."""
RULE_GAP = "rule "
"""Starts the gaps that are a rule's fault, and not the command's."""
TIMELESS = "step of a timed sequence with no timestamp"
SCANNER_CHARACTERS = 32 << 20
"""The most text of written files that a Scanner keeps, for all its sessions."""
_SCRIPT_DEPTH = 6
_CACHED_FACTS = 4096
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


@dataclass(slots=True, eq=False)
class _Test:
    """A rule's expression, or a step of its sequence, which `key` and `bit` then name."""

    rule: Rule
    node: Node
    key: str
    bit: int
    paths: int
    """The facts of its patterns for paths."""
    run: Closure | None = None
    """Compiled when its gates first open."""


class _Plan:
    """The tests that can be true for one type of event, each after its two gates."""

    def __init__(self, tests: list[tuple[int, int, _Test]], needs_shell: bool) -> None:
        self.tests, self.needs_shell = tests, needs_shell
        self._name_facts = reduce(or_, (by_name for by_name, _, _ in tests), 0)
        self._past_name_gate: dict[int, list[tuple[int, _Test]]] = {}

    def opened_by(self, facts: int) -> list[_Test]:
        """The facts of names recur from event to event, so what they open is kept. Those of words seldom do."""
        name_facts = facts & self._name_facts
        if (candidates := self._past_name_gate.get(name_facts)) is None:
            if len(self._past_name_gate) >= _CACHED_FACTS:
                self._past_name_gate.clear()
            candidates = [(by_word, test) for by_name, by_word, test in self.tests if by_name & name_facts]
            self._past_name_gate[name_facts] = candidates
        return [test for by_word, test in candidates if by_word & facts]


def shell_of(event: Event, earlier: Mapping[str, str | None] = {}) -> Shell:
    """An event's parsed commands. Keep them to apply several engines to the event with one parse."""
    if is_cell(event):
        return analyse_cell(event.content, event.project_path, earlier)
    return analyse(event.command, event.tool_name, event.project_path, earlier) if event.command else _NO_SHELL


def is_cell(event: Event) -> bool:
    return event.event_type == "tool.call" and PYTHON in event.tags


def runs_commands(event: Event) -> bool:
    return event.event_type == "command.exec" or is_cell(event)


def _shell_in_session(files: Files, event: Event, shell: Shell | None) -> Shell | None:
    """The event's commands with those of the session's scripts that it runs. A script may run more, so this repeats."""
    if not runs_commands(event):
        return shell
    shell = shell or shell_of(event)
    for _ in range(_SCRIPT_DEPTH):
        found = recall(files, tuple(shell.needed)) if files and shell.needed else {}
        if found.keys() <= set(shell.recalled):
            return shell
        shell = shell_of(event, {path: written["text"] for path, written in found.items()})
    return shell._replace(gaps=(*shell.gaps, TOO_DEEP))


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
        self._compiler = Compiler(self._gates if skip else None)
        paths = PathFacts(self._facts)
        self._tests = [
            _Test(rule, node, chain_key(rule) if rule.sequence else "", 1 << position, paths.of(node))
            for rule in self.rules
            for position, node in enumerate(map(condition, rule.expressions))
        ]
        for test in self._tests:
            self._gates.prepare(test.node)
        self._paths = reduce(or_, (test.paths for test in self._tests), 0)
        self._facts.close()
        self._plans: dict[tuple[str, str, bool], _Plan] = {}

    def evaluate(self, event: Event, shell: Shell | None = None) -> Outcome:
        """Apply the rules that look at one event."""
        return self.apply(event, shell)[0]

    def step(self, state: State, event: Event, shell: Shell | None = None) -> Outcome:
        """Apply all the rules, and add the event to `state`, which is that of its `session_key`."""
        files = state.get("files", {})
        shell = _shell_in_session(files, event, shell)
        outcome, steps = self.apply(event, shell)
        if outcome.matches and shell and shell.recalled:
            self._cite_writes(outcome, recall(files, shell.recalled))
        if (event.event_type == "file.write" or (shell and shell.written)) and session_key(event):
            remember(state.setdefault("files", files), event, shell)
        if self.sequences and (steps or counts(event)) and session_key(event):
            for completed in advance(self.chains, state, note_in_order(state, event, steps)):
                outcome.matches.append(Match(self.sequences[completed.key], event, completed.earlier))
        return outcome

    def apply(self, event: Event, shell: Shell | None = None) -> tuple[Outcome, dict[str, int]]:
        """What `evaluate` gives, and the steps of sequences that the event matches: by `chain_key`, a bit for each."""
        outcome = Outcome(event, [], [], [])
        if event.tags:
            outcome.gaps.extend(gap for tag, gap in UNREAD_REASONS.items() if tag in event.tags)
        if event.event_type == "command.exec" and not event.command and not outcome.gaps:
            outcome.gaps.append(UNREAD_REASONS[ARGUMENTS_UNREAD])
        held: list[_Test] = []
        if is_cell(event):
            if not event.content or event.content_truncated:
                outcome.gaps.append(UNREAD_REASONS[ARGUMENTS_UNREAD])
            self._look(event, _NO_SHELL, outcome, held)
            as_command = event.model_copy(update={"event_type": "command.exec", "command": event.content})
            self._look(as_command, shell or shell_of(event), outcome, held)
        else:
            self._look(event, shell, outcome, held)
        if event.file_path and (path := absolute(event.project_path, event.file_path)) != event.file_path:
            settled = len(held)
            self._look(event.model_copy(update={"file_path": path}), _NO_SHELL, outcome._replace(excused=[]), held)
            held[settled:] = [test for test in held[settled:] if test.rule not in outcome.excused]
        steps: dict[str, int] = {}
        for test in held:
            if test.key:
                steps[test.key] = steps.get(test.key, 0) | test.bit
            else:
                outcome.matches.append(Match(test.rule, event))
        if steps and any(self.chains[key].within for key in steps) and seconds_of(event) is None:
            outcome.gaps.append(TIMELESS)
        return outcome, steps

    def _look(self, event: Event, shell: Shell | None, outcome: Outcome, held: list[_Test]) -> None:
        """Add to `held` the tests that are true of an event, as it is written or with its paths made absolute."""
        kind = (event.event_type, event.source_type, not (event.tags or event.decision))
        plan = self._plans[kind] if kind in self._plans else self._plan(*kind)
        if not plan.tests:
            return
        shell = (shell or shell_of(event)) if plan.needs_shell else _NO_SHELL
        outcome.gaps.extend(shell.gaps)
        frame, facts = self._frame(event, shell.commands, shell)
        for test in plan.opened_by(facts):
            self._try(test, frame, shell, outcome, held)
        cwd = event.project_path
        if not (gained := gained_facts(shell, cwd, self._facts)) & self._paths:
            return
        for test in plan.opened_by(facts | gained):
            if test.paths & gained:
                # What was excused as it is written stays so, but hides no other command on its line.
                was_excused = any(test.rule is rule for rule in outcome.excused)
                if commands := excuse(test.rule.exceptions, event, shell.commands) if was_excused else shell.commands:
                    view = placed(shell._replace(commands=tuple(commands)), cwd)
                    self._try(test, self._frame(event, view.commands, view)[0], view, outcome, held)

    def _try(self, test: _Test, frame: Frame, shell: Shell, outcome: Outcome, held: list[_Test]) -> None:
        if test not in held and self._holds(test, frame, outcome):
            if test.rule.exceptions and self._excused(test, frame[EVENT], shell, outcome):
                outcome.excused.append(test.rule)
            else:
                held.append(test)

    def _holds(self, test: _Test, frame: Frame, outcome: Outcome) -> bool | None:
        """None, with a gap, where the test could not be decided."""
        test.run = test.run or self._compiler.compile(test.node)
        frame[STEPS] = STEP_BUDGET
        try:
            return test.run(frame)
        except EvaluationError as error:
            gap = f"{RULE_GAP}{test.rule.id}: {error}"
        except OutOfSteps:
            gap = f"{RULE_GAP}{test.rule.id}: step budget spent"
        if gap not in outcome.gaps:
            outcome.gaps.append(gap)
        return None

    def _cite_writes(self, outcome: Outcome, scripts: Files) -> None:
        """A finding that only a script's text gave cites the event that wrote it too."""
        of_the_line = {match.rule.id for match in self.evaluate(outcome.event).matches}
        links = list({written["link"]["event_id"]: written["link"] for written in scripts.values()}.values())
        for position, match in enumerate(outcome.matches):
            if match.rule.id not in of_the_line:
                outcome.matches[position] = match._replace(earlier=links)

    def _frame(self, event: Event, commands: Sequence[Command], shell: Shell) -> tuple[Frame, int]:
        each = list(map(self._facts.of, commands))
        facts = ALWAYS
        for one in each:
            facts |= one
        return new_frame(event, commands, each, SYNTAX in shell.gaps), facts

    def _excused(self, test: _Test, event: Event, shell: Shell, outcome: Outcome) -> bool:
        """Whether the test is plainly false once the excused commands are taken away. Doubt excuses nothing."""
        remaining = excuse(test.rule.exceptions, event, shell.commands)
        if remaining is None:
            return True
        if shell.gaps or len(remaining) == len(shell.commands):
            return False
        # With no command left, a rule on the command line's raw text can only have matched what was excused.
        return not remaining or self._holds(test, self._frame(event, remaining, shell)[0], outcome) is False

    def _plan(self, event_type: str, source_type: str, is_plain: bool) -> _Plan:
        """A plain event, as most are, has no tags and no decision."""
        known: dict[str, Any] = {"event_type": event_type, "source_type": source_type}
        if is_plain:
            known |= {"tags": (), "decision": ""}
        gates = [(self._gates.for_event(test.node, known), test) for test in self._tests]
        gated = [(gate.by_name, gate.by_word, test) for gate, test in gates if gate.by_name]
        needs_shell = any(_reads_shell(test.node) or test.rule.exceptions for _, _, test in gated)
        plan = _Plan(gated if self._skip else [(ALWAYS, ALWAYS, test) for test in self._tests], needs_shell)
        self._plans[event_type, source_type, is_plain] = plan
        return plan


class Scanner:
    """An engine with each session's state in memory, for events that come in order."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.states: defaultdict[str | None, State] = defaultdict(new_state)
        self._sizes: dict[str | None, int] = {}
        """The characters of each session's files. The session that wrote last is last."""
        self._characters = 0

    def feed(self, event: Event, shell: Shell | None = None) -> Outcome:
        key = session_key(event)
        outcome = self.engine.step(state := self.states[key], event, shell)
        if "files" in state and event.is_call:
            self._keep_within_bounds(key, characters(state["files"]))
        return outcome

    def shell_of(self, event: Event, shell: Shell | None = None) -> Shell:
        """The commands that `feed` would judge for the next event, those of the session's scripts among them."""
        return _shell_in_session(self.states[session_key(event)].get("files", {}), event, shell) or shell_of(event)

    def _keep_within_bounds(self, key: str | None, size: int) -> None:
        self._characters += size - self._sizes.pop(key, 0)
        self._sizes[key] = size
        while self._characters > SCANNER_CHARACTERS:
            oldest = next(iter(self._sizes))
            self._characters -= self._sizes.pop(oldest)
            if oldest in self.states:
                forget(self.states[oldest].get("files", {}), 0)


def _reads_shell(node: Node) -> bool:
    return node.op.startswith("shell_") or any(map(_reads_shell, node.args))
