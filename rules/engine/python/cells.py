"""IPython's additions to Python, rewritten as plain Python."""

import re
import shlex

_ESCAPE = re.compile(r"^([ \t]*+)(?:[\w, ]{1,80}=[ \t]*+)?(!!?(?!=)|%{1,2}[a-z_]\w*+)((?:.*\\\n)*+.*)", re.M)
_CELL_MAGIC = re.compile(r"\s*+%%(\w+)(.*)\n?")
_INTERPOLATED = re.compile(r"(?<!\$)\{[A-Za-z_][^{}, ]*\}")
_SHELL_MAGICS = frozenset({"cat", "cd", "conda", "cp", "ls", "mkdir", "mv", "pip", "pwd", "rm", "rmdir", "uv"})
_INERT_MAGICS = frozenset({"matplotlib", "autoreload", "config", "who", "whos", "reset", "capture", "precision"})
_UNKNOWN = "exec(magic)"


def plain_python(cell: str) -> str:
    magic = _CELL_MAGIC.match(cell)
    if magic and magic[1] in ("bash", "sh"):
        return _system(cell[magic.end() :])
    if magic and magic[1] in ("writefile", "file"):
        return _system(f"tee {magic[2]} <<< {shlex.quote(cell[magic.end() :])}")
    return _ESCAPE.sub(lambda line: line[1] + _statement(line[2].lstrip("%"), line[3].strip()), cell)


def _statement(magic: str, rest: str) -> str:
    if magic in _INERT_MAGICS:
        return "pass"
    if magic in ("time", "timeit"):
        return rest or "pass"
    if magic in _SHELL_MAGICS or magic == "run":
        rest = f"{'python' if magic == 'run' else magic} {rest}"
    elif magic not in ("!", "!!", "system", "sx"):
        return _UNKNOWN
    return f"{_system(rest)}; {_UNKNOWN}" if _INTERPOLATED.search(rest) else _system(rest)


def _system(command: str) -> str:
    return f"get_ipython().system({command!r})"
