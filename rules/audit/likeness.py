"""What a clause's false alarms look like. A condition passes over nothing else, so what is new still alerts."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from rules.audit.allowances import SHARED_HOST
from rules.audit.drafts import quoted
from rules.audit.export import address_at, literal
from rules.audit.needs import is_sayable, least, usual_words
from rules.audit.programs import (
    DESTROY,
    GIT_LOOKS,
    RESHAPE,
    TAKE_FILES,
    TAKE_MODE,
    WEB_VALUES,
    WRAPPERS,
    runs_code,
    subcommand,
)
from rules.audit.signs import Groups
from rules.exceptions import ANY_WORD, host_of
from rules.ordinary import FILTERS
from rules.shell.view import Command

_FORMS = 60
_FORMS_EACH = 8
_CURL_VALUES = sorted(WEB_VALUES - {"-O"} | {"-X", "--request"})


class Form(NamedTuple):
    name: str
    action: tuple[str, ...]
    """The first operands."""
    needs: tuple[str, ...]
    """Words that must be there, and a `(word)` for each operand."""

    def cel(self, variable: str) -> str:
        tests = [f"{variable}.name == {literal(self.name)}"]
        tests += [f"operands.size() > {self.needs.count(ANY_WORD)}"] * (ANY_WORD in self.needs)
        tests += [f"operands[{at}] == {literal(word)}" for at, word in enumerate(self.action, 1)]
        return " && ".join(tests + [f"{literal(word)} in {variable}.argv" for word in self.needs if word != ANY_WORD])


class Likeness(NamedTuple):
    programs: frozenset[str]
    """Filters on which a clause that holds for any program was never right. They need no form."""
    forms: list[Form]
    company: frozenset[str]
    """The programs that may share a pipeline with either."""
    hosts: frozenset[str]

    @classmethod
    def of(cls, good: Groups, pipelines: Groups, bad: Groups, bad_pipelines: Groups, is_any_program: bool) -> Self:
        commands = [each for group in good for each in group if _is_name(each.name)]
        right = {each.name for group in bad for each in group}
        wrong = {each.name for each in commands} - right
        programs = frozenset((wrong & RESHAPE | FILTERS) - right if is_any_program and len(wrong) > 2 else ())
        company = {each.name for group in pipelines for each in group if _is_name(each.name)}
        # That a false alarm had one of these too does not make it harmless beside the next command.
        company -= DESTROY.union(each.name for group in bad_pipelines for each in group)
        company |= {each.name for each in commands}
        hosts = {host_of(word) for group in pipelines for each in group for word in each.argv}
        hosts = {host for host in hosts if host and not SHARED_HOST.search(host)}
        forms = _forms([each for each in commands if each.name not in programs])
        return cls(programs, forms, RESHAPE | company, frozenset(hosts))

    @property
    def names(self) -> frozenset[str]:
        return self.programs | {form.name for form in self.forms}

    def without(self, commands: Sequence[Command]) -> Self:
        def holds(form: Form, command: Command) -> bool:
            return form.name == command.name and tuple(_operands(command)[: len(form.action)]) == form.action

        return self._replace(forms=[form for form in self.forms if not any(holds(form, each) for each in commands)])

    def of_a_form(self, variable: str) -> str:
        """The start of a CEL test."""
        return f"!({variable}.name in {literal(sorted(self.programs))}) && " * bool(self.programs)

    def strangers(self, variable: str) -> str:
        """True of another program or host, and of a pipeline that has one or sends or runs what passes through it."""
        known = literal(address_at(sorted(self.hosts)))
        is_new = 'word.matches(r"^(--url=)?\\w+://")' + f" && !word.matches({known})" * bool(self.hosts)
        sends = "UPLOADS(beside)"
        if self.hosts and "curl" in self.names:  # Its bare words are addresses too.
            sends += (
                f' && (beside.name != "curl" || beside.statement_id != {variable}.statement_id ||\n'
                "        shell_commands.exists(source, PIPED(source, beside) || SUBSTITUTED(source, beside)) ||\n"
                '        lists.range(beside.argv.size() - 1).exists(at, !beside.argv[at + 1].startsWith("-") &&\n'
                f"          !(beside.argv[at] in {literal(_CURL_VALUES)}) && !beside.argv[at + 1].matches({known})))"
            )
        return (
            f"!({variable}.name in {literal(sorted(self.names))}) ||\n"
            f"    shell_commands.exists(beside, {near(variable)}(!(beside.name in {literal(sorted(self.company))}) ||\n"
            f'      beside.name == "ssh" || RUNS_INPUT(beside) || beside.argv.exists(word, {is_new}) ||\n'
            f"      {sends}))"
        )

    def new_forms(self, variable: str) -> str:
        filters = f'{variable}.name in {literal(sorted(self.programs))} && !("-delete" in {variable}.argv)'
        tests = " ||\n      ".join([filters] * bool(self.programs) + [form.cel(variable) for form in self.forms])
        return f'![{variable}.argv.filter(word, !word.startsWith("-"))].exists(operands,\n      {tests or "false"})'

    @property
    def said(self) -> str:
        actions = list(dict.fromkeys(" ".join([form.name, *form.action]) for form in self.forms))
        parts = [f"the programs {quoted(sorted(self.programs), 80)}"] * bool(self.programs)
        shaped = f"{quoted(actions, _FORMS)} with the options and as many operands as in a false alarm"
        return ", and over ".join(parts + [shaped] * bool(actions))


def near(variable: str) -> str:
    """The start of a CEL test that says of `beside` what `joined` does."""
    ways = "PIPED({0}, {1}) || UNDER({0}, [{1}.name]) || {0}.parent_statement_id == {1}.statement_id"
    return (
        f"(beside.statement_id == {variable}.statement_id ||\n      {ways.format(variable, 'beside')} ||\n"
        f"      {ways.format('beside', variable)}) && "
    )


def joined(beside: Command, command: Command) -> bool:
    """Whether they share a statement or a pipeline, or either launches or substitutes the other."""
    is_nested = any(
        inner.parent_statement_id == outer.statement_id or outer.name in (each.name for each in inner.wrappers)
        for inner, outer in ((beside, command), (command, beside))
    )
    return is_nested or beside.statement_id == command.statement_id or 0 < beside.pipeline_id == command.pipeline_id


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.+\[-]*", name))


def _forms(commands: Sequence[Command]) -> list[Form]:
    """For each program and subcommand, the least that its examples had."""
    pools = defaultdict(list)
    for command in commands:
        if all(map(is_sayable, words := action(command))):
            pools[command.name, words].append(command)
    # A bare `git` says nothing of `git push`.
    acting = Counter(name for name, words in pools if words)
    looks = [Form("git", (word,), (ANY_WORD,)) for word in sorted(GIT_LOOKS)] * (acting["git"] > 2)
    ranked = []
    for (name, words), pool in pools.items():
        if Form(name, words, (ANY_WORD,)) in looks:
            continue
        usual = usual_words(pool) - set(words)
        needs = least((_parts(each, usual) for each in pool), _FORMS_EACH)
        ranked += [(len(pool) / turn, Form(name, words, each)) for turn, each in enumerate(needs, 1)]
    forms = [form for _, form in sorted(ranked, key=lambda pair: -pair[0]) if form.action or form.name not in acting]
    return forms[:_FORMS] + looks


def _operands(command: Command) -> list[str]:
    return [word for word in command.argv[1:] if not word.startswith("-")]


def action(command: Command) -> tuple[str, ...]:
    name, operands = command.name, _operands(command)
    if name not in WRAPPERS and (name in TAKE_FILES | TAKE_MODE or runs_code(name)):
        return ()
    words = subcommand(name, command.argv[1:])
    return tuple(operands[: max((operands.index(word) + 1 for word in words if word in operands), default=0)])


def _parts(command: Command, usual: Collection[str]) -> Counter[str]:
    words = {word for word in command.argv[1:] if word in usual or (word.startswith("-") and is_sayable(word))}
    return Counter(words) + Counter({ANY_WORD: len(_operands(command))})
