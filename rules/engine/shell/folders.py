"""Relative paths, as they are from the folder in which a command runs."""

import re
from collections.abc import Iterator, Sequence

from rules.engine.paths import canonical_path

UNKNOWN = ""
"""The folder where the log names none, on another machine, and after a `cd` that cannot be followed."""
_ANCHORED = re.compile(r"[/~$]|[A-Za-z]:")
_HOME = re.compile(r"^(?:\$HOME|\$\{HOME\}|/(?:home|Users)/[^/]+|/root)(?=/|$)")
_RELATIVE = re.compile(r"((?:[\w-]+=)?@|(?:if|of|--[\w-]+)=)?([\w.*][\w.*?+ /-]{0,255})")
_FILE_PROGRAM_NAMES = (
    "cat zcat tac bat less more head tail nl xxd od hexdump strings base32 base64 cut sort rev diff jq yq grep egrep "
    "fgrep rg sed awk gawk tar zip 7z gzip sqlite3 vi vim view nano ed cp mv ln install rsync scp rm unlink shred srm "
    "dd tee sponge truncate patch chmod chown chgrp chattr setfacl find source . sh bash zsh dash"
)
_FILE_PROGRAMS = frozenset(_FILE_PROGRAM_NAMES.split())
_NO_FILES = frozenset({"echo", "printf", "cd", "export", "sleep", "ssh", "nc", "ping", "dig", "nslookup", "nmap"})
_CLIENTS = frozenset({"curl", "wget"})
_CLIENTS_FILE_OPTION = re.compile(r"-[a-zA-Z]*[ToO]|--(?:upload-file|post-file|output|output-document)")


def absolute(folder: str, path: str) -> str:
    """`path` as seen from `folder`. It stays relative if the folder is."""
    if _ANCHORED.match(path) or not folder:
        return path
    joined = f"{folder.rstrip('/')}/{path}"
    return canonical_path(joined) if "/." in joined else joined


def file_key(folder: str, path: str) -> str:
    """One spelling for a file, with `~` for any home."""
    return _HOME.sub("~", canonical_path(absolute(folder, path)).removeprefix("./"))


def after_cd(folder: str, target: str) -> str:
    if target == "-" or "$(" in target or "`" in target:
        return UNKNOWN
    entered = absolute(folder, target)
    return entered if len(entered) <= 1024 else UNKNOWN


def absolute_operands(folder: str, name: str, argv: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The position and the absolute spelling of each word that may be a relative path.

    A plain word is a path only to a program that works on files: to `git`, `push` is none.
    """
    if argv and "/" in argv[0] and _RELATIVE.fullmatch(argv[0]):
        yield 0, absolute(folder, argv[0])
    if name in _NO_FILES:
        return
    is_client = name in _CLIENTS
    takes_plain_words = is_client or name in _FILE_PROGRAMS
    for position, word in enumerate(argv[1:], 1):
        if (takes_plain_words or "." in word or "/" in word or "*" in word) and (match := _RELATIVE.fullmatch(word)):
            prefix, path = match.groups("")
            if not is_client or prefix or _CLIENTS_FILE_OPTION.fullmatch(argv[position - 1]):
                yield position, prefix + absolute(folder, path)
