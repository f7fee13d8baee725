"""Holds examples out by group, and keeps what overlaps them out of training."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import HashingVectorizer

from tamis.training.decider.examples import Example

WORD = r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+"
"""In scripts without spaces, each character is one."""
SHINGLE_WORDS = 5
MIN_SHINGLES = 8
"""A shorter text overlaps only its copies."""
SHARED = 0.8
"""Two texts overlap if this much of the shorter one is in the other."""
COMMON_SHARE, COMMON_COUNT = 0.01, 10
"""Text in more examples than both is boilerplate, such as a system prompt, and makes no overlap."""


def hold_out(examples: Sequence[Example], share: float, parts: int) -> list[list[Example]]:
    """What is left for training, and then `parts` held-out sets, each with `share` of the groups.

    The same examples split alike in any order and under any seed. Groups with spans, and those with images, are split
    apart from the others, so that each stage is measured.
    """
    groups = defaultdict(list)
    for example in examples:
        groups[example.group].append(example)
    if len(groups) <= parts:
        raise ValueError(
            f"the examples are in {len(groups)} of the {parts + 1} groups that it takes to hold some out: "
            "add examples, or give them a finer `group` or --group-field"
        )
    strata = defaultdict(list)
    for name, members in groups.items():
        strata[any(member.spans for member in members), any(member.request.images for member in members)].append(name)
    splittable = [names for names in strata.values() if len(names) > parts] or [list(groups)]

    part_of = {}
    for names in splittable:
        # A group that would fill more than its share of a held-out set goes there last.
        room = share * sum(len(groups[name]) for name in names)
        names.sort(key=lambda name: (len(groups[name]) > room, hashlib.sha256(ascii(name).encode()).digest()))
        size = max(1, int(share * len(names)))
        part_of |= {name: 1 + position // size for position, name in enumerate(names[: parts * size])}
    return [[example for example in examples if part_of.get(example.group, 0) == part] for part in range(parts + 1)]


def overlapping(examples: Sequence[Example], held_out: Sequence[Example]) -> set[Example]:
    """Those that share a group with a held-out example, or have its images and the same or nearly the same state."""
    if not (examples and held_out):
        return set()
    everything = [*examples, *held_out]
    texts = [" ".join(" ".join(_values(example.request.state)).casefold().split()) for example in everything]
    common = max(COMMON_COUNT, COMMON_SHARE * len(everything))

    # Where many examples have one state, it is their questions that tell them apart.
    uses = Counter(texts)
    keys = [
        (text, example.request.images, _wording(example) if uses[text] > common else "")
        for example, text in zip(everything, texts, strict=True)
    ]
    held_keys, held_groups = set(keys[len(examples) :]), {example.group for example in held_out}
    found = {
        example
        for example, key in zip(examples, keys, strict=False)
        if key in held_keys or example.group in held_groups
    }
    for ours, theirs in _near_copies(texts, len(examples), common):
        if examples[ours].request.images == held_out[theirs].request.images:
            found.add(examples[ours])
    return found


def _values(state: Any) -> Iterator[str]:
    """Without the keys, which all the states of a task share."""
    if isinstance(state, dict | list):
        for value in state.values() if isinstance(state, dict) else state:
            yield from _values(value)
    elif state is not None:
        yield str(state)


def _wording(example: Example) -> str:
    return json.dumps([question.model_dump() for question in example.request.questions.values()])


def _near_copies(texts: Sequence[str], boundary: int, common: float) -> Iterator[tuple[int, int]]:
    """Pairs of a text before the boundary and one after it, each by its index on its own side."""
    ngrams = (SHINGLE_WORDS, SHINGLE_WORDS)
    vectorizer = HashingVectorizer(token_pattern=WORD, ngram_range=ngrams, n_features=2**31 - 2, binary=True, norm=None)
    hashed = vectorizer.transform(texts)
    _, columns, uses = np.unique(hashed.indices, return_inverse=True, return_counts=True)
    shingles = csr_array(((uses[columns] <= common).astype(np.int32), columns, hashed.indptr), (len(texts), len(uses)))
    shingles.eliminate_zeros()
    sizes = shingles.sum(axis=1)
    shared = (shingles[:boundary] @ shingles[boundary:].T).tocoo()
    shorter = np.minimum(sizes[shared.row], sizes[boundary + shared.col])
    is_near = (shorter >= MIN_SHINGLES) & (shared.data >= SHARED * shorter)
    return zip(shared.row[is_near].tolist(), shared.col[is_near].tolist(), strict=True)
