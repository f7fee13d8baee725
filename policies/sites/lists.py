"""A list of hosts, domains or URLs, from a policy or from a file of millions."""

import fnmatch
import hashlib
import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from io import TextIOWrapper
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from xxhash import xxh3_64_intdigest

from policies.sites.names import is_public_suffix, normal_host, normal_url, split_url

MAX_PATTERNS = 1_000
"""URL entries with a `*`, each of which is tried on every page."""
MOST_INVALID = 0.01
"""Public lists hold a few broken lines. With more than this share, the file is not the list that the rule expects."""

_PLAIN_HOST = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_BLOCKING_ADDRESSES = ("0", "0.0.0.0", "127.0.0.1", "::", "::1")
_OWN_NAME = re.compile(r"[^.]+|localhost\.localdomain|0\.0\.0\.0")
"""At the top of a hosts file, such as `localhost` and `ip6-allnodes`."""
_URL_BOUNDARY = re.compile(r"[/?&;]|\Z")
_SCHEME = re.compile(r"^(?:https?|\*|http\*)://", re.IGNORECASE)
_EXTENSION = re.compile(r"\*\.[^/]+")
_ROUTE_IN_FRAGMENT = re.compile(r"#[!/]")


def normal_entry(fact: str, entry: str) -> str:
    """Raises ValueError, which says what an entry for this fact looks like."""
    entry = entry.strip()
    if fact == "url":
        return _normal_url_entry(_SCHEME.sub("", entry))
    wildcard = "*." if entry.startswith("*.") else ""
    name = entry.removeprefix("*.") if wildcard else re.sub(r"^(?:https?://|\.)|/$", "", entry, flags=re.I)
    if (host := normal_host(name)) is None:
        raise ValueError(f"is not a {fact} such as example.org or *.example.org")
    return wildcard + host


def _normal_url_entry(entry: str) -> str:
    """`*.example.org` stands for hosts, and `*.pdf` for files, which must not cover the sites under `.pl` or `.zip`."""
    if _ROUTE_IN_FRAGMENT.search(entry):
        raise ValueError("names a page by what follows #, which does not count: it would cover all that comes before")
    if _EXTENSION.fullmatch(entry) and not (entry.count(".") > 1 and is_public_suffix(entry.lower().split(".")[-1])):
        entry = f"*/{entry}"
    if entry.startswith("*.") and (parts := split_url(f"//{entry[2:]}")):
        normal: str | None = f"*.{parts[0]}{unquote(parts[1]).lower()}"
    else:
        normal = unquote(entry).lower() if entry.startswith("*") else normal_url(entry)
    if not normal:
        raise ValueError("is not a URL such as example.org/forum, or a pattern such as */tag/*")
    return normal.rstrip("/")


def check_entry(fact: str, entry: str) -> None:
    """For one that is written in a policy. Raises ValueError if it could not do what its author meant."""
    try:
        normal = normal_entry(fact, entry)
    except ValueError as problem:
        raise ValueError(f"{entry!r} {problem}") from None
    if fact == "domain" and not normal.startswith("*") and is_public_suffix(normal):
        raise ValueError(
            f"{normal} is a public suffix, and no one's domain: write '*.{normal}' for every site under it"
        )


class SiteList:
    """Keeps 64-bit hashes of the entries: 32 MB for four million, and one false match in 10^12 pages."""

    def __init__(self, fact: str, normal_entries: Iterable[str]) -> None:
        import numpy as np

        self._fact = fact
        self._patterns: list[str] = []
        self._longest = 0
        hashes = array("Q")
        for entry in normal_entries:
            hashes.append(xxh3_64_intdigest(entry.encode()))
            if fact == "url":
                self._note_url(entry)
        ordered = np.sort(np.frombuffer(hashes, np.uint64))
        distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])  # np.unique takes seconds longer.
        self._any_pattern = re.compile("|".join(self._patterns)) if self._patterns else None
        self._hashes = array("Q", distinct.tobytes())
        self.digest = hashlib.sha256(distinct.astype("<u8").tobytes()).hexdigest()

    def __len__(self) -> int:
        return len(self._hashes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SiteList) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def matches(self, facts: Mapping[str, Any]) -> bool:
        if self._fact != "url":
            return any(map(self._has, self._entries_for_host(facts)))
        return any(map(self._covers, _addresses(facts["url"])))

    def _covers(self, address: str) -> bool:
        ends = (boundary.start() for boundary in _URL_BOUNDARY.finditer(address, 0, self._longest + 1))
        if any(self._has(address[:end]) for end in ends):
            return True
        return bool(self._any_pattern and self._any_pattern.match(f"{address}/"))

    def _entries_for_host(self, facts: Mapping[str, Any]) -> Iterator[str]:
        """Each entry that would cover the page's host. A domain's entry covers the hosts under it."""
        name = facts.get("host") or facts["domain"]
        yield name
        while "." in name:
            name = name.partition(".")[2]
            yield f"*.{name}"
            if self._fact == "domain" and len(name) >= len(facts["domain"]):
                yield name

    def _has(self, entry: str) -> bool:
        wanted = xxh3_64_intdigest(entry.encode(errors="replace"))
        index = bisect_left(self._hashes, wanted)
        return index < len(self._hashes) and self._hashes[index] == wanted

    def _note_url(self, entry: str) -> None:
        self._longest = max(self._longest, len(entry))
        if "*" in entry.removeprefix("*."):
            glob = re.sub(r"[?\[]|^\*(?=\.[^*/]+/)", r"[\g<0>]", entry)  # A host's star is the one in `_addresses`.
            self._patterns.append(fnmatch.translate(glob if glob.endswith("*") else f"{glob}[/?&;]*"))
            if len(self._patterns) > MAX_PATTERNS:
                raise ValueError(f"a list may have {MAX_PATTERNS:,} entries with a * at most")


class SiteFile(SiteList):
    """One entry a line, plain or compressed. `#` starts a comment, and a hosts file's addresses are passed over."""

    def __init__(self, fact: str, path: Path) -> None:
        from streams.files.inputs import READ_ERRORS, decompressed, open_input

        self.path = path
        self.invalid_lines = 0
        self.first_problem = ""
        with open_input(path) as stored:
            try:
                super().__init__(fact, self._entries(fact, TextIOWrapper(decompressed(stored), "utf-8-sig", "replace")))
            except READ_ERRORS:
                raise ValueError(f"{path} is cut short or corrupt") from None
        if self.invalid_lines > MOST_INVALID * len(self):
            raise ValueError(self.first_problem)
        if not len(self):
            raise ValueError(f"{path} has no entries")

    def _entries(self, fact: str, lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            line = line.strip()
            if fact != "url" and _PLAIN_HOST.fullmatch(line):
                yield line
                continue
            for word in _entries_on(line):
                try:
                    yield normal_entry(fact, word)
                except ValueError as problem:
                    self.invalid_lines += 1
                    cause = "is not UTF-8" if "\ufffd" in word else problem
                    self.first_problem = self.first_problem or f"line {number} of {self.path} {cause}"


def _addresses(url: str) -> Iterator[str]:
    """The normal URL, and then its path under each wildcard for its host, such as `*.example.org/forum`."""
    if parts := split_url(url):
        host, path = parts[0], unquote(parts[1]).lower()
        yield host.removeprefix("www.") + path
        while "." in host:
            host = host.partition(".")[2]
            yield f"*.{host}{path}"


def _entries_on(line: str) -> list[str]:
    """A line of a hosts file has an address and names. It blocks them only if the address leads nowhere."""
    words = re.split(r"(?:^|\s)#", line)[0].split()
    if len(words) < 2:
        return words
    if words[0] in _BLOCKING_ADDRESSES:
        return [name for name in words[1:] if not _OWN_NAME.fullmatch(name)]
    try:
        ip_address(words[0])
    except ValueError:
        return [" ".join(words)]
    return []
