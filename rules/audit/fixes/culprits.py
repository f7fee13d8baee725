"""Finds the commands of a line that set a rule off."""

from collections.abc import Callable, Sequence

from rules.engine.exceptions import host_of
from rules.engine.shell.commands import Command

MAX_COMMANDS = 64
"""On one line. Each is tried on its own, so the work grows with their square."""


def culprits(fires: Callable[[Sequence[Command]], bool], line: Sequence[Command]) -> list[Command]:
    """Each command that fires alone. Then, of those that fire together, the one that says most about the others."""
    guilty: dict[int, Command] = {}
    for command in line:
        if command.statement_id not in guilty and fires([command]):
            guilty[command.statement_id] = command
    while (left := [command for command in line if command.statement_id not in guilty]) and fires(left):
        needed = [command for command in left if not fires([other for other in left if other is not command])]
        chosen = max(needed or left, key=lambda command: (any(map(host_of, command.argv)), len(command.argv)))
        guilty[chosen.statement_id] = chosen
    return list(guilty.values())
