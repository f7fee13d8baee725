"""A second look at a command line, with its relative paths made absolute.

Most relative paths are as dull from the root as from their own folder. So a test gets the second look only if one of
its own patterns matches an absolute spelling and not the relative one.
"""

from collections.abc import Iterator

import re2

from rules.engine.cel.facts import Facts
from rules.engine.cel.sieves import as_pattern
from rules.engine.cel.syntax import Node
from rules.engine.shell.folders import absolute, absolute_operands
from rules.engine.shell.view import Command, Shell

_ANCHORS = {".startsWith": "^{}", ".endsWith": "{}$", ".contains": "{}"}
_NOT_FILES = ("here_doc", "duplicate", "close")


def path_patterns(node: Node) -> Iterator[str]:
    """The patterns with a slash that an expression applies to the words of commands."""
    if len(node.args) == 2 and node.args[0].op != "event":
        left, right = node.args
        pattern = as_pattern(node)
        if node.op in _ANCHORS and right.op == "const":
            pattern = _ANCHORS[node.op].format(re2.escape(right.value))
        elif node.op == "@in" and left.op == "const" and left.type is str:
            pattern = f"^{re2.escape(left.value)}$"
        if pattern and "/" in pattern:
            yield pattern
    for argument in node.args:
        if argument.args:
            yield from path_patterns(argument)


def gained_facts(shell: Shell, cwd: str, facts: Facts) -> int:
    """The facts that some word has only in its absolute spelling."""
    gained, words = 0, facts.words
    for command in shell.commands:
        if folder := shell.folders.get(command.statement_id, cwd):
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
