"""Prints each page's action and seven answers, and the sentences in which a name was masked.

python examples/show_verdicts.py VERDICTS.jsonl
"""

import json
import re
import sys
from pathlib import Path

QUESTIONS = ["kind", "quality", "topic", "audience", "harm", "injection", "personal_data"]


def shown(answer: dict | None) -> str:
    if answer is None:
        return "-"  # The status settled the page, so the model was not asked.
    value = answer[answer["type"]]
    return value if isinstance(value, str) else f"{value:.2f}"


verdicts = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
rows = [["page", "action", *QUESTIONS]]
for verdict in verdicts:
    answers = [shown(verdict["answers"].get(question)) for question in QUESTIONS]
    rows.append([Path(verdict["id"]).stem, verdict["action"], *answers])
widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
for row in rows:
    print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())

print()
for verdict in verdicts:
    page = Path(verdict["id"]).stem
    if "injection" in verdict["reasons"]:
        print(f"{page} is dropped for an injection.")
    for line in verdict["text"].splitlines():
        if "[NAME]" in line:
            print(f"{page}:", *(sentence for sentence in re.split(r"(?<=\.) ", line) if "[" in sentence))
