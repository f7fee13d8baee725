"""Public IP addresses. Private, loopback and documentation addresses point to nobody, and stay."""

import ipaddress
import re
from collections.abc import Iterator

from policies.masking.patterns import Found, Search, words_before

_ADDRESS = re.compile(
    r"(?<![\w.])(?:(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?!\w|\.[0-9])|[23][0-9a-f]{3}(?::[0-9a-f]{0,4}){2,7}(?<![^:]:)(?!\w|:\w))",
    re.ASCII | re.I,
)
_NUMBERING = re.compile(
    r"(?:\b(?:version|ver|v|release|build|firmware|section|chapter|oid)\W{0,3}|§ ?|==|[a-z]/|[a-z]-)$"
)


def find_ip_addresses(text: str) -> Iterator[Found]:
    for match in _ADDRESS.finditer(text):
        try:
            address = ipaddress.ip_address(match[0])
        except ValueError:
            continue
        if address.is_global and not address.is_multicast:
            before = words_before(text, match.start(), 16)
            if not _NUMBERING.search(before) or before.endswith(("ip/", "tcp/")):
                yield Found(*match.span(), "ip_address")


IP_ADDRESSES = Search(find_ip_addresses, r"\d\.\d+\.\d+\.\d|[23][[:xdigit:]]{3}:[[:xdigit:]]*:")
