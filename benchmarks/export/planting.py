"""Real texts with planted near copies, and pages of one template. It measures similarity by itself, without Tamis."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import cycle, islice

PLANTED_RANGE = (0.85, 0.86)
DISTINCT_BELOW = 0.7
TEMPLATE_SIMILARITIES = (0.5, 0.6, 0.7, 0.75)
TEMPLATE_PAGES = 1_000
TEMPLATE_WORDS = 300
MIN_WORDS = 50

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")


def shingles(words: list[str]) -> set[tuple[str, ...]]:
    return set(zip(*(words[start:] for start in range(5)), strict=False))


def text_shingles(text: str) -> set[tuple[str, ...]]:
    return shingles(_WORD.findall(text.lower()))


def jaccard(first: set, second: set) -> float:
    return len(first & second) / len(first | second)


def is_unspaced(text: str) -> bool:
    return len(re.findall(f"[{_UNSPACED}]", text)) > len(text) / 3


def distinct(texts: list[str]) -> list[str]:
    """Leaves out the short ones, and those that the crawl itself repeats."""
    kept: list[str] = []
    sizes: list[int] = []
    holders: dict[int, list[int]] = defaultdict(list)
    for text in texts:
        own = set(map(hash, text_shingles(text)))
        shared = Counter(other for shingle in own for other in holders.get(shingle, ()))
        nearest = max((count / (len(own) + sizes[other] - count) for other, count in shared.items()), default=0)
        if len(own) >= MIN_WORDS and nearest < DISTINCT_BELOW:
            for shingle in own:
                holders[shingle].append(len(kept))
            kept.append(text)
            sizes.append(len(own))
    return kept


def near_copy(text: str, donor: str, generator: random.Random) -> str | None:
    """Scattered changes of a word, a cut passage or an added one, of the size that lands in PLANTED_RANGE."""
    original, spans = text_shingles(text), [match.span() for match in _WORD.finditer(text)]
    foreign = _WORD.findall(donor)
    foreign = foreign[len(foreign) // 2 :]  # Its start may be the body of a template's page.
    kind = generator.choice(["scattered", "cut", "added"])
    places = generator.sample(range(len(spans)), len(spans))
    first = generator.randrange(len(spans) // 2)

    def edited(size: int) -> str:
        if kind == "cut":
            return text[: spans[first][0]] + text[spans[first + size][0] :]
        if kind == "added":
            return f"{text[: spans[first][0]]} {' '.join(foreign[:size])} {text[spans[first][0] :]}"
        pieces, end = [], 0
        for place, word in zip(sorted(places[:size]), cycle(foreign)):
            pieces += [text[end : spans[place][0]], word]
            end = spans[place][1]
        return "".join(pieces) + text[end:]

    low, high = 0, len(spans) // 3
    while low <= high:
        size = (low + high) // 2
        found = jaccard(original, text_shingles(copy := edited(size)))
        if PLANTED_RANGE[0] <= found <= PLANTED_RANGE[1]:
            return copy
        low, high = (size + 1, high) if found > PLANTED_RANGE[1] else (low, size - 1)
    return None


def template_pages(template: list[str], similarity: float, bodies: list[str]) -> Iterator[str]:
    """Each has a real passage of its own inside the template, of the length that makes any two so similar."""
    shared = len(shingles(template)) - 4
    body_words = round(shared * (1 / similarity - 1) / 2) - 4
    middle, used = len(template) // 2, shingles(template)
    for body in bodies:
        passage = _WORD.findall(body.lower())[:body_words]
        own = shingles(passage)
        if len(own) == body_words - 4 and used.isdisjoint(own):  # Pages of one site often start alike.
            used |= own
            yield " ".join(template[:middle] + passage + template[middle:])


def corpus(texts: list[str]) -> Iterator[tuple[str, str]]:
    """Ids are `GROUP/NUMBER`, and `GROUP/NUMBER/copy` for a planted copy. All other pairs are distinct."""
    generator = random.Random(0)
    texts = distinct(texts)
    long = [text for text in texts if not is_unspaced(text) and _is_varied(_WORD.findall(text.lower()))]
    groups = {
        "real": [text for text in texts if not is_unspaced(text)],
        "real, without spaces": [text for text in texts if is_unspaced(text)],
    }
    for similarity in TEMPLATE_SIMILARITIES:
        template, *bodies = generator.sample(long, len(long))
        pages = template_pages(_WORD.findall(template.lower())[:TEMPLATE_WORDS], similarity, bodies)
        groups[f"template at {similarity}"] = list(islice(pages, TEMPLATE_PAGES))
    for group, pages in groups.items():
        for number, text in enumerate(pages):
            yield f"{group}/{number}", text
            if copy := near_copy(text, generator.choice(long), generator):
                yield f"{group}/{number}/copy", copy


def _is_varied(words: list[str]) -> bool:
    """Long enough to be a template, and not repeating itself there, which would shift the similarities."""
    return len(words) > 2 * TEMPLATE_WORDS and len(shingles(words[:TEMPLATE_WORDS])) > 0.97 * TEMPLATE_WORDS
