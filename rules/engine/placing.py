"""A second look at a command line, with its relative paths made absolute.

Most relative paths are as dull from the root as from their own folder. So a test gets the second look only if one of
its own patterns matches an absolute spelling and not the relative one.
"""

import re2

from rules.engine.cel.facts import Facts
from rules.engine.cel.sieves import as_pattern
from rules.engine.cel.syntax import Node
from rules.engine.shell.commands import Command, Shell
from rules.engine.shell.folders import absolute, absolute_operands

_ANCHORS = {".startsWith": "^{}", ".endsWith": "{}$", ".contains": "{}"}
_NOT_FILES = ("here_doc", "duplicate", "close")


class PathFacts:
    """The facts of the patterns with a slash whose match on a command's word helps an expression to be true."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[tuple[int, bool], int] = {}

    def of(self, node: Node, is_negated: bool = False) -> int:
        key = (id(node), is_negated)
        if key not in self._known:
            pattern = "" if is_negated else _pattern(node)
            bits = self._facts.bit(self._facts.words, pattern) if "/" in pattern else 0
            for argument in node.args:
                if argument.args:
                    bits |= self.of(argument, is_negated != (node.op == "!_"))
            self._known[key] = bits
        return self._known[key]


def _pattern(node: Node) -> str:
    """What a text matches if this comparison with a constant is true of it."""
    if len(node.args) != 2 or node.args[0].op == "event":
        return ""
    left, right = node.args
    if node.op in _ANCHORS and right.op == "const":
        is_any_path = node.op == ".contains" and right.value == "/"
        return "" if is_any_path else _ANCHORS[node.op].format(re2.escape(right.value))
    if node.op == "@in" and left.op == "const" and left.type is str:
        return f"^{re2.escape(left.value)}$"
    return as_pattern(node) or ""


def gained_facts(shell: Shell, cwd: str, facts: Facts) -> int:
    """The facts that some word has only in its absolute spelling."""
    gained, words = 0, facts.words
    for command in shell.commands:
        folder = shell.folders.get(command.statement_id, cwd)
        for position, path in absolute_operands(folder, command.name, command.argv):
            gained |= words[path] & ~words[command.argv[position]]
        for redirect in command.redirects:
            if redirect.op not in _NOT_FILES:
                gained |= words[absolute(folder, redirect.target)] & ~words[redirect.target]
    return gained


def placed(shell: Shell, cwd: str) -> Shell:
    commands = [_placed(command, shell.folders.get(command.statement_id, cwd)) for command in shell.commands]
    return shell._replace(commands=tuple(commands))


def _placed(command: Command, folder: str) -> Command:
    arguments = list(command.arguments)
    for position, path in absolute_operands(folder, command.name, command.argv):
        arguments[position] = arguments[position]._replace(value=path)
    argv = tuple([argument.value for argument in arguments])
    redirects = [
        redirect if redirect.op in _NOT_FILES else redirect._replace(target=absolute(folder, redirect.target))
        for redirect in command.redirects
    ]
    executable = argv[0] if argv else ""
    return command._replace(executable=executable, argv=argv, arguments=tuple(arguments), redirects=tuple(redirects))
