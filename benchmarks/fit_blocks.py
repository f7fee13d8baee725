"""Fits the network that chooses a page's main blocks. Run it after any change to their features.

python -m benchmarks.fit_blocks WCXB

It fits on `dev/`, without the sites that `test/` has too: many pages are in both.
It prints the word F1 on a third of the sites under a fit to the others, then fits all pages and writes the weights.
"""

import argparse
import json
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
from resiliparse.parse.html import HTMLTree
from safetensors.numpy import save_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.extraction import read_wcxb, word_f1, words
from streams.pages.hidden import mark_hidden
from streams.pages.text.blocks import Block, Outline, parse_body, read_outline
from streams.pages.text.by_trafilatura import trafilatura_passages
from streams.pages.text.choosing import WEIGHTS, Weights, choose
from streams.pages.text.features import describe
from streams.pages.text.normalise import normalise

NETWORKS, UNITS = 4, 48
LEARNING_RATES = [2e-3] * 9 + [4e-4] * 3
DRAWS = 50_000
SHINGLE = 4


class Example(NamedTuple):
    site: str
    main_text: str
    outline: Outline
    features: np.ndarray
    targets: np.ndarray


def site_of(url: str | None) -> str:
    return (urlsplit(url or "").hostname or "").removeprefix("www.")


def read_examples(folder: Path) -> Iterator[Example]:
    test_sites = {site_of(json.loads(path.read_text()).get("url")) for path in folder.glob("test/ground-truth/*.json")}
    for page, _, main_text in read_wcxb(folder / "dev"):
        site = site_of(page.url)
        if site in test_sites:
            continue
        tree = HTMLTree.parse(page.html)
        if tree.body is None or not main_text:
            continue
        mark_hidden(tree)
        normalise(tree)
        body = parse_body(tree)
        outline = read_outline(body)
        if outline.blocks:
            features = describe(outline, trafilatura_passages(body, outline))
            yield Example(site, main_text, outline, features, shares_in(main_text, outline.blocks))


def shares_in(main_text: str, blocks: list[Block]) -> np.ndarray:
    """How much of each block the annotated text has. A block that repeats shares the credit with its copies."""
    annotated = words(main_text)
    runs = Counter(run for length in range(1, SHINGLE + 1) for run in shingles(annotated, length))
    lines = Counter(tuple(words(line)) for line in main_text.splitlines())
    copies = Counter(block.text for block in blocks)

    def share(block: Block) -> float:
        own = tuple(words(block.text))
        if not own:
            return 0
        if len(own) < 3:  # So few words turn up by chance, unless they are a whole line.
            found, times = 1 if lines[own] else 0.3 * bool(runs[own]), lines[own]
        else:
            found, times = mean(bool(runs[run]) for run in shingles(own, min(SHINGLE, len(own)))), runs[own[:SHINGLE]]
        return found * min(1, max(1, times) / copies[block.text])

    return np.array([share(block) for block in blocks])


def shingles(sequence, length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(sequence[start:] for start in range(length)), strict=False)


def fit(examples: list[Example]) -> Weights:
    """Several networks, joined into one that gives the mean of their logits."""
    features = np.vstack([example.features for example in examples])
    targets = np.concatenate([example.targets for example in examples])
    # A block is drawn as often as it matters to its page's F1.
    stakes = [
        (len(block.text) + 20) / (len(example.main_text) + 300)
        for example in examples
        for block in example.outline.blocks
    ]
    chances = np.minimum(stakes, 0.2)
    centre, scale = features.mean(axis=0), features.std(axis=0) + 0.1
    features = (features - centre) / scale

    networks = []
    for seed in range(NETWORKS):
        random = np.random.default_rng(seed)
        network = MLPClassifier((UNITS,), alpha=0.3, batch_size=500, random_state=seed, max_iter=1, warm_start=True)
        for rate in LEARNING_RATES:
            drawn = random.choice(len(targets), DRAWS, p=chances / chances.sum())
            network.set_params(learning_rate_init=rate).fit(features[drawn], random.random(DRAWS) < targets[drawn])
        networks.append(network)
    hidden = np.hstack([network.coefs_[0] for network in networks]) / scale[:, None]
    weights = {
        "hidden": hidden,
        "hidden_bias": np.concatenate([network.intercepts_[0] for network in networks]) - centre @ hidden,
        "output": np.concatenate([network.coefs_[1][:, 0] for network in networks]) / NETWORKS,
        "output_bias": np.mean([network.intercepts_[1] for network in networks], axis=0),
    }
    return {name: np.ascontiguousarray(values, np.float32) for name, values in weights.items()}


def is_held_out(example: Example) -> bool:
    return zlib.crc32(example.site.encode()) % 3 == 0


def score(example: Example, weights: Weights) -> float:
    chosen = choose(example.outline, example.features, weights)
    return word_f1("\n".join(block.text for block in chosen), example.main_text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore", ConvergenceWarning)  # Each call of `fit` is meant to be one pass.
    examples = list(read_examples(parser.parse_args().folder))
    trial = fit([example for example in examples if not is_held_out(example)])
    scores = [score(example, trial) for example in examples if is_held_out(example)]
    print(f"Word F1 on the {len(scores)} of {len(examples)} pages whose sites were left out: {mean(scores):.3f}")
    save_file(fit(examples), WEIGHTS)


if __name__ == "__main__":
    main()
