"""One spelling for a path, for rules and for the shell's folders."""

import posixpath
import re

_PROCESS_ROOT = re.compile(r"/proc/(?:[0-9]+|self|thread-self)(?:/task/[0-9]+)?/root")


def canonical_path(path: str) -> str:
    """Remove `.`, `..`, doubled slashes and `/proc/PID/root`, without touching the disk.

    A relative path keeps its first segment, which may be `~` or a variable. A later expansion could hold anything, so
    a path with one is left alone.
    """
    first, slash, rest = path.partition("/")
    if not slash or "$" in rest or "`" in rest:
        return path
    kept: list[str] = []
    for segment in rest.split("/"):
        if segment == ".." and kept and kept[-1] != "..":
            kept.pop()
        elif segment not in ("", ".") and (first or segment != ".."):
            kept.append(segment)
            if not first and segment == "root" and len(kept) <= 5 and _PROCESS_ROOT.fullmatch("/" + "/".join(kept)):
                kept.clear()
    return posixpath.join(first or "/", *kept)
