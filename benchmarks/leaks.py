"""Masking in both directions, beside detect-secrets and Presidio: secrets that survive, and harmless text that changes.

    python benchmarks/leaks.py SECRETS.jsonl HARMLESS.jsonl PAGES.jsonl.gz... --peer-python VENV/bin/python [--show]

A line of the first two files has `text` and `where`, which is `page` or `command`. In the first it also has `secrets`,
the values that must not survive. Pages have `html`, and what is masked in them has to be read: --show prints it.
VENV holds detect-secrets and presidio-analyzer. Presidio runs its patterns alone, for the types that Tamis has too.
"""

import argparse
import gzip
import json
import subprocess
from collections import Counter
from pathlib import Path

from policies.masking.patterns import Found
from policies.masking.text import apply_masks, find_personal, mask, mask_secrets
from streams.pages.extract import extract
from streams.pages.records import Page

PIECE = 6
PEERS = """
import json, pathlib, sys, tempfile, tldextract
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())  # Its own copy of the list, with no request.
from detect_secrets.core.scan import scan_file
from detect_secrets.settings import default_settings
from presidio_analyzer import predefined_recognizers as recognizers
texts = json.load(sys.stdin)

def detect_secrets(text, path):
    path.write_text(text, errors="replace")
    values = {secret.secret_value for secret in scan_file(str(path))}
    return [(start, start + len(value), "secret") for value in values for start in starts(value, text)]

def starts(value, text):
    return [start for start in range(len(text)) if text.startswith(value, start)]

def presidio(text):
    return [
        (span.start, span.end, name.lower())
        for name, recognizer in patterns.items()
        for span in recognizer.analyze(text, recognizer.supported_entities, None)
        if span.score >= 0.4
    ]

patterns = {name: getattr(recognizers, name + "Recognizer")() for name in "Email Phone CreditCard Iban UsSsn".split()}
with tempfile.TemporaryDirectory() as folder, default_settings():
    keys = [detect_secrets(text, pathlib.Path(folder, "text.txt")) for text in texts]
json.dump({"detect-secrets": keys, "Presidio": [presidio(text) for text in texts]}, sys.stdout)
"""


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        return [json.loads(line) for line in lines]


def masked_by_tamis(row):
    return (mask_secrets if row["where"] == "command" else mask)(row["text"])


def leaves_a_piece(secret, text, masked):
    """Pieces that the text also has outside its secrets do not count."""
    elsewhere = text.replace(secret, "\0")
    pieces = (secret[start : start + PIECE] for start in range(max(1, len(secret) - PIECE + 1)))
    return any(piece in masked and piece not in elsewhere for piece in pieces)


def report_forms(name, masker, secrets, harmless, show):
    for where in "page", "command":
        values = [(value, row) for row in secrets if row["where"] == where for value in row["secrets"]]
        survivors = [row for value, row in values if value in masker(row)]
        in_part = [row for value, row in values if leaves_a_piece(value, row["text"], masker(row))]
        rows = [row for row in harmless if row["where"] == where]
        changed = [row for row in rows if masker(row) != row["text"]]
        print(
            f"{name}, {where}s: {len(values) - len(survivors)} of {len(values)} secrets masked, "
            f"{len(values) - len(in_part)} with no {PIECE} characters left; "
            f"{len(changed)} of {len(rows)} harmless changed"
        )
        for row in in_part + changed if show else ():
            print(f"  {row.get('secrets') or row['text']!r} -> {masker(row)!r}")


def report_pages(name, find, texts, show):
    types = Counter()
    for text in texts:
        spans = find(text)
        types.update(marker.type for marker in apply_masks(text, spans).markers)
        for start, end, kind, _ in sorted(set(spans)) if show else ():
            print(f"  {kind} {text[max(0, start - 40) : start] + '«' + text[start:end] + '»' + text[end : end + 12]!r}")
    print(f"{name}, {len(texts):,} pages: {dict(types)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("secrets", type=Path)
    parser.add_argument("harmless", type=Path)
    parser.add_argument("pages", type=Path, nargs="*")
    parser.add_argument("--peer-python")
    parser.add_argument("--show", action="store_true", help="Print Tamis's mistakes, and its masks in the pages.")
    arguments = parser.parse_args()
    secrets, harmless = read(arguments.secrets), read(arguments.harmless)
    pages = {
        path.name: [extract(Page(html=row["html"]), "resiliparse", with_hidden=False).text for row in read(path)]
        for path in arguments.pages
    }
    report_forms("Tamis", masked_by_tamis, secrets, harmless, arguments.show)
    for name, texts in pages.items():
        report_pages(f"Tamis, {name}", find_personal, texts, arguments.show)
    if arguments.peer_python:
        report_peers(arguments.peer_python, secrets, harmless, pages)


def report_peers(python, secrets, harmless, pages):
    texts = [row["text"] for row in secrets + harmless] + [text for texts in pages.values() for text in texts]
    run = subprocess.run([python, "-c", PEERS], input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True)
    for peer, results in json.loads(run.stdout).items():
        found = {text: [Found(*span) for span in spans] for text, spans in zip(texts, results, strict=True)}
        masked = {text: apply_masks(text, spans).text for text, spans in found.items()}
        report_forms(peer, lambda row, masked=masked: masked[row["text"]], secrets, harmless, show=False)
        for name, page_texts in pages.items():
            report_pages(f"{peer}, {name}", found.get, page_texts, show=False)


if __name__ == "__main__":
    main()
