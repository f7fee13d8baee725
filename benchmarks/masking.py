"""Recall, false masks and speed of pattern masking, beside phonenumbers' own matcher.

python benchmarks/masking.py PII.jsonl PAGES.jsonl.gz [--show]

It ends with hostile texts, each one piece repeated: four times the length should take four times as long.
"""

import argparse
import gzip
import json
import time
from collections import Counter
from pathlib import Path

from phonenumbers import PhoneNumberMatcher

from policies.masking.text import find_personal
from streams.pages.extract import extract
from streams.pages.records import Page

TYPES = ("EMAIL_ADDRESS", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "PHONE_NUMBER")
HOSTILE = (
    *(
        "a",
        "1",
        "0 ",
        "aB3,",
        "1111\n",
        "| 0301234567 ",
        "1.",
        "a@",
        "@a.",
        "-at-a",
        "_at_a.",
        "a at a dot ",
        "ssh a@b.cc ",
    ),
    *("%25", "&amp;amp", "%41\n\n", "-eyJaaaaaaaa", "://a", "?a", "cookie:a=", "-----BEGIN RSA PRIV" + "ATE KEY-----"),
    *("key:", "token>", 'pass="', "password|", "password | a\n", "login(", "(pwd) values ", "token=a)))", "pwd is "),
    *("mysql -p ", "'mysql a'b ", "echo a |", "<<A\n", " -u a -p ", "Login: a/"),
)


def ours(text):
    return [(span.start, span.end) for span in find_personal(text)]


def matcher(text):
    return [(match.start, match.end) for match in PhoneNumberMatcher(text, "US")]


def score(find, rows):
    """A span counts as found only if each of its letters and digits is masked."""
    found, total, stray = Counter(), Counter(), 0
    for row in rows:
        spans = find(row["text"])
        masked = {at for start, end in spans for at in range(start, end)}
        truth = [span for span in row["spans"] if span["type"] in TYPES]
        for span in truth:
            total[span["type"]] += 1
            found[span["type"]] += all(at in masked for at, c in enumerate(span["text"], span["start"]) if c.isalnum())
        stray += sum(not any(start < t["end"] and t["start"] < end for t in truth) for start, end in spans)
    return ", ".join(f"{kind} {found[kind]}/{total[kind]}" for kind in TYPES) + f", other masks {stray}"


def seconds_for(text):
    start = time.process_time()
    find_personal(text)
    return time.process_time() - start


def report_growth():
    times = {unit: [seconds_for(unit * (size // len(unit))) for size in (10_000, 40_000)] for unit in HOSTILE}
    for name, order in ("Steepest", lambda pair: pair[1] / pair[0]), ("Slowest", max):
        unit = max(times, key=lambda unit: order(times[unit]))
        print(f"{name} hostile text, {unit!r}: {times[unit][0]:.3f} s for 10 kB, {times[unit][1]:.3f} s for 40 kB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pii", help="Lines with text, template_id and spans, as in Presidio's synthetic set.")
    parser.add_argument("pages", help="Gzipped lines with html.")
    parser.add_argument("--show", action="store_true", help="Print what is masked in the pages, to look for mistakes.")
    arguments = parser.parse_args()
    with Path(arguments.pii).open("rb") as lines:
        rows = [json.loads(line) for line in lines]
    with gzip.open(arguments.pages) as lines:
        texts = [extract(Page(html=json.loads(line)["html"]), "resiliparse").text for line in lines]

    for name, find in (("Tamis", ours), ("PhoneNumberMatcher", matcher)):
        for half, parity in (("even", 0), ("odd", 1)):
            print(f"{name}, {half} templates: {score(find, [r for r in rows if r['template_id'] % 2 == parity])}")
        start = time.process_time()
        masks = sum(len(find(text)) for text in texts)
        print(f"{name}: {(time.process_time() - start) / len(texts) * 1000:.2f} CPU ms a page, {masks} spans")
    for text in texts if arguments.show else ():
        for start, end, kind, _ in find_personal(text):
            print(kind, repr(f"{text[max(0, start - 25) : start]}«{text[start:end]}»{text[end : end + 10]}"))
    report_growth()


if __name__ == "__main__":
    main()
