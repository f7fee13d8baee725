"""Relative paths, as they are from the folder in which a command runs."""

import re
from collections.abc import Iterator, Sequence
from posixpath import basename

from rules.engine.paths import canonical_path

UNKNOWN = ""
"""The folder where the log names none, on another machine, and after a `cd` that cannot be followed."""
_ANCHORED = re.compile(r"[/~$]|[A-Za-z]:")
_HOME = re.compile(r"^(?:\$HOME|\$\{HOME\}|/(?:home|Users)/[^/]+|/root)(?=/|$)")
_CURRENT = re.compile(r"^(?:\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?=/|$)")
_DETOUR = re.compile(r"/(?:(?<!:/)/|\.\.?(?:/|$))")
_RELATIVE = re.compile(r"((?:[\w-]+=)?@|(?:if|of|--[\w-]+)=)?([\w.*][\w.*?+ /-]{0,255})")
_FILE_PROGRAM_NAMES = (
    "cat zcat tac bat less more head tail nl xxd od hexdump strings base32 base64 cut sort rev diff jq yq grep egrep "
    "fgrep rg sed awk gawk tar zip 7z gzip sqlite3 vi vim view nano ed cp mv ln install rsync scp rm unlink shred srm "
    "dd tee sponge truncate patch chmod chown chgrp chattr setfacl find source . sh bash zsh dash"
)
_FILE_PROGRAMS = frozenset(_FILE_PROGRAM_NAMES.split())
_NO_FILES = frozenset({"echo", "printf", "cd", "export", "sleep", "ssh", "nc", "ping", "dig", "nslookup", "nmap"})
_COPIERS = frozenset({"cp", "mv", "ln", "install", "rsync"})
_FOLDER = re.compile(r"(?:/\.?|^\.|^~|^\$HOME|^/etc|\.(?:ssh|claude|codex|cursor|gemini)|/hooks)$")
_CLIENTS = frozenset({"curl", "wget"})
_CLIENTS_FILE_OPTION = re.compile(r"-[a-zA-Z]*[ToO]|--(?:upload-file|post-file|output|output-document)")


def absolute(folder: str, path: str) -> str:
    """`path` as seen from `folder`, with no detour such as `/./`. It stays relative if the folder is."""
    if path.startswith(("$", "`")):
        path = _CURRENT.sub(".", path)
    if folder and not _ANCHORED.match(path):
        path = f"{folder.rstrip('/')}/{path}"
    return canonical_path(path) if _DETOUR.search(path) else path


def file_key(folder: str, path: str) -> str:
    """One spelling for a file, with `~` for any home."""
    return _HOME.sub("~", canonical_path(absolute(folder, path)).removeprefix("./"))


def after_cd(folder: str, target: str) -> str:
    if target == "-" or "$(" in target or "`" in target:
        return UNKNOWN
    entered = absolute(folder, target)
    return entered if len(entered) <= 1024 else UNKNOWN


def absolute_operands(folder: str, name: str, argv: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The position and the absolute spelling of each word that may be a relative or roundabout path.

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
        elif "/" in word and _ANCHORED.match(word) and (path := absolute(folder, word)) != word:
            yield position, path
    if name in _COPIERS and len(argv) > 2 and _FOLDER.search(argv[-1]) and not argv[-2].startswith("-"):
        # A copy into a folder keeps its name there.
        yield len(argv) - 1, absolute(folder, f"{argv[-1].rstrip('/')}/{basename(argv[-2])}")
