"""Verdicts a second through `tamis redecide`, start-up included, beside jq applying one threshold to the same file.

python benchmarks/redecide.py VERDICTS.jsonl [--lines 100000]

VERDICTS.jsonl is the output of `tamis pages`. Its lines are repeated with new ids, and with random answers to every
question, so that they are as large as Decider's whichever model made them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import orjson

from model_runtime.answers import answer, option_keys
from policies.loading import builtin_path
from policies.pages import load_page_policy
from policies.pages.verdict import Verdict
from streams.files.parquet import write_parquet
from streams.messages import DeadLetter

JQ = 'if .answers.kind.probabilities.useful <= 0.4 then .action = "drop" else . end'


def verdicts(path, size):
    policy, random = load_page_policy(), np.random.default_rng(0)
    stored = [orjson.loads(line) for line in path.read_bytes().splitlines()]
    for number, verdict in enumerate(islice(cycle(each for each in stored if each.get("asked")), size)):
        answers = {}
        for name, question in policy.questions.items():
            weights = [3] + [0.5 / len(option_keys(question))] * (len(option_keys(question)) - 1)
            probabilities = random.dirichlet(weights) * 0.999 + 0.001 * random.dirichlet(np.ones(len(weights)))
            answers[name] = answer(question, probabilities.tolist()).model_dump()
        outcome = policy.decide(answers, verdict["facts"], verdict["gaps"])._asdict()
        # A text that recurs would be stored once in Parquet.
        fresh = {"id": f"p{number}", "text": f"{number} {verdict['text']}", "answers": answers, "unanswered": []}
        yield orjson.dumps(verdict | outcome | fresh) + b"\n"


def measure(name, command, size):
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    if status:
        sys.exit(f"{name} failed")
    print(f"{name:<24}{size / wall:>9,.0f} a second {size / cpu:>9,.0f} a CPU second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verdicts", type=Path)
    parser.add_argument("--lines", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines, parquet, policy = folder / "in.jsonl", folder / "in.parquet", folder / "policy.yaml"
        policy.write_text(
            builtin_path("pages").read_text().replace("[useful], at_least: 0.7", "[useful], at_least: 0.6")
        )
        with lines.open("wb") as file:
            file.writelines(verdicts(arguments.verdicts, arguments.lines))
        with lines.open("rb") as file:
            write_parquet(file, parquet, [Verdict, DeadLetter])
        print(f"{arguments.lines:,} verdicts of {lines.stat().st_size / arguments.lines:,.0f} bytes")
        for source, suffix in (lines, ".jsonl"), (parquet, ".parquet"), (parquet, ".jsonl"):
            flags = "--policy", policy, "-o", folder / f"o{suffix}"
            command = [sys.executable, "-m", "tamis", "redecide", source, *flags]
            measure(f"{source.suffix} to {suffix}", command, arguments.lines)
        measure("jq, to /dev/null", ["jq", "-c", JQ, lines], arguments.lines)


if __name__ == "__main__":
    main()
