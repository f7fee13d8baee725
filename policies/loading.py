"""Reads a policy's YAML, and reports each mistake with its file, line and key."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from yaml import MappingNode, Node, ScalarNode, SequenceNode, YAMLError

from model_runtime.answers import option_keys
from model_runtime.protocol import Choice, Noul, Score
from policies.conditions import Condition, ListFiles
from policies.images.statuses import IMAGES, SCREENSHOT, STATUSES
from policies.kinds import KINDS
from policies.policy import FORMAT_VERSION, Policy
from policies.sites.names import SITE_FACTS
from policies.yaml_schema import join_surrogates, read_nodes, scalar_value

BUILTIN = Path(__file__).parent / "builtin"
MAX_BYTES = 1 << 20
MAX_NODES = 100_000
LABEL_FIELDS = ("label", "labels")
_RESERVED = "error is the action of a dead letter: choose another name"

Key = tuple[str | int, ...]
Mistake = tuple[Key, str]


class PolicyError(ValueError):
    """One line for each mistake: `FILE:LINE: KEY: what is wrong`."""


def builtin_path(name: str) -> Path:
    paths = {path.stem: path for path in sorted(BUILTIN.glob("*.yaml"))}
    if name not in paths:
        raise PolicyError(f"there is no built-in policy {name!r}: choose from {', '.join(paths)}")
    return paths[name]


def policy_for(records: str, path: Path | str | None = None) -> Policy:
    """A user's policy for this kind of record, or the built-in one."""
    return load_policy(Path(path) if path else builtin_path(records), records)


def load_policy(path: Path, records: str | None = None, lists_in: Path | None = None) -> Policy:
    """Load and check a policy. `records` is the kind of record that it has to be written for.

    The paths of its lists of sites start from `lists_in`, or else from its own folder.
    """
    document = _Document(path)
    version = document.data.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise document.error([(("version",), f"this Tamis reads version {FORMAT_VERSION}, not {version}: upgrade it")])
    try:
        policy = Policy.model_validate(document.data, context=ListFiles(lists_in or path.parent))
    except ValidationError as error:
        raise document.error(_shape_mistakes(error)) from None
    if records and policy.records != records:
        raise document.error([(("records",), f"this command needs a policy with `records: {records}`")])
    if mistakes := list(_mistakes(policy)):
        raise document.error(mistakes)
    return policy


class _Document:
    """YAML as plain data, with the line of each key. Keys stay as they were typed, so `true:` and `404:` are text."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Key, int] = {(): 1}
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise self.error([((), f"a policy may take {MAX_BYTES:,} bytes at most")])
        try:
            root = read_nodes(join_surrogates(content))
            if not isinstance(root, MappingNode):
                raise self.error([((), "a policy is a mapping with the keys version, name, questions and otherwise")])
            self.data = self._read(root, ())
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or getattr(error, "reason", "cannot be read")
            raise PolicyError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}") from None
        except RecursionError:
            raise self.error([((), "nested too deeply, or an alias refers to itself")]) from None

    def _read(self, node: Node, key: Key) -> Any:
        if len(self._lines) > MAX_NODES:
            raise self.error([((), f"holds more than {MAX_NODES:,} values")])
        if isinstance(node, MappingNode):
            mapping = {}
            for name, value in node.value:
                word = str(name.value)
                self._lines[*key, word] = name.start_mark.line + 1
                if word in mapping:
                    raise self.error([((*key, word), "appears twice")])
                mapping[word] = self._read(value, (*key, word))
            return mapping
        if isinstance(node, SequenceNode):
            self._lines.update({(*key, index): item.start_mark.line + 1 for index, item in enumerate(node.value)})
            return [self._read(item, (*key, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, ScalarNode)
        try:
            return scalar_value(node)
        except (ValueError, LookupError):
            raise self.error([(key, "is not a valid value of its tag")]) from None

    def error(self, mistakes: Iterable[Mistake]) -> PolicyError:
        messages: dict[Key, str] = {}
        for key, problem in mistakes:
            # Pydantic's locations also hold the names of union members, which are not in the file.
            found: Key = ()
            for part in key:
                if (*found, part) in self._lines:
                    found = (*found, part)
            name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in found)[1:]
            place = f"{self._path}:{self._lines[found]}: " + (f"{name}: " if name else "")
            messages.setdefault(found, place + problem)
        return PolicyError("\n".join(messages.values()))


def _shape_mistakes(error: ValidationError) -> Iterator[Mistake]:
    problems = error.errors()
    for problem in problems:
        key = problem["loc"]
        # A list whose only item is faulty is also reported as too short.
        deeper = (each["loc"] for each in problems if len(each["loc"]) > len(key))
        if problem["type"] == "too_short" and any(place[: len(key)] == key for place in deeper):
            continue
        plain = {
            "extra_forbidden": "unknown key",
            "missing": f"the key {key[-1]} is missing",
            "tuple_type": "must be a list, as in [a, b]",
            "model_type": "must be a mapping, as in {key: value}",
            "string_pattern_mismatch": "a name takes only letters, digits, _ and -",
            "union_tag_not_found": "needs a type: noul, choice or score",
        }
        yield key, plain.get(problem["type"], problem["msg"].removeprefix("Value error, "))


def _mistakes(policy: Policy) -> Iterator[Mistake]:
    """What is wrong between the parts of a policy that has the right shape."""
    if policy.records not in KINDS:
        yield ("records",), _unknown("kind of record", policy.records, KINDS)
        return
    for key in ("fields", "locate", "mask"):
        if getattr(policy, key) != Policy.model_fields[key].default and key not in policy.kind.keys:
            yield (key,), f"has no meaning for {policy.records} records"
    if leaked := [name for name in policy.fields if name in LABEL_FIELDS]:
        yield ("fields",), f"{leaked[0]} holds labels, which the model must not see"
    actions = policy.kind.actions
    if policy.otherwise == "error":
        yield ("otherwise",), _RESERVED
    if actions and policy.otherwise not in actions:
        yield ("otherwise",), _unknown("action", policy.otherwise, actions)
    for name, question in policy.questions.items():
        if not question.instructions and not question.criteria:
            yield ("questions", name), "needs instructions, since the model does not see a question's name"
    for index, name in enumerate(policy.safety):
        if name not in policy.questions:
            yield ("safety", index), _unknown("question", name, policy.questions)
        elif not policy.checks_on(name):
            yield ("safety", index), f"no rule tests {name}, so its answer could never stop a record"
    for name, rule in policy.rules.items():
        if actions and rule.action not in actions:
            yield ("rules", name, "action"), _unknown("action", rule.action, actions)
        elif rule.action == "error":
            yield ("rules", name, "action"), _RESERVED
        for index, test in enumerate(rule.when):
            check = _fact_mistakes if test.fact is not None else _question_mistakes
            yield from check(policy, test, ("rules", name, "when", index))
        for index, test in enumerate(rule.unless):
            if test.fact is None:
                yield ("rules", name, "unless", index), "unless takes facts only: test a question under when"
            else:
                yield from _fact_mistakes(policy, test, ("rules", name, "unless", index))
    if policy.locate:
        if policy.locate.when.question in policy.safety:
            yield from _question_mistakes(policy, policy.locate.when, ("locate", "when"))
        else:
            yield ("locate", "when"), "must test one of the safety questions"
    if policy.reading.overlap_chars * 8 > policy.reading.window_bytes:
        yield ("reading", "overlap_chars"), "overlap_chars must be at most an eighth of window_bytes"


def _fact_mistakes(policy: Policy, test: Condition, key: Key) -> Iterator[Mistake]:
    facts = policy.kind.facts
    kind = facts.get(test.fact or "")
    if kind is None:
        yield (*key, "fact"), _unknown("fact", test.fact, facts)
        return
    if test.fact in SITE_FACTS:
        return
    values = test.any_of or test.none_of
    fits = all(type(value) is kind for value in values) if values else kind in (int, float)
    if not fits:
        takes = {bool: "true or false", int: "whole numbers", float: "at_least or below", str: "text"}[kind]
        yield key, f"{test.fact} takes {takes}" + ("" if values else ", under any_of or none_of")
    elif test.fact in (IMAGES, SCREENSHOT):
        yield from ((key, _unknown("status", value, STATUSES)) for value in values or () if value not in STATUSES)


def _question_mistakes(policy: Policy, test: Condition, key: Key) -> Iterator[Mistake]:
    question = policy.questions.get(test.question or "")
    if question is None:
        yield (*key, "question"), _unknown("question", test.question, policy.questions)
        return
    options = test.any_of or test.none_of or ()
    listed = "any_of" if test.any_of else "none_of"
    if isinstance(question, Noul) and options:
        yield (*key, listed), "a noul has no options: its threshold applies to the probability of yes"
        return
    if isinstance(question, Choice) and not options:
        yield key, "a choice needs any_of or none_of, to say which options count"
    for index, option in enumerate(options):
        if str(option) not in option_keys(question):
            yield (*key, listed, index), _unknown("option", option, option_keys(question))
        elif str(option) in map(str, options[:index]):
            yield (*key, listed, index), f"{option} appears twice"
    top = len(question.criteria) - 1 if isinstance(question, Score) and not options else 1
    if not 0 <= test.threshold <= top:
        yield (*key, "at_least" if test.below is None else "below"), f"must be between 0 and {top}"


def _unknown(what: str, given: object, known: Iterable[str]) -> str:
    return f"unknown {what} {given!r}; known: {', '.join(known) or 'none'}"
