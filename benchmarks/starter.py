"""The starter's whole pipeline beside datatrove's FineWeb pipeline, in pages per CPU-second and peak memory.

    python benchmarks/starter.py PAGES.jsonl.gz --peer-python VENV/bin/python

That environment needs datatrove, trafilatura, spacy, nltk, presidio-analyzer, presidio-anonymizer and en_core_web_lg.
Each side runs as a program, on one page and then on all, and is charged for its children. Tamis has one extraction
process. The peers get the easier job: no URL or language filter, no child process, and masking of kept pages only.
Memory is the largest sum of proportional set sizes over a program's processes, so it needs Linux.
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

PEERS = {"fineweb": "datatrove with trafilatura", "presidio": "datatrove plus Presidio with trafilatura"}
ENTITIES = ["PERSON", "EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "US_SSN"]
SAMPLE_EVERY_S = 0.25


def presidio_masker() -> Callable[[str], str]:
    """Presidio's default model, for the types that Tamis masks too."""
    import tldextract

    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())  # Its own copy of the list, with no request.
    from presidio_analyzer import AnalyzerEngine
    from presidio_anonymizer import AnonymizerEngine

    analyzer, anonymizer = AnalyzerEngine(), AnonymizerEngine()

    def mask(text: str) -> str:
        return anonymizer.anonymize(text, analyzer.analyze(text, "en", ENTITIES, score_threshold=0.4)).text

    mask("Ann Lee, ann@example.org")  # It loads lazily, and the one page of the start-up run may not be kept.
    return mask


def fineweb(pages: str, output: str, with_presidio: bool) -> None:
    from datatrove.data import Document
    from datatrove.pipeline.extractors import Trafilatura
    from datatrove.pipeline.filters import (
        C4QualityFilter,
        FineWebQualityFilter,
        GopherQualityFilter,
        GopherRepetitionFilter,
    )

    extractor = Trafilatura(favour_precision=True)
    mask = presidio_masker() if with_presidio else str
    with Path(pages).open("rb") as lines, Path(output).open("w") as kept:
        texts = (extractor.extract(json.loads(line)["html"]) for line in lines)
        documents = (Document(text, str(number)) for number, text in enumerate(texts) if text)
        c4 = C4QualityFilter(filter_no_terminal_punct=False)
        for step in (GopherRepetitionFilter(), GopherQualityFilter(), c4, FineWebQualityFilter()):
            documents = step.run(documents)
        kept.writelines(json.dumps({"id": document.id, "text": mask(document.text)}) + "\n" for document in documents)


def memory_bytes(pid: int) -> int:
    """Of a process and its descendants. Pages that they share count once."""
    total = 0
    with suppress(OSError):  # It has just ended.
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        total += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(memory_bytes(int(child)) for child in children.read_text().split())
    return total


def measure(command: list[str]) -> tuple[float, int]:
    """CPU seconds and peak bytes."""
    before, peak = resource.getrusage(resource.RUSAGE_CHILDREN), 0
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | {"OMP_NUM_THREADS": "1"})
        while process.returncode is None:
            peak = max(peak, memory_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_EVERY_S)
        if process.returncode:
            log.seek(0)
            tail = log.read()[-2000:].decode(errors="replace")
            sys.exit(f"{' '.join(command)} ended with status {process.returncode}:\n{tail}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, help="JSON Lines with an html field, plain or gzipped.")
    parser.add_argument("--peer-python", default=sys.executable)
    arguments = parser.parse_args()
    with (gzip.open if arguments.pages.suffix == ".gz" else open)(arguments.pages, "rb") as file:
        lines = [line for line in file if json.loads(line).get("html")]
    with tempfile.TemporaryDirectory() as folder:
        one, every, output = (str(Path(folder, f"{name}.jsonl")) for name in ("one", "every", "output"))
        Path(one).write_bytes(lines[0])
        Path(every).write_bytes(b"".join(lines))
        commands = {name: [arguments.peer_python, __file__, peer, output] for peer, name in PEERS.items()}
        for extractor in ("trafilatura", "resiliparse"):
            flags = ["--model", "starter", "--extractor", extractor, "--workers", "1", "-o", output]
            commands[f"tamis with {extractor}"] = [sys.executable, "-m", "tamis", "pages", *flags]
        print(f"{len(lines):,} pages. The ratios are without start-up.\n")
        print(
            "| Pipeline | Start-up, CPU s | Pages per CPU-second | Without start-up "
            "| Ratio to datatrove | To datatrove plus Presidio | Peak memory, MB |"
        )
        print("|---|--:|--:|--:|--:|--:|--:|")
        peer_rates: list[float] = []
        for name, command in commands.items():
            (start, _), (total, peak) = measure([*command, one]), measure([*command, every])
            rate = (len(lines) - 1) / (total - start)
            if name in PEERS.values():
                peer_rates.append(rate)
                ratios = ["", ""]
            else:
                ratios = [f"{rate / peer_rate:.2f}" for peer_rate in peer_rates]
            cells = [name, f"{start:.1f}", f"{len(lines) / total:.1f}", f"{rate:.1f}", *ratios, f"{peak / 1e6:.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 4 and sys.argv[1] in PEERS:
        fineweb(sys.argv[3], sys.argv[2], with_presidio=sys.argv[1] == "presidio")
    else:
        main()
