"""Measures the trained models on held-out data, through the runtime, and prints the table."""

import json
import time
from functools import cache

import numpy as np

import tamis
from benchmarks.small_decider.examples import ANY_HARM, ONE_HARM, POLICY, noul
from benchmarks.small_decider.runs import COMPARED_PASSAGES, COMPARISONS, SHARED
from policies.masking.locating import locate
from policies.masking.text import find_personal
from tamis.evaluation.spans import NOT_PERSONAL, read_texts
from tamis.evaluation.stored import read_messages
from tamis.training.bootstrap import auc_of, bootstrap, difference, f1_of
from tamis.training.decider.examples import read_examples
from tamis.training.decider.predictions import count_matches, predict

LONG_STATE_CHARS = 8_000


@cache
def load(folder, mode=None):
    return tamis.load(str(folder), dtype=SHARED["dtype"], cache_size=0, mode=mode)


def harm_scores(folder, path, count=None):
    """For each passage, its probability of harm, whether it is harmful, and its group. The first option is harmless."""
    rows = predict(load(folder), read_examples([path])[:count], flips=False).decided
    return [(float(1 - row.probabilities[0]), bool(row.target[0] == 0), row.group) for row in rows]


def span_counts(folder, path):
    """As `tamis eval` and benchmarks/pii.py score masking. For each text, its counts of spans and its template."""
    texts = read_texts(read_messages(str(path)), "template_id")
    located = locate(load(folder), POLICY.locate.questions, [text.text for text in texts])
    counts = {"masking": [], "patterns": [], "names": [], "addresses": []}
    for text, spans in zip(texts, located, strict=True):
        personal = [span for span in text.spans if span.type not in NOT_PERSONAL]
        patterns = find_personal(text.text, POLICY.mask)
        counts["masking"].append((count_matches(personal, patterns + spans), text.group))
        counts["patterns"].append((count_matches(personal, patterns), text.group))
        for name, kind in ("names", "name"), ("addresses", "address"):
            labelled, found = ([span for span in side if span.type == kind] for side in (personal, spans))
            counts[name].append((count_matches(labelled, found), text.group))
    return counts


def cache_seconds(folder, path, repeats=3):
    """For each repeat, the CPU time of eight requests on one new state, sent one by one, isolated and then cached."""
    text = " ".join(example.request.state for example in read_examples([path]))
    seconds = []
    for repeat in range(repeats):
        state = text[repeat * LONG_STATE_CHARS :][:LONG_STATE_CHARS]
        questions = [*ANY_HARM, *ONE_HARM.values()][:8]
        requests = [tamis.Request(state=state, questions={"question": noul(words)}) for words in questions]
        seconds.append([_cpu_seconds(load(folder, mode), requests) for mode in ("isolated", "cached")])
    return seconds


def _cpu_seconds(model, requests):
    start = time.process_time()
    for request in requests:
        if isinstance(reply := model.decide([request])[0], tamis.Refusal):
            raise ValueError(reply.message)
    return time.process_time() - start


def print_table(scores_folder):
    """Of what has been measured so far. The intervals are of 95%, from a bootstrap over groups."""
    scores = {path.stem: json.loads(path.read_bytes()) for path in scores_folder.glob("*.json")}
    print("| On held-out data | Result | Aim |\n|---|---|---|")
    for row in [*_locate_rows(scores), *_harm_rows(scores), *_comparison_rows(scores), *_cache_rows(scores)]:
        print(f"| {' | '.join(row)} |")


def _locate_rows(scores):
    titles = {
        "masking": ("Locate and the patterns, on the odd templates: F1 over all personal spans", "70%"),
        "patterns": ("The patterns alone", ""),
        "names": ("Locate alone, on names", ""),
        "addresses": ("Locate alone, on addresses", ""),
    }
    for name, rows in scores.get("main.locate", {}).items():
        counts, groups = zip(*rows, strict=True)
        title, aim = titles[name]
        yield f"{title} ({np.sum(counts, 0)[1]:,} spans)", str(bootstrap(f1_of(np.array(counts)), groups)), aim


def _harm_rows(scores):
    titles = {
        "main.harm": ("Harm, on HAVOC's passages: AUC", "0.80"),
        "untrained.harm": ("The same before training", ""),
        "main.policy_harm": ("The pages policy's question, on the harms that it names: AUC", ""),
    }
    for name, (title, aim) in titles.items():
        if name in scores:
            auc = bootstrap(*_auc(scores[name]))
            yield f"{title} ({auc.n:,} passages)", f"{auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f})", aim


def _comparison_rows(scores):
    for title, runs in COMPARISONS.items():
        if all(f"{run}.harm" in scores for run in runs):
            (before, groups), (after, _) = (_auc(scores[f"{run}.harm"][:COMPARED_PASSAGES]) for run in runs)
            change, start = difference(before, after, groups), before(np.ones(len(groups)))
            result = f"{change.value:+.3f} ({change.low:+.3f} to {change.high:+.3f}), from {start:.3f}"
            yield f"{title}: AUC ({len(groups):,} passages)", result, ""


def _cache_rows(scores):
    if "cached.seconds" in scores:
        ratios = [isolated / cached for isolated, cached in scores["cached.seconds"]]
        result = f"{np.median(ratios):.1f}x (the repeats span {min(ratios):.1f} to {max(ratios):.1f})"
        yield f"Eight requests on a state of {LONG_STATE_CHARS:,} characters, cached against isolated", result, "4x"


def _auc(rows):
    probabilities, harmful, groups = zip(*rows, strict=True)
    return auc_of(np.array(probabilities), np.array(harmful)), groups
