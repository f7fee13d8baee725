"""What can be told of a program's names and strings without running it."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product
from posixpath import join

HOLE = "${UNKNOWN}"
"""Stands for the part of a string that is known only at run time."""
_MOST_VALUES = 16
_LONGEST = 1 << 16
_PATHS = frozenset({"pathlib.Path", "pathlib.PosixPath", "pathlib.PurePath", "Path", "os.path.join"})
_UNCHANGED = re.compile(r"str|os\.fspath|os\.path\.(expanduser|expandvars|abspath|realpath|normpath)|shlex\.split")
_UNCHANGING_METHODS = frozenset({"expanduser", "resolve", "absolute", "as_posix", "strip", "encode", "split"})
_CHANGING_METHODS = frozenset({"append", "extend", "insert", "pop", "remove", "reverse", "sort"})
_CONSTANTS = {"sys.executable": "python", "pathlib.Path.home()": "~", "Path.home()": "~", "os.getcwd()": "."}
_CONSTANTS |= {"pathlib.Path.cwd()": "."}
_CONSTANTS |= dict.fromkeys(("tempfile.mkdtemp()", "tempfile.TemporaryDirectory()"), "/tmp/tmp")
_CONSTANTS |= {"tempfile.gettempdir()": "/tmp"}
_PROJECT_GLOB = re.compile(r"(?:\./)?(?:[\w*][\w.*-]*+/)*+[\w*-]++(?:\.(?!pem|key|env)\w++)++")
_FIELD = re.compile(r"%[sd]|\{\}")


class OutOfSteps(Exception):
    """Following names took more steps than the program's size allows."""


def _arguments_given(nodes: Sequence[ast.AST]) -> dict[ast.AST, Sequence[ast.expr]]:
    """The values of each parameter of a function that the program only calls by name, with positional arguments."""
    calls: defaultdict[str, list[ast.Call]] = defaultdict(list)
    mentions, definitions = Counter[str](), Counter[str]()
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name), arguments, []) if ast.Starred not in map(type, arguments):
                calls[name].append(node)
            case ast.Name(name) | ast.Attribute(_, name):
                mentions[name] += 1
            case ast.FunctionDef(name):
                definitions[name] += 1
    given: dict[ast.AST, Sequence[ast.expr]] = {}
    for function in nodes:
        if not isinstance(function, ast.FunctionDef) or function.decorator_list or definitions[function.name] > 1:
            continue
        own_calls, parameters = calls[function.name], function.args.posonlyargs + function.args.args
        if len(own_calls) == mentions[function.name]:
            given |= zip(parameters, zip(*(call.args for call in own_calls), strict=False), strict=False)
    return given


class Values:
    """Order and scope are ignored: a name may have any value that the program gives it anywhere."""

    def __init__(self, nodes: Sequence[ast.AST]) -> None:
        self.imports: dict[str, str] = {}
        self.bound: defaultdict[str, list[ast.expr | None]] = defaultdict(list)
        """None stands for a value that cannot be told, and `*items` for any one of the items."""
        self._steps = 50 * len(nodes)
        self._following: set[str] = set()
        given: dict[ast.AST, Sequence[ast.expr]] = _arguments_given(nodes)
        for node in nodes:  # A statement comes before the names that it binds.
            match node:
                case ast.Import(names):
                    self.imports |= {alias.asname: alias.name for alias in names if alias.asname}
                case ast.ImportFrom(module, names):
                    self.imports |= {alias.asname or alias.name: f"{module}.{alias.name}" for alias in names}
                case ast.Assign(targets, value):
                    given |= dict.fromkeys(targets, (value,))
                case ast.AnnAssign(target, _, ast.expr() as value) | ast.withitem(value, ast.expr() as target):
                    given[target] = [value]
                case ast.For(target, items) | ast.comprehension(target, items):
                    given[target] = self.items(items) or [ast.Starred(items)]
                case ast.Name(name, ast.Store()):
                    self.bound[name] += given.get(node) or [None]
                case ast.arg(name):
                    self.bound[name] += given.get(node) or [None]
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    self.bound[name].append(None)
                case ast.Subscript(ast.Name(name), _, ast.Store()):
                    self.bound[name].append(None)
                case ast.Attribute(ast.Name(name), method) if method in _CHANGING_METHODS and name in self.bound:
                    self.bound[name].append(None)

    def name(self, node: ast.expr | None) -> str:
        """The dotted name with imports undone, such as `requests.Session().get`. What has none is `?`."""
        self._spend()
        match node:
            case ast.Name(name):
                names = [self.name(value) for value in self._follow(name) if value and type(value) is not ast.Starred]
                return self.imports.get(name) or (names[0] if names else name)
            case ast.Attribute(owner, attribute):
                return f"{self.name(owner)}.{attribute}"
            case ast.Call(ast.Name("__import__"), [ast.Constant(str(module))]):
                return module
            case ast.Call(function):
                return self.name(function) + "()"
            case ast.BinOp(left, ast.Div()):
                return self.name(left)
        return "?"

    def texts(self, node: ast.expr | None) -> list[str]:
        """The strings or paths that an expression may be."""
        self._spend()
        texts = list(dict.fromkeys(islice(self._texts(node), _MOST_VALUES + 1))) or [HOLE]
        return [text if len(text) <= _LONGEST else HOLE for text in texts[:_MOST_VALUES]] + (
            [HOLE] if len(texts) > _MOST_VALUES else []
        )

    def items(self, node: ast.expr | None) -> list[ast.expr] | None:
        """The items of a list that is written out, or of a name for one."""
        self._spend()
        match node:
            case ast.List(items) | ast.Tuple(items):
                return items
            case ast.Name(name) if len(self.bound.get(name, ())) == 1:
                lists = [self.items(value) for value in self._follow(name)]
                return lists[0] if lists else None
        return None

    def combinations(self, nodes: Sequence[ast.expr | None]) -> list[tuple[str, ...]]:
        """The ways to give each expression one of its values. Past a limit, one of holes stands for the rest."""
        found = list(islice(product(*map(self.texts, nodes)), _MOST_VALUES + 1))
        return found if len(found) <= _MOST_VALUES else [*found[: _MOST_VALUES - 1], (HOLE,) * len(nodes)]

    def sources(self, node: ast.AST) -> Iterator[ast.AST]:
        """The parts of an expression, and of the values of the names in it."""
        for part in ast.walk(node):
            self._spend()
            yield part
            for value in self._follow(part.id) if isinstance(part, ast.Name) else ():
                yield from self.sources(value) if value else ()

    def _texts(self, node: ast.expr | None) -> list[str]:
        match node:
            case ast.Constant(bytes(value)):
                return [value.decode(errors="replace")]
            case ast.Constant(str(value)):
                return [value]
            case ast.Constant(int(value)) if value.bit_length() < 64:
                return [str(value)]
            case ast.Name(name) if name not in self.imports:
                return [text for value in self._follow(name) for text in self.texts(value)]
            case ast.FormattedValue(value):
                return self.texts(value)
            case ast.JoinedStr(parts):
                return ["".join(texts) for texts in self.combinations(parts)]
            case ast.BinOp(left, ast.Add(), right):
                return ["".join(texts) for texts in self.combinations([left, right])]
            case ast.BinOp(left, ast.Div(), right):
                return [join(*texts) for texts in self.combinations([left, right])]
            case ast.BinOp(left, ast.Mod(), right):
                return self._formatted(left, self.items(right) or [right])
            case ast.Starred(items):
                return self._globbed(items)
            case ast.IfExp(_, first, second):
                return self.texts(first) + self.texts(second)
            case ast.Subscript(owner, ast.Constant(str(variable))) if self.name(owner) == "os.environ":
                return [f"${variable}"]
            case ast.Call(function, arguments) if self.name(node) not in _CONSTANTS:
                return self._returned(function, arguments)
        return [_CONSTANTS.get(self.name(node), HOLE)]

    def _returned(self, function: ast.expr, arguments: list[ast.expr]) -> list[str]:
        name = self.name(function)
        if name in _PATHS and arguments:
            return [join(*texts) for texts in self.combinations(arguments)]
        if _UNCHANGED.fullmatch(name) and arguments:
            return self.texts(arguments[0])
        if name in ("os.getenv", "os.environ.get") and arguments:
            return [f"${variable}" for variable in self.texts(arguments[0])]
        match function:
            case ast.Attribute(owner, method) if method in _UNCHANGING_METHODS and not arguments:
                return self.texts(owner)
            case ast.Attribute(owner, "joinpath"):
                return [join(*texts) for texts in self.combinations([owner, *arguments])]
            case ast.Attribute(owner, "format"):
                return self._formatted(owner, arguments)
            case ast.Attribute(ast.Constant(str(glue)), "join") if arguments and (items := self.items(arguments[0])):
                return [glue.join(texts) for texts in self.combinations(items)]
        return [HOLE]

    def _globbed(self, items: ast.expr) -> list[str]:
        """A glob's pattern stands for its files, as in a shell, if it asks for a kind of file in the project."""
        match items:
            case ast.Call(ast.Name("sorted" | "list"), [inner]):
                return self._globbed(inner)
            case ast.Call(function, [pattern]) if self.name(function) in ("glob.glob", "glob.iglob"):
                patterns = self.texts(pattern)
            case ast.Call(ast.Attribute(folder, "glob" | "rglob"), [pattern]):
                patterns = [join(*texts) for texts in self.combinations([folder, pattern])]
            case _:
                return [HOLE]
        return [pattern if _PROJECT_GLOB.fullmatch(pattern) else HOLE for pattern in patterns]

    def _formatted(self, template: ast.expr, arguments: Sequence[ast.expr]) -> list[str]:
        results = []
        for text, *values in self.combinations([template, *arguments]):
            pieces = _FIELD.split(text)
            if values and len(pieces) == len(values) + 1:
                results.append("".join(piece + value for piece, value in zip(pieces, [*values, ""], strict=True)))
            else:
                results.append(text + HOLE)
        return results

    def _follow(self, name: str) -> Iterator[ast.expr | None]:
        """A name's values. Inside one of them the name itself is unknown, as in `a = a + b`."""
        if name in self._following:
            yield None
            return
        self._following.add(name)
        yield from self.bound.get(name, ())
        self._following.discard(name)

    def _spend(self) -> None:
        self._steps -= 1
        if self._steps < 0:
            raise OutOfSteps
