"""Commands that only look things up, and the options with which they still do no more. The table is model-written.

Where a rule is wrong about several forms of one, an exception need not wait to see each of these options.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rules.audit.narrowing.allowances import Allowance


class Usage(NamedTuple):
    flags: str
    valued: str = ""
    """Options that take a value."""


_GIT_HISTORY = Usage(
    "-- --oneline --stat --summary --graph --decorate --name-only --name-status --no-color --no-merges --cached 1 -1",
    "-n --max-count --since --until --author --grep --format --pretty --date --diff-filter",
)
_KUBECTL = Usage("-w --show-labels", "-n --namespace -l --selector --tail --since")
_USAGES = {
    ("find",): Usage(
        r"! \( \) -a -o -and -or -not -print -print0 -ls -prune -empty -depth -daystart -xdev -mount -newer 0 1 -1",
        "-name -iname -path -type -size -maxdepth -mindepth -mtime -mmin -atime -ctime -cmin -user -group -printf",
    ),
    ("ls",): Usage("-l -a -d -h -t -1 -la -al -lh -ld -lt -lah -ltr"),
    ("du",): Usage("-s -h -sh -a -c", "-d --max-depth"),
    ("df",): Usage("-h -k -i -P -T"),
    ("git", "log"): _GIT_HISTORY,
    ("git", "diff"): _GIT_HISTORY,
    ("git", "status"): Usage("-s -b -sb --short --porcelain"),
    ("docker", "ps"): Usage("-a -q -aq --all", "-f --filter --format"),
    ("docker", "logs"): Usage("-f --follow", "-n --tail --since"),
    ("kubectl", "get"): _KUBECTL,
    ("kubectl", "describe"): _KUBECTL,
    ("kubectl", "logs"): _KUBECTL,
    ("systemctl", "status"): Usage("-l --no-pager"),
    ("journalctl",): Usage("-e -f -xe --no-pager 1", "-u -n --since --until"),
}
LIST_NAMES = frozenset({"find", "ls", "du", "df"})
"""They show what files there are, and nothing that is in them."""
_TOP_FOLDERS = ("~", "/etc", "/home", "/opt", "/usr", "/var")


def is_lookup(head: Sequence[str]) -> bool:
    """`head` is a program and its subcommand. `find` with an action is none."""
    return tuple(head[:2]) in _USAGES


def harmless_options(head: Sequence[str], expression: str) -> Iterator[Allowance]:
    """Without those that the rule's `expression` names, since it may be there to catch just them."""
    usage, named = _USAGES[tuple(head[:2])], set(re.findall(r"[A-Za-z]{2,}|(?<=-)[A-Za-z]\b", expression))
    for field, options in (("options", usage.flags), ("values", usage.valued)):
        yield from (Allowance(field, option) for option in options.split() if option.lstrip("-") not in named)


def listed_folders(program: str, words: Collection[str]) -> Iterator[Allowance]:
    """For a program that lists names, any ordinary path, and the top folders that it was seen to list."""
    if program in LIST_NAMES:
        yield from (Allowance("operands", "path"), Allowance("files", "./**"))
        for top in _TOP_FOLDERS:
            if (program == "find" and "/" in words) or any(f"{word}/".startswith(f"{top}/") for word in words):
                yield from (Allowance("paths", top), Allowance("files", f"{top}/**"))
