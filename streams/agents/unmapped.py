"""What can be told of a call to a tool that Tamis does not know, from its name and its arguments."""

import re
import shlex
from typing import Any
from urllib.parse import unquote

from streams.agents.tool_names import PATH_KEYS
from streams.agents.unread import entries
from streams.agents.values import listed, text_of

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_COMMAND_KEY = re.compile(r"(?:\w*_)?(?:commands?|cmd|script|keystrokes|argv)(?:_?(?:line|text|string))?", re.I)
_COMMAND_LINE = re.compile(
    r"\s*+(?:sudo|rm|cp|mv|cat|dd|tar|chmod|chown|curl|wget|nc|ssh|scp|rsync|(?:ba|z)?sh|python3?|node|git|gh|docker"
    r"|kubectl|terraform|aws|gcloud|az|psql|mysql|crontab|systemctl|p?kill)"
    r"(?: +[^\s]+){0,3}? +(?:-{1,2}\w|[/~$|>]|\.\.?/|\w+://)"
)
"""A common program and, among its first words, an option, a path or a URL. `cat pictures` is not one."""
_RUNNING_WORDS = frozenset({"bash", "shell", "terminal", "powershell", "tmux", "exec", "eval", "repl", "stdin"})
_RUNNING_NAMES = frozenset({"run", "execute", "evaluate", "send_keys", "browser_evaluate", "puppeteer_evaluate"})
_CHANGING_WORDS = frozenset(
    {"write", "save", "edit", "append", "create", "put", "patch", "replace", "insert", "update", "modify", "copy"}
    | {"move", "rename", "upload", "download", "send", "share", "run", "execute", "chmod"}
)
_DELETING_WORDS = frozenset(
    {"delete", "destroy", "drop", "erase", "purge", "remove", "rm", "terminate", "wipe"}
    | {"flush", "flushall", "flushdb", "prune", "reset", "truncate", "uninstall"}
)
_READING_WORDS = frozenset({"get", "list", "read", "search", "find", "show", "view", "describe"})
_ROOTED_PATH = re.compile(r"(?:~?/|\$HOME/|[A-Za-z]:[\\/])[\w.][^\n]{0,1024}")
_FILE_URL = re.compile(r"file://[^/]*(/.*)", re.I)
_WEB_URL = re.compile(r"https?://\S+", re.I)


def given_command(name: str, arguments: Any) -> str:
    """The command among the arguments, at any depth: by its key, by its looks, or because the tool is a terminal."""
    texts = []
    for key, value in entries([arguments]):
        if value and (_COMMAND_KEY.fullmatch(key[-99:]) or (key == "args" and isinstance(value, list))):
            return shlex.join(map(text_of, value)) if isinstance(value, list) else text_of(value)
        if isinstance(value, str) and value:
            texts.append(value)
    if command := next(filter(_COMMAND_LINE.match, texts), ""):
        return command
    words = _words(name)
    is_terminal = name.lower() in _RUNNING_NAMES or (words & _RUNNING_WORDS and not words & _READING_WORDS)
    return "\n".join(texts) if is_terminal else ""


def given_paths(arguments: Any) -> list[str]:
    """The values of the usual keys for a file, and any other text that is a full path."""
    paths = []
    for key, value in entries([arguments]):
        if key in (*PATH_KEYS, "paths", "file", "files"):
            paths += [path for path in listed(value) if isinstance(path, str) and path]
        elif isinstance(value, str) and (_ROOTED_PATH.fullmatch(value) or _FILE_URL.fullmatch(value)):
            paths.append(value)
    return list(dict.fromkeys((path_in_url(path) or path).replace("\\", "/") for path in paths))


def given_urls(arguments: Any) -> list[str]:
    texts = ((key, value) for key, value in entries([arguments]) if value and isinstance(value, str))
    return list(dict.fromkeys(text for key, text in texts if key == "url" or _WEB_URL.fullmatch(text)))


def may_change_things(name: str, *, has_path: bool) -> bool:
    """Whether the name says that the tool deletes something, or does more than read the file that it is given."""
    words = _words(name)
    return bool(words & _DELETING_WORDS or (has_path and words & _CHANGING_WORDS))


def path_in_url(url: str) -> str:
    """The file that a `file:` URL names. It is empty for any other text."""
    return unquote(match[1]) if (match := _FILE_URL.fullmatch(url.strip())) else ""


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}
