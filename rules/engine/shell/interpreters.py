"""Where an interpreter's program is: in an option, in a file, or on standard input."""

import re
from collections.abc import Sequence
from itertools import pairwise

from rules.engine.shell.launchers import Launch, from_file
from rules.engine.shell.syntax import Simple, Statement
from rules.engine.shell.words import Word, simple_word

OTHER_LANGUAGE = "script in a language other than shell or Python"

PYTHON = re.compile(r"(?:i?python|pypy)[0-9.]*")
OTHER_INTERPRETERS = frozenset(
    {"node", "nodejs", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php", "lua", "go", "java", "rscript", "julia"}
)
PACKAGE_RUNNERS = frozenset({"npx", "bunx", "pnpm", "yarn"})
SQL_CLIENTS = frozenset({"psql", "mysql", "mariadb", "sqlite3", "cqlsh"})
_CODE_OPTION = re.compile(r"-[a-zA-Z]*[eEpr]|--eval|--print|eval")
_ACTION = re.compile(
    r"child_process|Deno\.(?:run|Command|remove)|Bun\.(?:spawn|write|\$)|FileUtils|File\.(?:write|delete)|Net::|LWP"
    r"|(?<![\w./])(?:system|exec|qx|unlink|rmtree|remove_tree)[ ({]"
    r"|\b(?:rm|rmdir|unlink|writeFile|appendFile|rename|fetch|popen|shell_exec|passthru|file_put_contents|os\.execute)"
    r"(?:Sync)?\("
)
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
            return from_file(words, simple_word(value.replace(".", "/") + ".py"))
        at += 2 if text in ("-W", "-X") else 1
    return from_file(words, words[at] if at < len(words) and words[at].text != "-" else None)


def script_operand(name: str, words: Sequence[Word]) -> Word | None:
    """The file that one of OTHER_INTERPRETERS runs, by itself or under one of PACKAGE_RUNNERS."""
    operands = [word for word in words[1:] if not word.text.startswith("-")]
    if name in PACKAGE_RUNNERS and not (operands and operands[0].text in OTHER_INTERPRETERS):
        return None
    if name == "go" and not (operands and operands[0].text == "run"):
        return None
    files = [word for word in operands if "." in word.text or "/" in word.text]
    return next((word for word in files or operands if word.text != "run"), None)


def acts_inline(name: str, simple: Simple) -> bool:
    """Whether code in an option or a heredoc names a way to run a command, change a file or reach the network."""
    code = [word.text for option, word in pairwise(simple.words) if _CODE_OPTION.fullmatch(option.text)]
    code += [redirection.body.text for redirection in simple.redirections if redirection.body]
    has_backticks = name in ("ruby", "perl", "php") and any("`" in text for text in code)
    return has_backticks or any(map(_ACTION.search, code))


def sql_file(simple: Simple, upstream: Statement | None) -> Word | None:
    """The file that one of SQL_CLIENTS is given: by an option, a redirect or `cat FILE |`."""
    for option, word in pairwise(simple.words):
        if option.text in ("-f", "--file", "-init"):
            return word
        if word.text.startswith("--file="):
            return simple_word(word.text.removeprefix("--file="))
    if isinstance(upstream, Simple) and len(upstream.words) == 2 and upstream.words[0].text == "cat":
        return upstream.words[1]
    return next((redirection.target for redirection in simple.redirections if redirection.operator == "<"), None)
