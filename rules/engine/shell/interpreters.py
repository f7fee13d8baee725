"""Where an interpreter's program is: in an option, in a file, or on standard input."""

import re
import sys
from collections.abc import Sequence
from itertools import pairwise

from rules.engine.shell.launchers import Launch, from_file
from rules.engine.shell.syntax import Simple, Statement
from rules.engine.shell.words import Word, simple_word

OTHER_LANGUAGE = "script in a language other than shell or Python"

PYTHON = re.compile(r"(?:i?python|pypy)[0-9.]*")
OTHER_INTERPRETERS = frozenset(
    {"node", "nodejs", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php", "lua", "go", "java", "rscript", "julia"}
    | {"osascript", "expect"}
)
AWKS = frozenset({"awk", "gawk", "mawk", "nawk"})
PACKAGE_RUNNERS = frozenset({"npx", "bunx", "pnpm", "yarn"})
SQL_CLIENTS = frozenset({"psql", "mysql", "mariadb", "sqlite3", "cqlsh"})
_CODE_OPTION = re.compile(r"-[a-zA-Z]*[ceEpr]|--eval|--print|eval")
_ATTACHED_CODE = re.compile(r"(?:--eval=|--print=|-[a-df-z]{0,4}[eEr])(.+)", re.S)
_AWK_ACTION = re.compile(r"\bsystem *\(|\| *getline|\| *\"[\w/]*sh\b")
_SQL_INCLUDE = re.compile(r"(?:-f|--file=|(?:\.read|source|\\i|\\\.) +)([^\s;]+);?")
_ACTION = re.compile(
    r"child_process|Deno\.(?:run|Command|remove)|Bun\.(?:spawn|write|\$)|FileUtils|File\.(?:write|delete)|Net::|LWP"
    r"|do shell script|\bspawn\b|require\(.(?:node:)?(?:https?|net).\)|\bhttps?\.(?:get|request)\("
    r"|(?:readFile|File\.read|file_get_contents)(?:Sync)?\((?![\x22'](?:\./)?\w[\w/-]*\.\w+[\x22'][,)])"
    r"|(?<![\w./])(?:system|exec|qx|unlink|rmtree|remove_tree)[ ({]"
    r"|\b(?:rm|rmdir|unlink|writeFile|appendFile|rename|fetch|popen|shell_exec|passthru|file_put_contents|os\.execute)"
    r"(?:Sync)?\("
)
_SCRIPT_RUNNERS = ("pdb", "cProfile", "profile", "trace", "coverage")
_IMPORT = re.compile(r"(?:^|;)[ \t]*+(?:from ([\w.]++) import ([\w, ]*+)|import ([\w., ]++))", re.M)
_PROGRAM_OPTION = re.compile(r"-[bBdEiIOPqsSuvx]*([cm])(.*)", re.S)


def python_launch(words: Sequence[Word]) -> Launch:
    at = 1
    while at < len(words) and (text := words[at].text).startswith("-") and text != "-":
        if text in ("-V", "--version", "-h", "--help"):
            return Launch(words)
        if option := _PROGRAM_OPTION.fullmatch(text):
            value = option[2] or "".join(word.text for word in words[at + 1 : at + 2])
            if option[1] == "c":
                return Launch(words[: at + 1], script=value)
            operands = [word for word in words[at + 1 :] if word.text.endswith(".py")]
            if value in _SCRIPT_RUNNERS and operands:
                return from_file(words, operands[0])
            return from_file(words, simple_word(value.replace(".", "/") + ".py"))
        at += 2 if text in ("-W", "-X") else 1
    return from_file(words, words[at] if at < len(words) and words[at].text != "-" else None)


def imported_files(code: str) -> list[str]:
    """The files that Python code may import, from whichever folder. The standard library's are left out."""
    modules: list[str] = []
    for package, members, plain in _IMPORT.findall(code):
        names = [item.split()[0] for item in (members or plain).split(",") if item.strip()]
        modules += [package, *(f"{package}.{name}" for name in names)] if package else names
    own = [module.strip(".") for module in modules if module.partition(".")[0] not in sys.stdlib_module_names]
    return [module.replace(".", "/") + ".py" for module in dict.fromkeys(own) if module]


def script_operand(name: str, words: Sequence[Word]) -> Word | None:
    """The file that one of OTHER_INTERPRETERS runs, by itself or under one of PACKAGE_RUNNERS."""
    operands = [word for word in words[1:] if not word.text.startswith("-")]
    if name in PACKAGE_RUNNERS and not (operands and operands[0].text in OTHER_INTERPRETERS):
        return None
    if name == "go" and not (operands and operands[0].text == "run"):
        return None
    files = [word for word in operands if "." in word.text or "/" in word.text]
    return next((word for word in files or operands if word.text != "run"), None)


def acts_inline(name: str, simple: Simple, upstream: Statement | None) -> bool:
    """Whether inline code names a way to run a command, change a file, read one outside the project or go online."""
    if name in AWKS:
        return any(_AWK_ACTION.search(word.text) for word in simple.words)
    code = [word.text for option, word in pairwise(simple.words) if _CODE_OPTION.fullmatch(option.text)]
    code += [redirection.body.text for redirection in simple.redirections if redirection.body]
    code += [match[1] for word in simple.words if (match := _ATTACHED_CODE.fullmatch(word.text))]
    if isinstance(upstream, Simple) and all(word.text == "-" for word in simple.words[1:]):
        code += [word.text for word in upstream.words]
        code += [redirection.body.text for redirection in upstream.redirections if redirection.body]
    has_backticks = name in ("ruby", "perl", "php") and any("`" in text for text in code)
    return has_backticks or any(map(_ACTION.search, code))


def sql_files(simple: Simple, upstream: Statement | None) -> list[Word]:
    """The files that one of SQL_CLIENTS is given: by an option, a command of its own, a redirect or `cat FILE |`."""
    files = [word for option, word in pairwise(simple.words) if option.text in ("-f", "--file", "-init")]
    files += [simple_word(match[1]) for word in simple.words if (match := _SQL_INCLUDE.fullmatch(word.text))]
    if isinstance(upstream, Simple) and upstream.words and upstream.words[0].text == "cat":
        files += upstream.words[1:]
    return files + [redirection.target for redirection in simple.redirections if redirection.operator == "<"]
