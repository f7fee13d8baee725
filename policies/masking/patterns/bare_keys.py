"""Keys with no known prefix or name: a long word that switches between capitals, small letters and digits at random.

Hexadecimal words are left, since nothing tells such a key from a hash.
"""

import base64
import re
from collections.abc import Iterator

from policies.masking.patterns import Found

_LONG_WORD = re.compile(r"(?<!\S)\S{32,}")
_TOKEN = re.compile(r"(?<![\w+/.@%-])[\w+/-]{32,128}+={0,2}+(?![\w+/@-]|\.\w)", re.ASCII)
_STRETCH = re.compile(r"[A-Z][a-z]{2,}|[A-Z]+|[a-z]+|[0-9]+")
_MIN_STRETCHES = 0.42
"""For each character. Random base64 has about 0.58, and a name in camel case about 0.2."""
_ADDRESS = re.compile(r"://|^\W?/|[?&]\w+=|;base64,")
_PUBLIC = re.compile(r"sha-?\d|md5|hash|checksum|digest|integrity|fingerprint|public|ssh-|address|wallet|(?:\b|_)id\b")
_IDENTIFIER = re.compile(r"[a-z]{2,12}[_-][A-Za-z0-9]{,31}")  # As APIs name their objects: call_…, chatcmpl-….


def find_bare_keys(text: str) -> Iterator[Found]:
    for word in _LONG_WORD.finditer(text):
        for token in () if _ADDRESS.search(word[0]) else _TOKEN.finditer(text, *word.span()):
            start = token.start()
            if _is_random(token[0]) and not _PUBLIC.search(text[max(0, start - 24) : start + 7].lower()):
                yield Found(start, token.end(), "secret", 0.8)


def _is_random(token: str) -> bool:
    return (
        all(re.search(kind, token) for kind in ("[A-Z]", "[a-z]", "[0-9]"))
        and len(_STRETCH.findall(token)) >= _MIN_STRETCHES * len(token)
        and not _IDENTIFIER.fullmatch(token)
        and not re.fullmatch(r"(?:0x)?[0-9A-Fa-f-]+", token)
        and not base64.urlsafe_b64decode(token[:28]).isascii()  # Encoded text.
    )
