"""What a name says about its value: `DB_PASSWORD` holds a secret, and `password_file` is only about one."""

import re
from enum import Enum, auto
from functools import lru_cache

from policies.masking.secrets.values import WORDS


class Name(Enum):
    PASSWORD = auto()
    KEY = auto()
    """`api_key`, `CLIENT_SECRET`, `access token`"""
    AMBIGUOUS = auto()
    """A word with other meanings: `token`, `secret`, `pass`"""
    SUFFIXED = auto()
    """One of those, and then a word that may or may not change the subject: `PASSWORD_BILLING`"""
    ANY_KEY = auto()
    """`key`, `maps_key`"""
    PIN = auto()


FOREIGN_PASSWORDS = (
    "kennwort|mot de passe|contraseña|senha|wachtwoord|hasło|lösenord|salasana|şifre"
    "|пароль|密码|密碼|パスワード|비밀번호"
)
STEMS = (
    r"pass|pwd|pw\b|psk|secret|token|key|cred(?:s|ential)|auth(?:\b|_|oriz)|bearer|salt|[\W_]p(?:at|in)\b"
    rf"|sess(?:ion)?_?id|identified|encrypt\b|{FOREIGN_PASSWORDS}"
)
"""Every name of a secret holds one of these."""

_FOREIGN = re.compile(FOREIGN_PASSWORDS)
_OWNERS = (
    "db|database|user|admin|root|smtp|mail|ftp|ssh|ldap|bind|mysql|pg|postgres|redis|mongo|rabbitmq|mq|wifi|wpa|vpn|sudo"
    "|become|login|auth|store|key|srcstore|deststore|require|master|http|app"
)
_PASSWORD = re.compile(rf"\w*pass(?:word|wd|phrase|wort|code)|(?:{_OWNERS})(?:pass|pwd?)|masterauth|psk|identified")
_SHORT_PASSWORD = re.compile("pass|pwd?")
_OWNER = re.compile(_OWNERS)
_KINDS_OF_KEY = (
    "api|access|account|private|secret|auth|app|application|signing|encryption|master|license|licence|shared|preshared"
    "|subscription|client|consumer|admin|service|hmac|jwt|aes|recovery|deploy|webhook|write|functions|role|unseal"
    "|wifi|wpa|network|isakmp|activation"
)
_KIND_OF_KEY = re.compile(_KINDS_OF_KEY)
_KEY = re.compile(rf"(?:{_KINDS_OF_KEY})(?:key|token|secret)|authorization|bearer|\w*sess(?:ion)?id")
_AMBIGUOUS = re.compile(r"\w*(?:secret|token)|credentials?|creds|auth|salt|pat")
_KIND_OF_TOKEN = re.compile(rf"{_KINDS_OF_KEY}|refresh|bearer|bot|session|security|oauth|personal|vault|github|slack")
_NOT_SECRET = re.compile(
    "public|pub|publishable|site|primary|foreign|sort|partition|cache|idempotency|routing|object|row|host|gpg|ssh|page"
    "|next|continuation|cancellation|sync|max|min|num|use|has|is|no|existing|design|proxy|fastcgi"
    "|recv|delete|edit|list|socket"
)
"""Before `key` or `token`, these make it something that anyone may see."""
_MESSAGE = re.compile("invalid|wrong|incorrect|missing|forgot|show|hide|enter|weak|ask")
"""An identifier such as `wrongPassword` names a message or a switch."""
_SAME_SUBJECT = re.compile(
    rf"\d+|v|{_OWNERS}|prod|production|dev|development|stage|staging|test|qa|uat|live|local|ci|old|new|primary|secondary"
    "|backup|value|data|string|str|base|b|hex|plain|raw|confirm|confirmation|eu|us|ro|rw"
)
_OTHER_SUBJECT = re.compile(
    "(?:name|file|filename|path|dir|url|uri|endpoint|host|port|type|kind|length|len|size|min|max|limit|count|field|label"
    "|id|arn|ref|policy|expiry|expires|expiration|ttl|timeout|lifetime|age|header|prefix|suffix|hint|prompt|message|error"
    "|title|text|placeholder|pattern|regex|format|algorithm|method|mode|provider|class|encoder|hasher|version|env|var"
    "|stdin|fd|command|cmd|reset|required|enabled|user|username|email|address|fingerprint|location|source|store|at"
    "|symbol|contract|scope|issuer|audience|domain|server|strength|rule|manager|selector|input|alias|mechanism)s?"
)


@lru_cache(4096)
def name_of(identifier: str, word_before: str = "") -> Name | None:
    """`word_before` is for prose, where a name is several words, as in `API key`."""
    if _FOREIGN.search(identifier.lower()):
        return Name.PASSWORD
    words = [word.lower() for word in WORDS.findall(identifier)]
    if "public" in words:
        return None
    if words[-2:] == ["key", "material"]:
        return Name.KEY
    for index in reversed(range(len(words))):
        name = _name(words[index], words[index - 1] if index else word_before.lower(), identifier)
        if not name:
            continue
        suffixes = words[index + 1 :]
        if suffixes and _OTHER_SUBJECT.fullmatch(suffixes[-1]):
            return None
        if all(map(_SAME_SUBJECT.fullmatch, suffixes)):
            return name
        return None if name in (Name.ANY_KEY, Name.PIN) else Name.SUFFIXED
    return None


def _name(word: str, before: str, identifier: str) -> Name | None:
    is_variable = identifier.isupper() and "_" in identifier
    if word in ("passwords", "keys", "tokens", "secrets"):
        return Name.SUFFIXED if _name(word[:-1], before, identifier) not in (None, Name.ANY_KEY) else None
    if word == "encrypt":
        return Name.ANY_KEY
    if _MESSAGE.fullmatch(before) and before in identifier.lower():
        return None
    if _PASSWORD.fullmatch(word):
        return Name.PASSWORD
    if _SHORT_PASSWORD.fullmatch(word):
        if is_variable or _OWNER.fullmatch(before) or identifier in ("pwd", "Pwd"):
            return Name.PASSWORD
        return None if _NOT_SECRET.fullmatch(before) else Name.AMBIGUOUS
    if _KEY.fullmatch(word):
        return Name.KEY
    if word == "pin":
        return Name.PIN if identifier != word and before != "gpio" else None
    if _NOT_SECRET.fullmatch(before):
        return None
    if word == "key":
        return Name.KEY if _KIND_OF_KEY.fullmatch(before) else Name.ANY_KEY
    if not _AMBIGUOUS.fullmatch(word):
        return None
    is_specific = word.endswith(("secret", "token")) and (is_variable or _KIND_OF_TOKEN.fullmatch(before))
    return Name.KEY if is_specific else Name.AMBIGUOUS
