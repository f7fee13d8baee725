"""Where an interpreter's program is: in an option, in a file, or on standard input."""

import re
from collections.abc import Sequence

from rules.engine.shell.launchers import Launch, from_file
from rules.engine.shell.words import Word, simple_word

OTHER_LANGUAGE = "script in a language other than shell or Python"

PYTHON = re.compile(r"(?:i?python|pypy)[0-9.]*")
OTHER_INTERPRETERS = frozenset({"node", "nodejs", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php", "lua"})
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


def script_operand(words: Sequence[Word]) -> Word | None:
    """The file that one of OTHER_INTERPRETERS runs."""
    return next((word for word in words[1:] if not word.text.startswith("-") and word.text != "run"), None)
