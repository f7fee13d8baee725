"""E-mail addresses, plain or spelled out as in `name [at] example [dot] org`."""

import re
from collections.abc import Iterator

from policies.patterns import Found

# Scripts that are written without spaces: their sentences run straight into an address.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\ud7af]"
_SPELLED_DOT = r"\ ?[\[({<]\ ?(?i:dot|punkt|point|punto|\.)\ ?[\])}>]\ ?"
_LABEL = rf"(?:{_LETTER}|-){{1,63}}+"
_TOP = rf"(?P<top>xn--[a-z0-9-]{{2,59}}|(?:(?![\d_]){_LETTER}){{2,24}})"
# Each search starts from the sign, and reads the name backwards from it.
_AT = r"[@\[({<](?:(?<=@)|(?<!@)\ ?(?i:at|ät|a(?=\))|arobase|arroba|@)\ ?[\])}>]\ ?)"
_AT_DOMAIN = re.compile(rf"{_AT}(?:{_LABEL}(?:\.|{_SPELLED_DOT})){{1,8}}{_TOP}")
# Prose says "read more at example.org", so a bare word needs a spelled dot or a domain that is known for its mail.
_MAIL_HOSTS = r"gmail|googlemail|hotmail|protonmail|fastmail|gmx|ymail"
_WORD_DOMAIN = re.compile(
    rf" (?:(?:at|AT) (?:(?:{_LABEL}(?: dot | DOT |{_SPELLED_DOT})){{1,8}}|(?:{_MAIL_HOSTS})\.(?:co\.)?)"
    rf"|@ (?:{_LABEL}(?:\.| dot )){{1,8}}){_TOP}"
)
_NAME_BACKWARDS = re.compile(rf"(?:{_LETTER}|[.%+'\u0300-\u036f-]| (?:tod|TOD) | ?[\])](?i:tod)[\[(] ?)+|\w{{1,16}}")
_MAX_NAME = 128
_FILE_TYPES = {"png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "js", "css"}  # As in logo@2x.png.
_NOT_NAMES = {"me", "us", "account", "available", "online"}


def find_emails(text: str) -> Iterator[Found]:
    for pattern in _AT_DOMAIN, _WORD_DOMAIN:
        for match in pattern.finditer(text):
            end = match.start()
            if text[end] != "@" and text[end - 1 : end] == " ":
                end -= 1
            backwards = _NAME_BACKWARDS.match(text[max(0, end - _MAX_NAME) : end][::-1])
            name = backwards[0].rstrip(".'")[::-1] if backwards else ""
            prose = name.lower() in _NOT_NAMES if pattern is _WORD_DOMAIN else name == "git"
            if name and not prose and match["top"].lower() not in _FILE_TYPES:
                yield Found(end - len(name), match.end(), "email")
