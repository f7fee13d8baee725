"""Holds examples out by group, and keeps what overlaps them out of training."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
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
"""What is in more different states than both is boilerplate, such as a system prompt or a logo."""

Texts = Mapping[Example, str]
"""Each state's words, without case or spacing."""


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
        has_spans = any(spans for member in members for spans in member.spans.values())
        strata[has_spans, any(member.request.images for member in members)].append(name)
    splittable = [names for names in strata.values() if len(names) > parts] or [list(groups)]

    part_of: dict[str, int] = {}
    for names in splittable:
        # A group that would fill more than its share of a held-out set goes there last.
        room = share * sum(len(groups[name]) for name in names)
        names.sort(key=lambda name: (len(groups[name]) > room, hashlib.sha256(ascii(name).encode()).digest()))
        size = max(1, int(share * len(names)))
        part_of |= {name: 1 + position // size for position, name in enumerate(names[: parts * size])}
    return [[example for example in examples if part_of.get(example.group, 0) == part] for part in range(parts + 1)]


def overlapping(examples: Sequence[Example], held_out: Sequence[Example]) -> set[Example]:
    """Those that share a group or an image with a held-out example, or have the same or nearly the same state."""
    if not (examples and held_out):
        return set()
    texts = {example: _plain_text(example) for example in [*examples, *held_out]}
    common = max(COMMON_COUNT, COMMON_SHARE * len(set(texts.values())))
    groups = {example.group for example in held_out}
    return {
        *(example for example in examples if example.group in groups),
        *_with_same_state(examples, held_out, texts, common),
        *_with_near_state(examples, held_out, texts, common),
        *_with_same_image(examples, held_out, texts, common),
    }


def _with_same_state(
    examples: Sequence[Example], held_out: Sequence[Example], texts: Texts, common: float
) -> list[Example]:
    """Where one state is asked many different questions, it is the questions that tell its examples apart."""
    wordings = defaultdict(set)
    for example, text in texts.items():
        wordings[text].add(_wording(example))

    def key(example: Example) -> Hashable:
        text = texts[example]
        return text, example.request.images, _wording(example) if len(wordings[text]) > common else None

    held = set(map(key, held_out))
    return [example for example in examples if key(example) in held]


def _with_near_state(
    examples: Sequence[Example], held_out: Sequence[Example], texts: Texts, common: float
) -> list[Example]:
    """The same words beside other images are another state."""
    held_images = defaultdict(set)
    for example in held_out:
        held_images[texts[example]].add(example.request.images)
    near_images: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for text, held_text in _near_copies(set(texts.values()), held_images.keys(), common):
        near_images[text] |= held_images[held_text]
    return [example for example in examples if example.request.images in near_images[texts[example]]]


def _with_same_image(
    examples: Sequence[Example], held_out: Sequence[Example], texts: Texts, common: float
) -> list[Example]:
    states = {(text, example.request.images) for example, text in texts.items()}
    uses = Counter(image for _, images in states for image in set(images))
    most_uses = min(common, len(states) / 2)  # A logo is boilerplate among a few examples too.
    held = {image for example in held_out for image in example.request.images if uses[image] <= most_uses}
    return [example for example in examples if not held.isdisjoint(example.request.images)]


def _plain_text(example: Example) -> str:
    return " ".join(" ".join(_values(example.request.state)).casefold().split())


def _values(state: Any) -> Iterator[str]:
    """Without the keys, which all the states of a task share."""
    if isinstance(state, dict | list):
        for value in state.values() if isinstance(state, dict) else state:
            yield from _values(value)
    elif state is not None:
        yield str(state)


def _wording(example: Example) -> str:
    return json.dumps([question.model_dump() for question in example.request.questions.values()])


def _near_copies(every_text: Set[str], held_texts: Set[str], common: float) -> list[tuple[str, str]]:
    """Pairs of a text and another one that is held out."""
    texts = [*held_texts, *(every_text - held_texts)]
    ngrams = (SHINGLE_WORDS, SHINGLE_WORDS)
    vectorizer = HashingVectorizer(token_pattern=WORD, ngram_range=ngrams, n_features=2**31 - 2, binary=True, norm=None)
    hashed = vectorizer.transform(texts)
    _, columns, uses = np.unique(hashed.indices, return_inverse=True, return_counts=True)
    shingles = csr_array(((uses[columns] <= common).astype(np.int32), columns, hashed.indptr), (len(texts), len(uses)))
    shingles.eliminate_zeros()
    sizes = shingles.sum(axis=1)
    shared = (shingles @ shingles[: len(held_texts)].T).tocoo()
    shorter = np.minimum(sizes[shared.row], sizes[shared.col])
    is_near = (shared.row != shared.col) & (shorter >= MIN_SHINGLES) & (shared.data >= SHARED * shorter)
    return [(texts[row], texts[column]) for row, column in zip(shared.row[is_near], shared.col[is_near], strict=True)]
