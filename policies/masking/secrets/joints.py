"""What joins a name to its value, in settings, code, markup and prose, and where that value ends."""

import re
from enum import IntEnum
from typing import NamedTuple

from policies.masking.layout import is_prose, line_around
from policies.masking.secrets.listings import MARGIN
from policies.masking.secrets.values import WORDS, Look, is_placeholder, look_of


class Joint(IntEnum):
    """In order of how surely what follows is the name's own value, and not a variable or the rest of a sentence."""

    LITERAL = 0
    """`password = "…"`, `PASSWORD=…`, `<password>…`, `--password …`"""
    SETTING = 1
    """`password: …`, alone on its line"""
    SENTENCE = 2
    """`the password is …`, or a colon in the middle of a line"""
    ADJACENT = 3
    """The next word, cell or line"""


class Value(NamedTuple):
    start: int
    end: int
    joint: Joint


_MAX_VALUE = 4096
_USUAL_VALUE = 256
"""Only a likely secret is read past this. Minified code has a name every few words, and no blank to stop at."""
_CLOSE = r"""(?:\\{0,3}["'`]|\*\*|__)?\]?"""
_SPACE = r"[ \t\u00a0]{0,40}+"
_NEXT_LINE = r"(?:\\?\r?\n[ \t]{0,40}+){1,2}"
_TYPE = (
    r"(?:\[\w{0,24}\]|(?: \[[\w=]{1,16}\]){1,4}|\??: ?[\w&'\[\]|.<> ]{2,24}?(?= =)| (?:string|N?VARCHAR\(\d+\))(?= =))"
)
_ATTRIBUTE = r"""(?:[\s,]{1,40}+["-]{0,2}[\w-]{1,24}"?(?: {0,16}[=:] ?| )(?:"[^"\n]{0,80}"|[\w-]{1,24}))"""
_VALUE_FIELD = r"""["'-]{0,2}(?i:(?:parameter)?value|default|content)\\?["']? {0,16}(?:=>|[:=]) ?"""
_PREPOSITION = "(?:for|of|on|to(?= [a-z]+ )|in|from|I|we|you|für|von|pour|para)"
_COMPLEMENT = rf"(?: \([^()\n]{{1,40}}\))?(?: {_PREPOSITION}(?: [^\s:=]{{1,32}}){{1,6}}?)?"
_VERB = (
    r"(?: (?:is|was|has been|will be|should be))?(?: (?:now|still|just|set|reset|changed))?"
    r" (?:is|was|to|as|will be|be|now|still|ist|lautet|est|es|é|[-–—→]|->):? "
)
_KINDS_OF_JOINT = (
    # name="…" value="…", <key>…</key><string>…, and the like in YAML, JSON and Terraform
    rf"(?P<paired>{_CLOSE}(?:</\w{{1,16}}>| \{{|:(?=\r?\n))?{_ATTRIBUTE}{{0,3}}?[\s,>\\]{{0,40}}+"
    rf"(?:<value>|<string>|--value |{_VALUE_FIELD}))",
    # <password>…
    r"""(?P<element>(?:["']|(?: [\w:]{1,24}="[^"\n]{0,80}"){0,3})>(?!=)\s{0,40}+(?:<value>|<!\[CDATA\[)?)""",
    # env.PASSWORD || "…", ${PASSWORD:-…}, find("password").fill("…")
    rf"(?P<fallback>{_CLOSE}\)? ?(?:\|\||\?\?|or|\?:) (?=[\"'])|:[-=](?=[^\s}}]{{1,200}}\}})"
    r"""|["'](?:,? ?[^(){}\n]{0,24}\})?\)\)?\.(?:send_?[Kk]eys|type|fill|pressSequentially)\()""",
    # password: str = "…", also with the value on the next line or in a list
    rf"{_CLOSE}{_TYPE}?(?P<sign>{_SPACE}(?::=|=>|<-|\?=|={{1,3}}|:(?!:)|：)(?:\*\*|__)?{_SPACE})"
    rf"(?:(?P<below>(?:[|>][+-]?)?{_NEXT_LINE}(?:```\w{{0,12}}\n|- )?)|\[\s{{0,40}}(?=[\"']))?",
    # define("PASSWORD", "…"), setPassword("…")
    r"""(?P<argument>\\?["'], {0,8}|\((?=[@A-Za-z]?["']))""",
    # IDENTIFIED BY '…'
    r"""(?P<sql> (?i:(?:with \w{1,32} )?(?:by|as)(?: password)?|for ['"`]?\w{1,32}['"`]?@\S{1,64} =) )""",
    # The password for the router is …
    rf"(?P<verb>{_CLOSE}{_COMPLEMENT}(?:{_VERB}|(?::| is:)(?:{_NEXT_LINE}| )|[是为は] ?))",
    # The next cell, line or word. A router's configuration puts the kind of encryption between.
    rf"(?P<blank>{_CLOSE}(?:{_SPACE}\|{_SPACE}|{_SPACE}{_NEXT_LINE}|[ \t]{{1,40}}+(?:[05789] )?))",
)
_JOINTS = re.compile("|".join(_KINDS_OF_JOINT))
_WRAPPER = r"(?:new )?[\w.:\[\]]{0,24}(?:[Ss]ecret\w{0,6}|[Ss]tring|byte|::from|PASSWORD|(?i:md5|sha\d?|crypt))\("
_QUOTED = re.compile(
    rf"(?:{_WRAPPER})?(?:[bruLN@$]|u8)?"
    r"""(?P<quote>\\{0,3}["']|`|\*\*)(?P<value>(?:[^\n"'`*\\]++|(?!(?P=quote))\\?.)++)(?=(?P=quote)|\Z)"""
    r"|[“‘«„「](?P<typeset>[^\n”’»“」]{1,256}+)|(?<==)\{(?=[^\s{}]{1,64}[;!@#])(?P<odbc>[^\s{}]{1,256}+)"
)
_BARE = re.compile(r"""(?:[^\s"'`<\]\\，。、（）]++|<(?!/)|\](?!\]>)|\\(?![nr"']))++""")
_SCHEMES = "(?i:bearer|basic|token|bot|apikey|api-key|key|ssws|oauth|negotiate|ntlm)"
_SCHEME = re.compile(rf"{_SCHEMES} (?=\S)")
_SCHEME_APART = re.compile(
    rf"""\\?["']{_SCHEMES} (?:%s|\{{0?\}})?\\?["']\s{{0,40}}(?:\.(?:format|concat)\(|[+&%]|\.\.?|\|\|)\s{{0,40}}"""
)
"""As in `"Bearer " + "…"`."""
_SHELL_END = re.compile(r"[;|<>]|&&|&(?=[\w.-]+=|$)|,(?=[\w.-]+=)")
_PARAMETER_END = re.compile("[&#]")
_IN_BACKGROUND = re.compile(r"&[a-z]{2,} ")
_LINE_END = re.compile(r"[ \t]*(?:\r?\n|\Z|\\\n|#|//)")
_STARTS_LINE = re.compile(r"[\s>*#\"'-]*(?:\d+[:→\t] *)?")
_DIRECTIVE = re.compile(r"(?:\b(?:ENV|ARG|[Ss]et[Ee]nv|setx|set(?: -\w+)*|config|login \S+) (?:\S*[\"':])?)$")
_SETS = re.compile(r"(?i:define|(?:set|put|add|header|env|get|fetch)\w*) ?\( ?\\?[\"']$")
_VALUE_FIRST = re.compile(r' value="([^"]+)" (?:name|key)="$')
_SAID_FIRST = re.compile(r"""(?<!\S)["'`]?([^\s"'`]++)["'`]? (?:is|was|as) (?:the|my|y?our) (?:\w+ )?$""")
_QUOTED_VARIABLE = re.compile(r"""(?:-e|--env|\bset|\bexport|-) ["']$""")
_CHANGES = re.compile(r"(?i)\b(?:(?:re)?set|change[ds]?|use|using|enter|type)\b")
_SETTER = re.compile(r"(?:.*\.)?(?:(?:set|with)\w*|password|apikey|token)", re.I)
_SETTING = re.compile(r"[A-Za-z_.-]{2,}=[^=\s]")
_USED_AS_VALUE = re.compile(r"(?:[$=]|\$\{|\S<|(?i:your)_)[\w.-]*$")
_OPEN_CALL = re.compile(r"\w\((?:[^()]|\([^()]*\))*$")
_EXPRESSION = re.compile(r"[$@&*!]?[A-Za-z_][\w$]*(?:(?:\??\.|::|->)[A-Za-z_][\w$]*)*(?P<call>!?[(\[<].*)?[?!]?")
_ATTRIBUTE_PATH = re.compile(r"(?:[$@]?[A-Za-z_]+\d?(?:\??\.|::|->))+[A-Za-z_]+\d?")
_IDENTIFIER = re.compile(r"[A-Za-z]*_[A-Za-z_]+\d?|[a-z]+(?:[A-Z][a-z]+)+\d?|(?:[A-Z][a-z]+){2,}")
_DECLARATION = re.compile(r"\b(?:const|let|var|val|final|[Ss]tring) $|\$$")
_CONTINUES_AS_CODE = re.compile(r"[)\]}]|[,;](?:\s|\Z|\))| (?:[+|?*}]|or |if |as )")
_CLOSERS = {")": "(", "]": "[", "}": "{"}


def value_after(text: str, start: int, end: int) -> Value | None:
    """What may be the value of the name at `text[start:end]`."""
    before = text[line_around(text, start)[0] : start]
    if earlier := _earlier_value(text, start, end, before):
        return earlier
    joined = _JOINTS.match(text, end)
    if not joined or _crosses_margin(text, start - len(before), joined):
        return None
    scheme = _SCHEME_APART.match(text, joined.end())
    quoted = _QUOTED.match(text, (scheme or joined).end(), end + _MAX_VALUE)
    value = _quoted_value(text, start, before, joined, quoted) if quoted else _bare_value(text, start, before, joined)
    if not value or (value.joint < Joint.SENTENCE and (quoted or not joined["blank"])):
        return value
    is_next_setting = _SETTING.match(text, value.start, value.end + 1)
    is_value_itself = before.endswith("!") or (
        not joined["sign"] and _USED_AS_VALUE.search(before[-4:] + text[start:end])
    )
    return None if is_next_setting or is_value_itself else value


def _crosses_margin(text: str, line_start: int, joined: re.Match[str]) -> bool:
    """A listing is read again without its margins, which here would pass for a field or a value."""
    next_line = text.find("\n", *joined.span()) + 1
    return bool(next_line and MARGIN.match(text, next_line) and MARGIN.match(text, line_start))


def _earlier_value(text: str, start: int, end: int, before: str) -> Value | None:
    """As in `value="…" name="password"`, or `use … as the password`."""
    offset = start - len(before)
    if before.endswith(('name="', 'key="')) and (attribute := _VALUE_FIRST.search(before)):
        return Value(offset + attribute.start(1), offset + attribute.end(1), Joint.LITERAL)
    sentence = text[start:end] == "password" and _SAID_FIRST.search(before, max(0, len(before) - 100))
    if sentence and look_of(sentence[1]) >= Look.MIXED:
        return Value(offset + sentence.start(1), offset + sentence.end(1), Joint.ADJACENT)
    return None


def _quoted_value(text: str, start: int, before: str, joined: re.Match[str], quoted: re.Match[str]) -> Value | None:
    left, right = quoted.span(quoted.lastgroup or 0)
    # In `"Password: "+name`, the quote ends the string that the name is in.
    ends_string = text[left] in ",)+;" and (before + text[start : left - 1]).count(text[left - 1]) % 2
    joint = _quoted_joint(text[start : joined.start()], before, joined)
    if text[left].isspace() or ends_string or joint is None:
        return None
    scheme = _SCHEME.match(text, left, right)
    return Value(scheme.end() if scheme else left, right, joint)


def _bare_value(text: str, start: int, before: str, joined: re.Match[str]) -> Value | None:
    left = (_SCHEME.match(text, joined.end()) or joined).end()
    bare = not joined["argument"] and _BARE.match(text, left, left + _USUAL_VALUE)
    if bare and len(bare[0]) == _USUAL_VALUE and look_of(bare[0]) >= Look.MIXED:
        bare = _BARE.match(text, left, left + _MAX_VALUE)
    if not bare:
        return None
    if joined["sign"] == "=" and _QUOTED_VARIABLE.search(before[-12:]):  # -e "PASSWORD=with blanks"
        closing = text.find(before[-1], left, line_around(text, left)[1])
        if closing > 0:
            return Value(left, closing, Joint.LITERAL)
    joint = _bare_joint(text, start, before, joined, bare)
    right = _bare_end(bare[0], joined, joint) + left
    ending = _PARAMETER_END if before.endswith(("?", "&")) else _IN_BACKGROUND
    if joined["sign"] == "=" and (following := ending.search(text, left, right + 1)):
        right = following.start()
    return None if _is_expression(text, left, right, start, joined) else Value(left, right, joint)


def _quoted_joint(name: str, before: str, joined: re.Match[str]) -> Joint | None:
    if joined["argument"] == "(":  # Not `getpass("…")` or `get_secret("…")`.
        return Joint.LITERAL if _SETTER.fullmatch(name) else Joint.ADJACENT
    if joined["argument"]:
        if name[0] == "-" or _SETS.search(before[-40:]):
            return Joint.LITERAL
        return Joint.ADJACENT if before.rstrip("\\\"' #").endswith("(") else None  # Or it is a list of names.
    if joined["below"] or (joined["blank"] and "\n" in joined["blank"]):
        return Joint.SENTENCE
    if joined["blank"] and name.istitle() and name.isalpha():
        return Joint.SENTENCE
    return Joint.LITERAL


def _bare_joint(text: str, start: int, before: str, joined: re.Match[str], bare: re.Match[str]) -> Joint:
    name = text[start : joined.start()]
    ends_line = bool(_LINE_END.match(text, bare.end()))
    is_alone = ends_line and bool(_STARTS_LINE.fullmatch(before))
    if joined["element"]:
        is_closed = re.match(r"\s*(?:</|\]\]>)", text[bare.end() : bare.end() + 48])
        return Joint.LITERAL if is_closed and not before.endswith("/") else Joint.ADJACENT
    if joined["paired"] or joined["fallback"]:
        return Joint.LITERAL
    if joined["below"]:
        return Joint.SETTING if joined["below"][0] in "|>" else Joint.SENTENCE if ends_line else Joint.ADJACENT
    if sign := joined["sign"]:
        is_header = before[-1:] in ("'", '"') and text.startswith(before[-1], bare.end())
        if sign == "=" or is_header or (sign == ":" and before.endswith("/")):
            return Joint.LITERAL
        if is_alone:  # Under a capitalised label, a short word is a form's or a manual's.
            return Joint.SENTENCE if name.istitle() and look_of(bare[0]) == Look.WORD else Joint.SETTING
        return Joint.SENTENCE
    if verb := joined["verb"] or joined["sql"]:
        may_be_a_place = verb.endswith((" to ", " as ")) and not _CHANGES.search(before[-32:] + verb)
        return Joint.ADJACENT if may_be_a_place else Joint.SENTENCE
    if joined["blank"].strip(" ") in ("", "\\\n"):
        is_setting = "_" in name and not is_prose(text, start)
        is_flag = re.fullmatch(r"--.*|-[A-Za-z][a-zA-Z.-]*", name) and before.strip() and not is_prose(text, start)
        if is_flag or ((ends_line or is_setting) and _DIRECTIVE.search(before[-80:])):
            return Joint.LITERAL
        if is_alone and joined["blank"] == " " and name.islower() and name not in ("password", "token", "secret"):
            return Joint.SETTING
        is_directive = ends_line and len(WORDS.findall(name)) > 1 and not is_prose(text, start)
        return Joint.SENTENCE if is_directive else Joint.ADJACENT
    return Joint.ADJACENT if "\n" in joined["blank"] else Joint.SENTENCE


def _bare_end(value: str, joined: re.Match[str], joint: Joint) -> int:
    """Short of the next command or parameter, the sentence's punctuation and brackets that it did not open."""
    if joint != Joint.SETTING and not joined["element"]:
        value = _SHELL_END.split(value, maxsplit=1)[0]
    while value and (
        value[-1] in ".,:;\\" or (value[-1] in _CLOSERS and _CLOSERS[value[-1]] not in value[:-1]) or value[-2:] == "**"
    ):
        value = value.removesuffix("*")[:-1]
    return len(value)


def _is_expression(text: str, start: int, end: int, name_start: int, joined: re.Match[str]) -> bool:
    """In code a literal has quotes, so a bare word is a variable, a type or a call."""
    value = text[start:end]
    expression = _EXPRESSION.fullmatch(value)
    if not expression or joined["element"] or joined["paired"] or joined["fallback"]:
        return False
    path = value[: expression.start("call")] if expression["call"] else value
    if look_of(path) == Look.RANDOM and re.search(r"\d.*\d", path):
        return False
    if expression["call"]:
        return not re.search(r"\d[A-Za-z]", path) or value[-1] in "([)]"
    if _ATTRIBUTE_PATH.fullmatch(path):
        return bool(joined["sign"]) or not path[0].isupper()
    if not joined["sign"] or re.search(r"[a-z]\d+[A-Za-z]{2}|\d{3}", path):  # Few variables are spelled so.
        return False
    return _is_variable(text, start, end, name_start, joined)


def _is_variable(text: str, start: int, end: int, name_start: int, joined: re.Match[str]) -> bool:
    """Whether one word after a sign is in code, and not in a shell's command or a file of settings."""
    name, word, sign = text[name_start : joined.start()], text[start:end], joined["sign"]
    before = text[line_around(text, name_start)[0] : name_start][-200:]
    if _OPEN_CALL.search(before) and not is_prose(text, start):
        return True
    if sign == "=":  # An argument on a line of its own.
        return text.startswith((",", ")"), end) and bool(_LINE_END.match(text, end + 1)) and not name.isupper()
    if _DECLARATION.search(before) or name.startswith(("self.", "this.")):
        return True
    if "=" in sign and is_placeholder(word[:-1]):  # `token = token2`
        return True
    is_label = ":" in sign and name[0].isupper()
    if _IDENTIFIER.fullmatch(word) and not is_label:
        return True
    is_like_a_password = word[0].isupper() and word[-1].isdigit()
    return bool(_CONTINUES_AS_CODE.match(text, end)) and not is_like_a_password and not is_prose(text, start)
