"""Verdicts of generated texts, and what an export makes of them."""

import json
import random
from pathlib import Path

import tamis
import tamis.commands.export
from tests.tamis.evaluation.rig import write

DEAD = {"schema": 1, "id": "dead", "action": "error", "reasons": ["broken"], "source": {"path": "a", "line": 9}}


def words(count, seed, alphabet="etaoinshrdlu"):
    generator = random.Random(seed)
    return ["".join(generator.choices(alphabet, k=6)) for _ in range(count)]


def text(seed, count=100):
    return " ".join(words(count, seed))


def page(name, content, **fields):
    return {"schema": 1, "id": name, "action": "keep", "reasons": [], "text": content} | fields


def read(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def export(pages, **settings):
    """The ids that stay, and for each removed page the id of the copy that was kept."""
    write(Path("in.jsonl"), pages)
    tamis.export_pages("in.jsonl", "out.jsonl", removed="removed.jsonl", **settings)
    removed = {line["id"]: line["kept"]["id"] for line in read("removed.jsonl")}
    return [document["id"] for document in read("out.jsonl")], removed
