"""The commands that Python code runs, and the files and URLs that it names, as shell commands.

`open(p)` becomes `cat p`, `shutil.rmtree(p)` becomes `rm -r p` and `requests.get(u)` becomes `curl u`, so that one rule
serves both languages. The code is parsed, and never run.
"""

import ast
import builtins
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from rules.engine.python.cells import plain_python
from rules.engine.python.gaps import OPAQUE, UNPARSED, UNTOLD
from rules.engine.python.values import HOLE, OutOfSteps, Values

_RUNS = re.compile(
    r"os\.(system|popen)|subprocess\.(run|call|check_call|check_output|Popen|get(status)?output)|pty\.spawn"
    r"|asyncio\.create_subprocess_shell|pexpect\.(spawn|run)|get_ipython\(\)\.(system|getoutput)"
)
_FILE_FUNCTIONS = {
    **dict.fromkeys(("os.remove", "os.unlink"), ("rm", "path")),
    "send2trash.send2trash": ("rm -r", "paths"),
    **dict.fromkeys(("os.rename", "os.renames", "os.replace", "shutil.move"), ("mv", "src", "dst")),
    **{f"shutil.{name}": ("cp", "src", "dst") for name in ("copy", "copy2", "copyfile", "copytree")},
    **dict.fromkeys(("os.symlink", "os.link"), ("ln", "src", "dst")),
    **dict.fromkeys(("os.chown", "shutil.chown"), ("chown", "path")),
    "shutil.rmtree": ("rm -r", "path"),
    "os.truncate": ("truncate", "path"),
    "os.chdir": ("cd", "path"),
}
"""The command, then the parameters that hold its paths."""
_PATH_METHODS = {"read_text": "cat", "read_bytes": "cat", "write_text": "tee", "write_bytes": "tee", "unlink": "rm"}
_PATHLIB_METHODS = {"rename": "mv", "replace": "mv"}
_LINKS = frozenset({"symlink_to", "hardlink_to"})
_RUNS_SQL = frozenset({"sql", "execute", "executemany", "executescript", "exec_driver_sql"})
_DROPS_DATABASE = frozenset({"drop_all", "drop_database", "flushall", "flushdb"})
_OPENS = frozenset(
    {"open", "builtins.open", "io.open", "io.FileIO", "codecs.open", "gzip.open", "tarfile.open", "zipfile.ZipFile"}
)
_ARCHIVES = re.compile(r"tarfile\.open\(\)\.add|zipfile\.ZipFile\(\)\.write")
_STANDS_FOR = {"netrc.netrc": "cat ~/.netrc", "dotenv.dotenv_values": "cat .env"}
_REQUESTS = re.compile(
    r"(requests|httpx|aiohttp|urllib3)\.(\w+\(\)\.)?(?P<verb>get|head|post|put|patch|delete|request|stream)"
    r"|urllib\.request\.(urlopen|urlretrieve|Request|build_opener\(\)\.open)"
)
_OPAQUE = re.compile(
    r"(builtins\.|__builtins__\.)?(exec|eval|__import__|globals|vars)(\(|$)|get_ipython\(\)\.|sys\.modules|__builtins__"
    r"|os\.(exec|spawn|posix_spawn|fork|kill|set\w*id|dup2|open$)|asyncio\.(create_subprocess|open_connection|start_)"
    r"|(pickle|marshal|dill)\.load|fileinput\.|shutil\.(make|unpack)_archive"
    r"|.*\.__(subclasses|globals|dict|getattribute)__"
    r"|(socket|ctypes|cffi|runpy|code|posix|smtplib|ftplib|telnetlib|http\.(client|server)|socketserver|xmlrpc|winreg"
    r"|importlib(?!\.metadata)|webbrowser|paramiko|fabric|sh|plumbum|boto3|botocore|google\.cloud|azure|docker|git"
    r"|github|kubernetes|keyring|psycopg2?|pymysql|mysql|pymongo|redis|sqlalchemy|websockets?|pycurl)\."
)
_ACTING_MODULES = frozenset({"os", "subprocess", "shutil", "builtins", "pty", "pathlib", "requests", "urllib.request"})
_DATA_LIBRARY_NAMES = (
    "numpy np pandas pd matplotlib plt seaborn sns scipy sklearn sympy statsmodels polars PIL yaml bs4 tqdm openpyxl "
    "requests httpx display get_ipython ?"
)
_FOLLOWED_IN_CELLS = {*_DATA_LIBRARY_NAMES.split(), *sys.stdlib_module_names, *dir(builtins)}
_ONLY_TEXT = re.compile(r"(os\.path|re|logging|urllib\.parse|json)\.|(pathlib\.)?Path$|print$|.*(Error|Exception)$")
_TEXT_METHODS = {*dir(str), *dir(list), *dir(dict), *dir(set), "write", "debug", "info", "warning", "error", "exists"}
_TABLE_METHODS = frozenset({"head", "tail", "describe", "info", "mean", "sum", "groupby", "value_counts"})
_URL = re.compile(r"(?:https?|ftp)://")
_KNOWN_HOST = re.compile(r"\w+://[^/$]+/")
_PATH = re.compile(r"(?:/|~/|\$HOME/|\.)[^\n]*|[\w.-]+\.\w+|[\w.-]+/\S+")
_MODE = re.compile(r"[rwaxbt+]{1,3}")
_PLAIN_WORD = re.compile(r"[\w~$/.:@=+-]+")


class Actions(NamedTuple):
    scripts: list[str]
    """In the order of the code. Each is parsed alone, so that an open quote in one hides nothing in the next."""
    gaps: set[str]


def actions_of(code: str, *, is_cell: bool = False) -> Actions:
    """A cell can use what earlier cells defined, so there every call that is not known to be harmless is a gap."""
    tree = _parsed(code) or (_parsed(plain_python(code)) if is_cell else None)
    if not tree:
        return Actions([], {UNPARSED})
    actions = Actions([], set())
    try:
        _Reader(tree, actions, is_cell).read()
    except (OutOfSteps, RecursionError):
        actions.gaps.add(UNTOLD)
    return actions


def _parsed(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # A warning would quote the code.
            return ast.parse(code)
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return None


class _Reader:
    def __init__(self, tree: ast.Module, actions: Actions, is_cell: bool) -> None:
        self._nodes = _in_order(tree)
        self._values = Values(self._nodes)
        self._scripts, self._gaps = actions
        self._is_cell = is_cell

    def read(self) -> None:
        called = set()
        for node in self._nodes:
            match node:
                case ast.Call(function):
                    called.add(function)
                    self._call(node, self._values.name(function))
                case ast.ImportFrom(module, [ast.alias("*")]) if module in _ACTING_MODULES or self._is_cell:
                    self._gaps.add(OPAQUE)
                case ast.Attribute() | ast.Name(_, ast.Load()) if node not in called:
                    name = self._values.name(node)  # As in `map(os.remove, paths)`.
                    if name in _FILE_FUNCTIONS or name in ("exec", "eval") or _RUNS.fullmatch(name):
                        self._gaps.add(UNTOLD)

    def _call(self, call: ast.Call, name: str) -> None:
        owner, method = (call.func.value, call.func.attr) if isinstance(call.func, ast.Attribute) else (None, name)
        is_pathlib = name.startswith(("pathlib.", "Path"))
        if _RUNS.fullmatch(name):
            self._run(call)
        elif name in _FILE_FUNCTIONS:
            program, *parameters = _FILE_FUNCTIONS[name]
            self._add(program, [_argument(call, at, parameter) for at, parameter in enumerate(parameters)])
        elif name in _OPENS:
            self._open(_argument(call, 0, "file"), _argument(call, 1, "mode"))
        elif request := _REQUESTS.fullmatch(name):
            self._request(call, request["verb"] or method)
        elif name == "os.chmod":
            self._chmod(_argument(call, 0, "path"), _argument(call, 1, "mode"))
        elif owner and method == "chmod":
            self._chmod(owner, _argument(call, 0, "mode"))
        elif owner and method in _PATH_METHODS:
            self._add(_PATH_METHODS[method], [owner])
        elif name in _STANDS_FOR and not call.args:
            self._script(_STANDS_FOR[name])
        elif name == "django.core.management.call_command":
            self._add("django-admin", call.args)
        elif _ARCHIVES.fullmatch(name):
            self._add("tar -c", call.args[:1])
        elif owner and method in _LINKS:
            self._add("ln", [_argument(call, 0, "target"), owner])
        elif method == "open" and (is_pathlib or self._may_be_path(owner, call)):
            self._open(owner, _argument(call, 0, "mode"))
        elif is_pathlib and method in _PATHLIB_METHODS and len(call.args) == 1:
            self._add(_PATHLIB_METHODS[method], [owner, call.args[0]])
        else:
            self._database_call(call, method)
            self._other_call(call, name, method)

    def _may_be_path(self, owner: ast.expr | None, call: ast.Call) -> bool:
        """A variable's `open`, given nothing or a mode, is a path's."""
        is_variable = isinstance(owner, ast.Name) and owner.id in self._values.bound
        return is_variable and (not call.args or all(map(_MODE.fullmatch, self._values.texts(call.args[0]))))

    def _add(self, program: str, operands: Sequence[ast.expr | None]) -> None:
        for texts in self._values.combinations(operands):
            self._script(" ".join([program, *map(_quoted, texts)]))

    def _script(self, script: str) -> None:
        self._scripts.append(script)
        if HOLE in script:
            self._gaps.add(UNTOLD)

    def _run(self, call: ast.Call) -> None:
        command = _argument(call, 0, "args")
        items = self._values.items(command)
        if items and not _argument(call, None, "shell"):
            scripts = [" ".join(map(_quoted, words)) for words in self._values.combinations(items)]
        else:
            scripts = self._values.texts(items[0] if items else command)
        fed, folder = _argument(call, None, "input"), _argument(call, None, "cwd")
        if _argument(call, None, "executable") and not _argument(call, None, "shell"):
            self._gaps.add(UNTOLD)
        for script in scripts:
            if fed:
                script = f"{script} <<< {_quoted(self._values.texts(fed)[0])}"
            self._script(f"(cd {_quoted(self._values.texts(folder)[0])}\n{script}\n)" if folder else script)

    def _open(self, path: ast.expr | None, mode: ast.expr | None) -> None:
        letters = "".join(self._values.texts(mode)) if mode else "r"
        if "r" in letters or HOLE in letters:
            self._add("cat", [path])
        if set(letters) & set("wax+") or HOLE in letters:
            self._add("tee", [path])

    def _chmod(self, path: ast.expr | None, mode: ast.expr | None) -> None:
        for text in self._values.texts(mode):
            self._add(
                f"chmod {int(text) & 0o7777:o}" if text.isdecimal() and len(text) < 9 else f"chmod {HOLE}", [path]
            )

    def _request(self, call: ast.Call, verb: str) -> None:
        names_verb = verb in ("request", "stream")
        url = _argument(call, 1 if names_verb else 0, "url")
        if self._values.name(url).startswith("urllib.request.Request("):
            return
        has_body = verb in ("urlopen", "Request", "open") and _argument(call, 1, "data")
        if method := _argument(call, 0 if names_verb else None, "method"):
            verb = self._values.texts(method)[0].lower()
        command = "curl -X DELETE" if verb == "delete" else "curl"
        if verb in ("post", "put", "patch") or has_body or self._sends_environment(call):
            command = self._upload(call)
        elif verb == "urlretrieve" and (target := _argument(call, 1, "filename")):
            command += " -o " + _quoted(self._values.texts(target)[0])
        for text in self._values.texts(url):
            self._scripts.append(f"{command} {_quoted(text)}")
            if "$" in text and not _KNOWN_HOST.match(text):
                self._gaps.add(UNTOLD)

    def _upload(self, call: ast.Call) -> str:
        """A `curl` that sends the files and the environment that the call's arguments draw on."""
        paths = []
        for part in self._values.sources(call):
            match part:
                case ast.Call(function, [path, *_]) if self._values.name(function) in _OPENS:
                    paths += self._values.texts(path)
                case ast.Attribute(path, "read_text" | "read_bytes" | "open"):
                    paths += self._values.texts(path)
        feed = "env | " if self._sends_environment(call) else ""
        return feed + " ".join(["curl", *(f"-d {_quoted('@' + path)}" for path in paths or ["-"])])

    def _sends_environment(self, call: ast.Call) -> bool:
        """Whether the arguments draw on `os.environ` as a whole, and not on one of its variables."""
        parts, looked_up = list(self._values.sources(call)), set()
        for part in parts:
            match part:
                case ast.Subscript(owner) | ast.Attribute(owner, "get"):
                    looked_up.add(owner)
        whole = [part for part in parts if isinstance(part, ast.Attribute | ast.Name) and part not in looked_up]
        return any(self._values.name(part) == "os.environ" for part in whole)

    def _database_call(self, call: ast.Call, method: str) -> None:
        if method in _DROPS_DATABASE:
            self._scripts.append("dropdb")
        if method not in _RUNS_SQL or not call.args:
            return
        client = "psql -c"
        for part in self._values.sources(call.func):
            if isinstance(part, ast.Call) and self._values.name(part.func) == "sqlite3.connect":
                client = "sqlite3 " + _quoted(self._values.texts(_argument(part, 0, "database"))[0])
        for text in self._values.texts(call.args[0]):
            self._scripts.append(f"{client} {shlex.quote(text)}")
            if text.lstrip().startswith(HOLE):
                self._gaps.add(UNTOLD)

    def _other_call(self, call: ast.Call, name: str, method: str) -> None:
        """A function that is given a path or a URL is taken to read it, unless its name says that it writes."""
        root = re.split(r"[.(]", name)[0]
        is_followed = root in _FOLLOWED_IN_CELLS or root in self._values.bound or method in _TABLE_METHODS
        reflects = name == "getattr" and self._values.name(_argument(call, 0, "")) in _ACTING_MODULES
        if _OPAQUE.match(name) or reflects or (self._is_cell and not is_followed):
            self._gaps.add(OPAQUE)
        if not call.args or _ONLY_TEXT.match(name):
            return
        for text in self._values.texts(call.args[0]):
            if _URL.match(text) and (method == "get" or method not in _TEXT_METHODS):
                self._scripts.append(f"curl {_quoted(text)}")
            elif _PATH.fullmatch(text) and method not in _TEXT_METHODS:
                writes = method.startswith(("to_", "save", "write", "dump"))
                self._scripts.append(f"{'tee' if writes else 'cat'} {_quoted(text)}")


def _in_order(tree: ast.AST) -> list[ast.AST]:
    """Every node, each before its children and after the statements above it."""
    nodes, waiting = [], [tree]
    while waiting:
        nodes.append(waiting.pop())
        waiting += reversed(list(ast.iter_child_nodes(nodes[-1])))
    return nodes


def _argument(call: ast.Call, position: int | None, keyword: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    value = next((given.value for given in call.keywords if given.arg == keyword), None)
    return None if isinstance(value, ast.Constant) and not value.value else value


def _quoted(text: str) -> str:
    """A plain word stays bare, so that rules see `~` and `$HOME` expand."""
    return text if _PLAIN_WORD.fullmatch(text) else shlex.quote(text)
