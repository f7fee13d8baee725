"""The starter's whole pipeline beside datatrove's FineWeb pipeline, in pages per CPU-second.

    python benchmarks/starter.py PAGES.jsonl.gz --peer-python VENV/bin/python

That environment needs datatrove, trafilatura, spacy and nltk. Each side runs as a program, on one page and then on all,
and is charged for its children. The peer gets the easier job: no URL or language filter, and no child process.
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path


def fineweb(pages: str, output: str) -> None:
    from datatrove.data import Document
    from datatrove.pipeline.extractors import Trafilatura
    from datatrove.pipeline.filters import (
        C4QualityFilter,
        FineWebQualityFilter,
        GopherQualityFilter,
        GopherRepetitionFilter,
    )

    extractor = Trafilatura(favour_precision=True)
    with Path(pages).open("rb") as lines, Path(output).open("w") as kept:
        texts = (extractor.extract(json.loads(line)["html"]) for line in lines)
        documents = (Document(text, str(number)) for number, text in enumerate(texts) if text)
        c4 = C4QualityFilter(filter_no_terminal_punct=False)
        for step in (GopherRepetitionFilter(), GopherQualityFilter(), c4, FineWebQualityFilter()):
            documents = step.run(documents)
        kept.writelines(json.dumps({"id": document.id, "text": document.text}) + "\n" for document in documents)


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, help="Gzipped JSON Lines with an html field.")
    parser.add_argument("--peer-python", default=sys.executable)
    arguments = parser.parse_args()
    lines = gzip.decompress(arguments.pages.read_bytes()).splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        one, every, output = (str(Path(folder, f"{name}.jsonl")) for name in ("one", "every", "output"))
        Path(one).write_bytes(lines[0])
        Path(every).write_bytes(b"".join(lines))
        commands = {"datatrove FineWeb": [arguments.peer_python, __file__, "fineweb", output]}
        for extractor in ("trafilatura", "resiliparse"):
            flags = ["--model", "starter", "--extractor", extractor, "-o", output]
            commands[f"tamis, {extractor}"] = [sys.executable, "-m", "tamis", "pages", *flags]
        print("| Pipeline | Start-up, CPU s | Pages per CPU-second | Ratio | Without start-up | Ratio |")
        print("|---|--:|--:|--:|--:|--:|")
        peer = None
        for name, command in commands.items():
            start, total = cpu_seconds([*command, one]), cpu_seconds([*command, every])
            rates = len(lines) / total, (len(lines) - 1) / (total - start)
            peer = peer or rates
            cells = " | ".join(f"{rate:.0f} | {rate / base:.2f}" for rate, base in zip(rates, peer, strict=True))
            print(f"| {name} | {start:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    fineweb(sys.argv[3], sys.argv[2]) if sys.argv[1:2] == ["fineweb"] else main()
