"""Applies a policy to stored verdicts, with no model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from policies.kinds import REVIEW
from policies.policy import NEEDS_MODEL, Outcome, Policy, without_screens
from policies.sites.names import site_facts
from streams.messages import BadRecord, DeadLetter, Message, Source, place
from tamis.evaluation.stored import Parser, StoredVerdict, encode

EXAMPLES = 3


class _Plan(NamedTuple):
    """How to decide the verdicts that were asked one set of questions."""

    policy: Policy
    usable: list[str]
    lacking: list[str]
    """Why the stored answers cannot vouch for a record."""


class Redecider:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.tested = [name for name in policy.questions if policy.checks_on(name)]
        self._plans: dict[bytes, _Plan] = {}

    def __call__(self, verdict: StoredVerdict, source: Source) -> Outcome:
        """Raises ValueError for answers to other questions, and BadRecord for answers that cannot be read."""
        if (asked := encode(verdict.asked)) not in self._plans:
            self._plans[asked] = self._plan(verdict.asked or {}, source)
        policy, usable, lacking = self._plans[asked]
        if self.policy.tested_site_facts:  # 0.1.0 stored none of them, and `url` is stored only where tested.
            verdict.facts = site_facts(verdict.url) | (verdict.facts or {})
        answers, gaps = verdict.answers or {}, verdict.gaps or ()
        tested = {name: answers[name] for name in usable if name in answers}
        try:
            outcome = policy.decide(tested, verdict.facts or {}, gaps, verdict.located)
        except (KeyError, TypeError, AttributeError):
            raise BadRecord("an answer or a fact of the verdict does not fit the policy") from None
        passed = outcome.action in (policy.clean_action, policy.kind.unchecked)
        if lacking and passed and NEEDS_MODEL not in outcome.reasons:
            return Outcome(REVIEW, [NEEDS_MODEL, *lacking, *without_screens(gaps)], None)
        return outcome

    def _plan(self, asked: dict[str, str], source: Source) -> _Plan:
        digests = self.policy.digests
        if changed := [name for name in digests if asked.get(name, digests[name]) != digests[name]]:
            raise ValueError(
                f"{place(source)}: the stored answers to {', '.join(changed)} were given to a different question "
                "(its wording, options, fields or place under safety changed): restore it, or run the model again"
            )
        if asked and not asked.keys() & digests.keys():
            raise ValueError(f"{place(source)}: the verdict answers none of the questions of {self.policy.id}")
        # A safety question that a model could not answer is excused. One that no model was asked is not.
        safety = tuple(name for name in self.policy.safety if name in asked)
        lacking = [f"unanswered:{name}" for name in self.policy.safety if name not in asked]
        orders = self.policy.window_digests.items()
        lacking += [f"other_windows:{key.partition(':')[0]}" for key, order in orders if asked.get(key, order) != order]
        usable = [name for name in self.tested if name in asked]
        return _Plan(self.policy.model_copy(update={"safety": safety}), usable, lacking)


class Changes:
    def __init__(self) -> None:
        self.actions: Counter[str] = Counter()
        self.moves: Counter[tuple[str, str]] = Counter()
        """By old and new action. A pair of equals counts verdicts whose reasons alone changed."""
        self.examples: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.needs_model = 0

    def add(self, later: "Changes") -> None:
        self.actions += later.actions
        self.moves += later.moves
        self.needs_model += later.needs_model
        for move, ids in later.examples.items():
            self.examples[move] += ids[: EXAMPLES - len(self.examples[move])]

    def summary(self, policy: Policy) -> list[str]:
        moved = sum(size for (old, new), size in self.moves.items() if old != new)
        lines = [f"{self.actions.total():,} verdicts under {policy.id}: {moved:,} changed action"]
        for (old, new), size in self.moves.most_common():
            move = f"{old} -> {new}" if old != new else f"{new}, other reasons"
            lines.append(f"  {move:<32}{size:>10,}  such as {', '.join(self.examples[old, new])}")
        lines.append("Now:")
        lines += [f"  {action:<32}{size:>10,}" for action, size in self.actions.most_common()]
        if self.needs_model:
            lines.append(
                f"{self.needs_model:,} are in review because they need an answer or a locate pass that never ran"
            )
        return lines


class Rewriter:
    """Gives verdicts their new actions, and keeps count of what changed."""

    def __init__(self, policy: Policy, only_changed: bool = False) -> None:
        self._decide = Redecider(policy)
        self.tested = self._decide.tested
        self._parse = Parser(policy.questions, self.tested)
        self.policy = policy
        self.only_changed = only_changed
        self.changes = Changes()

    def lines(self, messages: Iterable[Message | DeadLetter]) -> Iterator[bytes]:
        """A line that cannot be decided becomes a dead letter, whether or not only changes are wanted."""
        for message in messages:
            verdict = None
            try:
                verdict, fields = self._parse(message)
                changes = self.new_fields(verdict, message.source)
            except BadRecord as problem:
                self.changes.actions["error"] += 1
                identifier = None if verdict is None or verdict.id is None else str(verdict.id)
                yield DeadLetter(id=identifier, reasons=[str(problem)], source=message.source).result().value + b"\n"
                continue
            if changes.get("action", verdict.action) != verdict.action or not self.only_changed:
                line = encode(fields | changes)
                yield (msgspec.json.format(line, indent=-1) if b"\n" in line else line) + b"\n"

    def new_fields(self, verdict: StoredVerdict, source: Source) -> dict[str, Any]:
        """None of a dead letter's fields change."""
        if verdict.action == "error":
            self.changes.actions["error"] += 1
            return {}
        action, reasons, margin = self._decide(verdict, source)
        self.changes.actions[action] += 1
        self.changes.needs_model += NEEDS_MODEL in reasons
        if action != verdict.action or reasons != verdict.reasons:
            move = verdict.action, action
            self.changes.moves[move] += 1
            if len(self.changes.examples[move]) < EXAMPLES:
                self.changes.examples[move].append(str(verdict.id)[:60])
        answers = verdict.answers or ()
        unanswered = [name for name in self.policy.questions if name not in answers]
        return {
            "action": action,
            "reasons": reasons,
            "margin": margin,
            "unanswered": unanswered,
            "policy": self.policy.id,
        }
