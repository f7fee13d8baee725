"""E-mail addresses, plain or spelled as `name [at] example [dot] org`."""

import re
from collections.abc import Iterator

from policies.patterns import Found

# Scripts that are written without spaces: their sentences run straight into an address.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\ud7af]"
_DOT = r"(?:\.|\ ?[\[({](?:dot|DOT|punkt|\.)[\])}]\ ?)"
_DOMAIN = rf"(?:(?:{_LETTER}|-){{1,63}}+{_DOT}){{1,8}}(?P<top>xn--[a-z0-9-]{{2,59}}|(?:(?![\d_]){_LETTER}){{2,24}})"
# The search starts from the rare sign, and reads the name backwards from it.
_AT_DOMAIN = re.compile(rf"[@＠\[({{](?:(?<=[@＠])|(?<![@＠])(?:at|AT|@)[\])}}]\ ?){_DOMAIN}")
_NAME_BACKWARDS = re.compile(rf"(?:{_LETTER}|[.%+'\u0300-\u036f-])+|\w{{1,16}}")
_MAX_NAME = 128
_FILE_TYPES = {"png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "js", "css"}  # As in logo@2x.png.


def find_emails(text: str) -> Iterator[Found]:
    for match in _AT_DOMAIN.finditer(text):
        end = match.start()
        if text[end] not in "@＠" and text[end - 1 : end] == " ":
            end -= 1
        backwards = _NAME_BACKWARDS.match(text[max(0, end - _MAX_NAME) : end][::-1])
        name = backwards[0].rstrip(".'") if backwards else ""
        if name and name[::-1] != "git" and match["top"].lower() not in _FILE_TYPES:
            yield Found(end - len(name), match.end(), "email")
