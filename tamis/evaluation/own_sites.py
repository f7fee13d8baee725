"""Finds the few sites that make up much of a set of labels."""

from collections import Counter
from collections.abc import Sequence

from tamis.evaluation.cases import Case

MAX_OWN_SITES = 3
MIN_LABELS = 20


def own_sites(cases: Sequence[Case]) -> dict[str, int]:
    """The largest groups, with their sizes, if the last of them outweighs all smaller groups together.

    A group's weight is the square of its size, as in Kish's effective size. Such a site was not drawn by chance from
    many: it is what the user crawls. A survey would make it a stratum, in which each page is a draw of its own.
    """
    ranked = Counter(case.group for case in cases).most_common()
    for count in range(min(MAX_OWN_SITES, len(ranked)), 0, -1):
        size = ranked[count - 1][1]
        if size >= MIN_LABELS and size**2 > sum(smaller**2 for _, smaller in ranked[count:]):
            return dict(ranked[:count])
    return {}


def ungrouped(case: Case) -> Case:
    return case._replace(group=f"id {case.id}")


def group_name(group: str) -> str:
    return group.removeprefix("group ")[:80]
