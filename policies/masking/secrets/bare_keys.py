"""Keys with no known prefix or name: a long word that switches between capitals, small letters and digits at random.

Hexadecimal words are left, since nothing tells such a key from a hash.
"""

import base64
import re
from collections.abc import Iterator

import re2

from policies.masking.layout import Tables, line_around
from policies.masking.patterns import Found, Search, scan
from policies.masking.secrets.values import is_placeholder, switches

_CLUE = r"[\w+/-]{32}"
_LONG_WORD = re2.compile(rf"\S*{_CLUE}\S*|-----(?:BEGIN|END) [A-Z0-9 ]+-----")
_TOKEN = re.compile(r"(?<![\w+/.@%$-])[\w+/-]{32,128}+={0,2}+(?![\w+/@-]|\.\w)", re.ASCII)
_MIN_SWITCHES = 0.42
"""For each character. Random base64 has about 0.58, and a name in camel case about 0.2."""
_MAX_ARMOURED = 16_384
_ADDRESS = re.compile(r"://|^\W?/|[?&]\w+=|;base64,")
_PUBLIC = re.compile(
    r"sha-?\d|md5|hash|checksum|digest|integrity|fingerprint|public|pubkey|publishable|site.?key|ssh-|address|wallet"
    r"|(?:\b|_)(?:c|uu|gu)?ids?\b|\bh1:|ipfs|etag|nonce|cursor|(?:next|page).?token|signature|revision|\bpk_|verification"
)
_DNS_RECORD = re.compile(r"(?:RRSIG|DNSKEY|-key(?= \d))(?:[\s(\"]++(?:[A-Z0-9]{1,14}|[\w.-]*\.)(?!\S))++[\s(\"]*\Z")
"""DNSSEC publishes keys and signatures, after a few fields and over several lines."""
_IDENTIFIER = re.compile(
    r"[a-z]{2,12}[_-][A-Za-z0-9]{,31}"  # As APIs name their objects: call_…, chatcmpl-….
    r"|(?:Qm|12D3KooW)[1-9A-HJ-NP-Za-km-z]{44}|[13][1-9A-HJ-NP-Za-km-z]{32,33}"  # IPFS, and Bitcoin's addresses.
    r"|(?:0x)?[0-9A-Fa-f-]+"
)


def find_bare_keys(text: str) -> Iterator[Found]:
    tables = Tables(text)
    block_end = data_end = -1
    for start, end in scan(_LONG_WORD, text):
        word = text[start:end]
        if " " in word:  # A certificate, a signature or a public key lies between its two lines.
            block_end = end + _MAX_ARMOURED if "BEGIN" in word and "PRIVATE" not in word else -1
            continue
        is_in_block = start < block_end and text[start - 1] in "\n \t" and text[end : end + 1] in "\r\n"
        continues_data = 0 < start - data_end < 64 and data_end > 0 and text[data_end:start].isspace()
        if is_in_block or continues_data or _DNS_RECORD.search(text, max(0, start - 160), start):
            data_end = end
            continue
        for token in () if _ADDRESS.search(word) else _TOKEN.finditer(text, start, end):
            if _is_random(token[0]) and not _is_public(text, token.start(), tables):
                yield Found(*token.span(), "secret", 0.8)


def _is_random(token: str) -> bool:
    return (
        switches(token) >= _MIN_SWITCHES * len(token)
        and all(re.search(kind, token) for kind in ("[A-Z]", "[a-z]", "[0-9]"))
        and not _IDENTIFIER.fullmatch(token)
        and not is_placeholder(token)
        and not base64.urlsafe_b64decode(token[:28]).isascii()  # Encoded text.
    )


def _is_public(text: str, start: int, tables: Tables) -> bool:
    """By its label, however far an aligned listing sets that off, or by the heading of its column."""
    before = text[max(0, min(start - 24, line_around(text, start)[0])) : start].rstrip()[-24:]
    label = re.sub(r"(?<=[a-z])(?=I[dD]\b)", " ", before) + text[start : start + 7].join("  ")
    cell = tables.cell_at(start)
    return bool(_PUBLIC.search(label.lower()) or (cell and _PUBLIC.search(cell.heading)))


BARE_KEYS = Search(find_bare_keys, _CLUE)
