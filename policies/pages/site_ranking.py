"""Which sites a run stopped most pages of, in bounded memory."""

from collections import Counter
from dataclasses import dataclass, field

MAX_SITES = 40_000
MAX_NAMES = 20
"""Of the reasons, and of the hosts, that are counted for one site."""
PASSING = ("keep", "keep_unchecked")


@dataclass(slots=True)
class Site:
    domain: str
    actions: Counter[str] = field(default_factory=Counter)
    stopped: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    hosts: Counter[str] = field(default_factory=Counter)
    """Like `reasons`, of the stopped pages alone."""


class SiteRanking:
    def __init__(self, max_sites: int = MAX_SITES) -> None:
        self._max_sites = max_sites
        self._sites: dict[str, Site] = {}
        self.is_exact = True
        """False once small sites were forgotten to make room. The counts are then lower bounds."""

    def add(self, domain: str, host: str, action: str, reason: str) -> None:
        if domain not in self._sites:
            if len(self._sites) >= self._max_sites:
                self._sites = {site.domain: site for site in self._ranked()[: self._max_sites // 2]}
                self.is_exact = False
            self._sites[domain] = Site(domain)
        site = self._sites[domain]
        site.actions[action] += 1
        if action not in PASSING:
            site.stopped += 1
            _count(site.reasons, reason)
            _count(site.hosts, host)

    def most_stopped(self, limit: int) -> list[Site]:
        return [site for site in self._ranked()[:limit] if site.stopped]

    def _ranked(self) -> list[Site]:
        return sorted(self._sites.values(), key=lambda site: (-site.stopped, -site.actions.total(), site.domain))


def _count(counts: Counter[str], name: str) -> None:
    """A new name replaces the rarest, so that one which comes late but often is still found."""
    if name not in counts and len(counts) >= MAX_NAMES:
        del counts[min(counts, key=counts.__getitem__)]
    counts[name] += 1
