"""How much a value looks like a secret, whatever it is called."""

import re
from enum import IntEnum


class Look(IntEnum):
    """In order of the evidence that a value gives. The vaguer its name, the more it has to give."""

    NOTHING = 0
    """A placeholder, a reference, a path or a keyword."""
    WORD = 1
    """`tiger`, `1234`"""
    LONG = 2
    """`correct-horse-battery`"""
    NUMBERED = 3
    """`plum-orchard-42`, `482133`"""
    MIXED = 4
    """`hunter2`, `Pl@mOrchard`"""
    STRONG = 5
    """`Plum7Orchard!`"""
    RANDOM = 6


WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
"""The words of an identifier in any style."""
_STAND_INS = {
    "variable": r"\\?\$(?:[{(]|env:|(?:[A-Z_][A-Z0-9_]*|[a-z_]+\d?|[A-Za-z_]+|[\d.,]+)(?:$|[\[/:-]|\.[a-z]))",
    "brackets": r"<[^>]*>|\{[^}]*\}|\[[^]]*\]|\(.*\)$|[<{[]+[^\d!@#%^&*]*$",
    "template": r"#\{|%(?:[sdv]\W*(?:n|$)|\(|[\w.]+%$)|__\w+__$|@\w+@$",
    "YAML's tag or alias, or a symbol": r"[!*&:@](?:[A-Z]?[a-z]+(?:_[a-z]+|[A-Z][a-z]{2,})*|[A-Z_]+)$",
    "flag": r"-{1,2}[a-z][a-z-]*(?:=|$)",
    "where it is kept": r"[a-z][a-z0-9+]*://|(?:arn|env|file|vault|ref|secret|ssm):|ENC[\[(]",
    "path": r"@?(?:~|\.{1,2})/|@?/[a-z][a-z0-9_.-]*(?:/|$)|/Users/|[A-Z]:\\|[a-z_.-]+(?:/[a-z0-9_.-]+){2}",
    "file": r"[\w./-]+\.(?:txt|json|ya?ml|pem|key|crt|p12|jks|env|conf|cfg|ini|py|js|sh|html|gpg|pub|xml|com|org)$",
    "price": r"[€£¥]\d|[\d.,]+ ?(?:[€£¥]|[€£¥$]/[a-z]+)$",
    "quantity": r"\d+[.,]\d+(?:\.\d+)*\W?$|\d{4}-\d\d-\d\d|\d{1,4}(?:[a-z]{1,2}|-[a-z]+|-\d{1,3})$",
}
_STAND_IN = re.compile("|".join(_STAND_INS.values()))
_ELIDED = re.compile(r"xxxx|XXXX|\*\*\*|\.\.\.|[…•●]|\$[{(]|\{\{|<[a-zA-Z_ -]{3,}>|\[[A-Z_]{3,}\]|EXAMPLE(?:KEY)?$")
_ASKS_FOR_ONE = re.compile(
    r"your\w*|insert|enter|replace\w*|paste|change(?:me|this)?|example|placeholder|here|redacted|todo|dummy|sample|xxx"
)
GENERIC = re.compile(
    r"(?:my|the|an?|some|new|old|current|user|benutzer|name|db|database|api|app|access|auth|client|private|id|value|text|plain"
    r"|pass(?:word|wd|phrase|wort|e)?|pwd?|secrets?|tokens?|keys?|credentials?|hash(?:ed)?|input|field|confirm|jwt)+"
)
"""Words that say what kind of thing belongs here, as in `mypassword` or `access_token`."""
_NAMES_ONE = re.compile(r"\b(?:secret|token|key)$|pass(?:word|wd|phrase)\b")
_KEYWORDS = re.compile(
    r"true|false|yes|no|on|off|null|none|nil|undefined|empty|blank|unset|default|auto|required|optional|nullable|enabled?"
    r"|disabled?|hidden|masked|removed|invalid|incorrect|expired|missing|unknown|include|omit|same-origin|prompt|ask"
    r"|str|string|bytes|char|varchar|bool|boolean|int|integer|number|object|any|secretstr|securestring|self|this"
    r"|bearer|basic|digest|option|flag|argument|parameter|file|stdin|await|async|function|lambda|foo|bar|n/a"
)
_TECHNICAL = (
    r"(?:u?int|float|[uif]|sha|md|aes|rsa|base|utf|[her]s|x|pkcs|oauth|wpa|tlsv?|ed|argon|pbkdf|ipv|rfc|krb|iso|ntlmv"
    r"|erc|aws|bytes|vec|win|python)[-.#]?\d{1,5}(?:[a-z]{1,2}|_t)?"
)
_TERM = re.compile(rf"(?:[a-z]+[ _./:-])*{_TECHNICAL}(?:[ _./:-](?:[a-z]+|\d+|{_TECHNICAL}))*")
"""The name of a type, an encoding or an algorithm, such as `uint32` or `scram-sha-256`."""
_SLUG = re.compile(r"(?:[a-z]+|[0-9]+|v[0-9])(?:[ ._-](?:[a-z]+|[0-9]+|v[0-9]))*")
_ONLY_WORDS = re.compile(r"[A-Za-z]++(?:[ ._/'’-]++(?:[A-Za-z]++|\d{1,2}))*+[.:?!]? ?")
_HEXADECIMAL = re.compile(r"(?=.*[0-9])(?=.*[a-f])[0-9a-f-]+", re.I)
_NOT_A_WORD = re.compile(r"[0-9]|[!@#$%^&*+~?=][A-Za-z]|[A-Za-z][!@#$%^&*]")
_STRONG = re.compile(r"(?=.{8})(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?:.*[!@#$%^&*]|.*\d[A-Za-z]+\d)")
_WORD_ENDING = re.compile(
    r"(?:ed|ly|ing|ion|ble|[ea]nt|[ea]nce|ive|ity|ic|al|ous|ory|ure|tor|ate|mente|lich|ung|isch|iert)s?$"
)
_RUNS = re.compile(r"[A-Za-z0-9]+")
_SWITCHES = re.compile(r"[A-Z][a-z]{2,}|[A-Z]+|[a-z]+|[0-9]+")


def look_of(value: str) -> Look:
    value = value[:128]
    if len(value) < 4 or is_placeholder(value) or _KEYWORDS.fullmatch(value.lower()) or not _RUNS.search(value):
        return Look.NOTHING
    is_list_of_rules = value.islower() and "|" in value and any(map(_KEYWORDS.fullmatch, value.split("|")))
    if is_list_of_rules or _TERM.fullmatch(value[:48].lower()):  # `required|min:8`, `string|null`
        return Look.NOTHING
    if _is_random(value):
        return Look.RANDOM
    if _SLUG.fullmatch(value) and re.search(r"\d", value):
        return Look.NUMBERED if len(value) >= 6 else Look.WORD
    if not _NOT_A_WORD.search(value.strip("*!?#")) or not re.search("[A-Za-z]", value):  # `Email*`, `wrong!`
        return Look.LONG if _is_long(value) else Look.WORD
    if len(value) < 6 or len("".join(_RUNS.findall(value))) * 2 <= len(value):
        return Look.WORD
    return Look.STRONG if _STRONG.match(value) else Look.MIXED


def is_placeholder(value: str) -> bool:
    """Whether it stands for a secret without being one: `$TOKEN`, `<key>`, `sk-xxxx`, `YOUR_API_KEY`, `password`."""
    if _STAND_IN.match(value) or _ELIDED.search(value):
        return True
    if not _ONLY_WORDS.fullmatch(value):
        return False
    words = [word.lower() for word in WORDS.findall(value)]
    is_variable = value.isupper() and "_" in value
    names_one = len(words) > 1 and _NAMES_ONE.search(" ".join(words))  # `my-tls-secret`, `passwd-on-proxy`
    is_about_secrets = names_one or GENERIC.fullmatch("".join(words))
    return bool(is_variable or is_about_secrets or any(map(_ASKS_FOR_ONE.fullmatch, words)))


def switches(value: str) -> int:
    """How many stretches of capitals, small letters or digits it has. A capitalised word is one."""
    return len(_SWITCHES.findall(value))


def _is_long(value: str) -> bool:
    """Three words or more, or more letters than most words have and no ending that marks it as one."""
    runs = _RUNS.findall(value)
    if len(runs) > 1:
        return len(runs) >= 3 and min(map(len, runs)) >= 3 and value.isascii()
    return value.isascii() and (len(value) > 18 or (len(value) >= 12 and not _WORD_ENDING.search(value)))


def _is_random(value: str) -> bool:
    if len(value) < 16 or " " in value or not value.isascii():
        return False
    if _HEXADECIMAL.fullmatch(value):
        return True
    within_words = switches(value) - len(_RUNS.findall(value))
    return within_words >= len(value) * (0.2 if re.search(r"\d", value) else 0.33)
