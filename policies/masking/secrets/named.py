"""Secrets that a name announces. The name, what joins it to a value, and the value are weighed together."""

import re
from collections.abc import Iterator

import re2

from policies.masking.layout import cells_below, is_prose
from policies.masking.patterns import Found, Search, scan
from policies.masking.secrets.joints import Joint, Value, value_after
from policies.masking.secrets.names import FOREIGN_PASSWORDS, STEMS, Name, name_of
from policies.masking.secrets.values import Look, look_of

# The least that a value has to look like, after each kind of joint: literal, setting, sentence and adjacent.
_NEEDED = {
    Name.PASSWORD: (Look.WORD, Look.WORD, Look.LONG, Look.MIXED),
    Name.KEY: (Look.WORD, Look.LONG, Look.LONG, Look.MIXED),
    Name.AMBIGUOUS: (Look.LONG, Look.LONG, Look.MIXED, Look.STRONG),
    Name.SUFFIXED: (Look.MIXED, Look.MIXED, Look.MIXED, Look.RANDOM),
    Name.ANY_KEY: (Look.STRONG, Look.STRONG, Look.RANDOM, None),
}
_STEM = re2.compile(f"(?i){STEMS}")
_NAME_END = re.compile(r"(?:[A-Za-z0-9_]|[.-](?=[A-Za-z0-9])){0,64}+")
_NAME_BACKWARDS = re.compile(r"(?P<name>[A-Za-z0-9_.-]{0,64}+)(?: (?P<word>[A-Za-z-]{1,16}+))?")
_LABEL = re.compile(rf"passw|passphrase|token|secret|\bkey\b|{FOREIGN_PASSWORDS}|\b(?:the|is|must|not|to|for)\b|: ?$")
_ACCOUNT = re.compile("user|login|grant", re.I)
_NEXT_ITEM = re.compile(r"""(?:["'],\s{0,40}["']|,|["']?\n {0,40}- ["']?)([^\s"',=]{1,4096}+)(?![=:]|["']:)""")
_NEXT_PIECE = re.compile(r"""["']\s{0,40}[+.]\s{0,40}["']([^\s"']{4,4096}+)(?=["'])""")
_NUMBERED_WORD = re.compile(r"[a-z]{1,12}\d [a-z]")
_PAIR_LABEL = (
    r"(?i:(?:login|credentials|creds|user(?:name)? ?/ ?pass(?:word)?)(?::| is| are):?"
    r"|(?:log|sign)(?:ged)? ?(?:in|on) (?:with|as|using)) "
)
_PAIR = re.compile(rf"{_PAIR_LABEL}[`*]*[\w.@-]{{1,64}}[`*]* ?[/:] ?[`*]*([^\s`]{{1,200}}?)[`*.,)]*(?!\S)")
_INSERT = re.compile(r"\(([\w`\", ]{1,400})\)\s{0,40}values\s{0,40}", re.I)
_ROW = re.compile(r"\(((?:'[^'\n]{0,400}'|\(\)|[^'()]){1,400}+)\)[\s,]{0,40}")
_ITEM = re.compile(r"""\s*+(?:'([^']*)'|"([^"]*)"|[^,]*)[^,]*,?""")
_LOGIN = (
    r"(?i:login|auth|authenticate|credentials?|connect|connection|mysqli|pdo|bind|bind_s|wifi\.begin|jwt\.[a-z]+"
    r"|store\.load)"
    r"(?: ?[=:] ?)?[(\[]"
)
_APP_PASSWORD = re.compile(r"[a-z]{4}(?: [a-z]{4}){3}")
_LOGIN_CALL = re2.compile(_LOGIN)
_ARGUMENTS = re.compile(r"""((?:'[^'\n]{0,200}'|"[^"\n]{0,200}"|\(\)|[^'"()\[\]]){1,200}+)[)\]]""")


def is_secret(name: Name, joint: Joint, value: str) -> bool:
    if name == Name.PIN:
        return joint != Joint.ADJACENT and bool(re.fullmatch(r"[0-9]{4,8}", value))
    needed, look = _NEEDED[name][joint], look_of(value)
    if needed is None or look < needed:
        return False
    if " " in value:  # A passphrase, or else a form's label or a message.
        may_be_one = name in (Name.PASSWORD, Name.KEY) or (name == Name.AMBIGUOUS and value.islower())
        return may_be_one and joint == Joint.LITERAL and not _LABEL.search(value.lower())
    if name == Name.AMBIGUOUS and (value.isdigit() or len(value) < 8):
        return False
    return look > Look.LONG or not re.fullmatch(FOREIGN_PASSWORDS, value.lower())


def _named(text: str) -> Iterator[Found]:
    read = 0
    for stem_start, stem_end in scan(_STEM, text):
        if stem_end <= read:
            continue
        start, end, word_before = _name_around(text, stem_start, stem_end)
        read = end
        name = name_of(text[start:end], word_before)
        if not name or _has_other_meaning(text, start, end, word_before):
            continue
        value = value_after(text, start, end)
        if value and is_secret(name, value.joint, text[value.start : value.end]):
            if _is_word_of_sentence(text, text[start:end], value):
                continue
            yield Found(value.start, value.end, "secret")
            read = value.end
            while (piece := _NEXT_PIECE.match(text, read)) and look_of(piece[1]):
                yield Found(*piece.span(1), "secret")
                read = piece.end(1)
            while (item := _NEXT_ITEM.match(text, read)) and look_of(item[1]) >= Look.STRONG:
                yield Found(*item.span(1), "secret")
                read = item.end(1)
        elif name != Name.ANY_KEY:
            for left, right in cells_below(text, start, end):
                cell = text[left:right].strip().strip("`\"'").removeprefix("**").removesuffix("**")
                if " " not in cell and not cell.endswith(",") and is_secret(name, Joint.SENTENCE, cell):
                    left = text.index(cell, left)
                    yield Found(left, left + len(cell), "secret")


def _is_word_of_sentence(text: str, name: str, value: Value) -> bool:
    """People choose passwords such as `hunter2`, but tokens are generated."""
    is_token = name.lower() in ("token", "bearer")
    return is_token and value.joint >= Joint.SENTENCE and bool(_NUMBERED_WORD.match(text, value.start))


def _name_around(text: str, start: int, end: int) -> tuple[int, int, str]:
    """The whole identifier that a stem is in, and the word before it."""
    if not text[start].isalpha():
        start += 1
    backwards = _NAME_BACKWARDS.match(text[max(0, start - 82) : start][::-1])
    rest = _NAME_END.match(text, end)
    assert backwards and rest
    return start - len(backwards["name"]), rest.end(), (backwards["word"] or "")[::-1].replace("-", "")


def _has_other_meaning(text: str, start: int, end: int, word_before: str) -> bool:
    """A bird is `identified by` its song, a test can `PASS`, and there is a `Day pass`."""
    word = text[start:end]
    if text[start - 1 : end + 1] == "[SECRET]":  # The marker, in text that is masked a second time.
        return True
    if word.lower() == "identified":
        return word != "IDENTIFIED" and not _ACCOUNT.search(text, max(0, start - 100), start)
    if word == "passwd" and re.match(r" [a-z]", text[end : end + 2]):  # The command, and a user's name.
        return word_before == "sudo" or not word_before
    if word.lower() != "pass" or re.match(r"""=|(?:\[\w*\])? *= *["']""", text[end : end + 32]):
        return False
    if not re.match(r"\W{0,2} ?[:=]", text[end : end + 4]):
        return is_prose(text, start)
    follows_user = _ACCOUNT.search(text, max(0, start - 48), start)
    return not follows_user and (word == "PASS" or (bool(word_before) and name_of(word, word_before) != Name.PASSWORD))


def _inserted(text: str) -> Iterator[Found]:
    """SQL's `INSERT` names its columns, and gives their values later."""
    for insert in _INSERT.finditer(text):
        names = [name_of(column.strip('`" ')) for column in insert[1].split(",")]
        position = insert.end()
        while any(names) and (row := _ROW.match(text, position)):
            position = row.end()
            for name, item in zip(names, _ITEM.finditer(text, *row.span(1)), strict=False):
                if name and item[1] and is_secret(name, Joint.LITERAL, item[1]):
                    yield Found(*item.span(1), "secret")


def _pairs(text: str) -> Iterator[Found]:
    """As in `Login: admin / …`."""
    for pair in _PAIR.finditer(text):
        if look_of(pair[1]) >= Look.MIXED and not pair[1].startswith("/"):
            yield Found(*pair.span(1), "secret")


def _login_arguments(text: str) -> Iterator[Found]:
    """In `login("ann", "…")` the function's name is all that announces the password."""
    for _, position in scan(_LOGIN_CALL, text):
        arguments = _ARGUMENTS.match(text, position)
        items = [item for item in _ITEM.finditer(text, *arguments.span(1)) if item[0]] if arguments else []
        for index, item in enumerate(items):
            if item.lastindex and _is_login_secret(item[item.lastindex], is_first=index == 0):
                yield Found(*item.span(item.lastindex), "secret")


def _is_login_secret(argument: str, is_first: bool) -> bool:
    """The first argument is a user or a host, unless it is clearly neither."""
    if " " in argument:
        return not is_first and bool(_APP_PASSWORD.fullmatch(argument))
    return look_of(argument) >= (Look.STRONG if is_first else Look.MIXED) and not (is_first and ":" in argument)


NAMED = (
    Search(_named, f"(?i){STEMS}"),
    Search(_inserted, r"(?i)\)[\s\pZ\v\x1c-\x1f\x85]*values"),
    Search(_pairs, _PAIR_LABEL),
    Search(_login_arguments, _LOGIN),
)
