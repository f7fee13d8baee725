"""Decider's speed on Flash's geometry with random weights: `python -m benchmarks.gpu [--pages CRAWL.jsonl]`.

Downloads nothing. Without a GPU it runs a toy model on the CPU, which checks the script and measures nothing of use.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.gpu import workload
from benchmarks.gpu.workload import throughput
from model_runtime.decider.drift import drift, plain_twin
from model_runtime.decider.load import load_decider
from model_runtime.known_answers import sample_requests
from model_runtime.protocol import Locate, NoulAnswer, Request
from policies.pages import load_page_policy
from policies.pages.sorter import PageSorter
from streams.files import pipeline
from streams.files.writers import open_output
from streams.pages.fields import PageFormat
from streams.pages.readers import item_size, read_pages
from tests.model_runtime.decider.random_checkpoint import RandomCheckpoint
from tests.tiny import FLASH, TINY

CEILING = 798e12 / 7.14e9
"""Tokens a second in bfloat16 at an H100's measured rate, before attention."""
PARTS = ["tests", "bfloat16", "pipeline", "stock", "libraries", "fp8"]
CUDA = torch.cuda.is_available()


def row(name, value, note=""):
    print(f"| {name} | {value} | {note} |", flush=True)


def latency(model, request):
    times = []
    for _ in range(50 if CUDA else 3):
        start = time.perf_counter()
        (response,) = model.decide([request])
        times.append(time.perf_counter() - start)
    return response.usage.input_tokens, statistics.median(times)


def prompts_of(model, requests):
    return [prompt for plan in model.plan(requests) for each in plan for prompt in each.prompts]


def text_of(model, pages, tokens):
    """Exactly so many tokens of page text."""
    text = " ".join(request.state["text"] for request in workload.flat(pages)[:40])
    return text[: model.prompter.encode_states([text])[0].offsets[tokens][0]]


def model_rows(model, pages, policy, precision):
    requests = workload.flat(pages)
    throughput(model, requests[:64])
    tokens, seconds = throughput(model, requests)
    share = f"{tokens / seconds / CEILING:.0%} of the bfloat16 ceiling; {len(pages) / seconds:.1f} pages/s"
    row(f"{precision}", f"{tokens / seconds:,.0f} tokens/s", share)

    questions = {name: policy.questions[name] for name in ("quality", "audience", "injection", "personal_data")}
    state = text_of(model, pages, 500)
    tokens, seconds = latency(model, Request(state=state, questions=questions))
    row(f"{precision}, a 500-token state with four questions", f"{seconds * 1000:.1f} ms", f"{tokens} tokens in all")

    located = Request(state=state, questions=policy.locate.questions)
    size = prompts_of(model, [located])[0].length
    asked = {"q": policy.questions["personal_data"]}
    extra = prompts_of(model, [Request(state=state, questions=asked)])[0].length - size
    decided = Request(state=text_of(model, pages, 500 - extra), questions=asked)
    many = [throughput(model, [request] * (256 if CUDA else 8)) for request in (located, decided)]
    one = [latency(model, request) for request in (located, decided)]
    batched, alone = ((a[1] / a[0]) / (b[1] / b[0]) for a, b in (many, one))
    row(f"{precision}, locate against decisions of equal length", f"{batched:.2f}x", f"{alone:.2f}x for one request")


class OneInTen:
    """Says that one page in ten holds personal data, which random weights cannot."""

    def __init__(self, model):
        self.model, self.name, self.can_answer = model, model.name, model.can_answer
        self.located = set()

    def decide(self, requests):
        responses = self.model.decide(requests)
        for request, response in zip(requests, responses, strict=True):
            if not any(isinstance(question, Locate) for question in request.questions.values()):
                page = zlib.crc32(f"{request.state['url']}{request.state['title']}".encode())
                response.answers["personal_data"] = NoulAnswer(noul=page % 10 == 0)
                self.located |= {page} if page % 10 == 0 else set()
        return responses


def pipeline_rows(model, path, pages, policy, scratch):
    tokens, seconds = throughput(model, workload.flat(pages))
    row(f"The model alone on {path.name}", f"{tokens / seconds:,.0f} tokens/s", f"{len(pages) / seconds:.1f} pages/s")
    forced, tally, rounds = OneInTen(model), pipeline.Tally(), 2
    with PageSorter(policy, forced) as sorter, open_output(scratch / "verdicts.jsonl", None) as output:
        before, start = model.stats()["tokens"], time.perf_counter()
        pipeline.run(read_pages([path] * rounds, PageFormat(), Counter()), sorter, output, tally, size=item_size)
        elapsed = time.perf_counter() - start
    share = (model.stats()["tokens"] - before) / elapsed / (tokens / seconds)
    note = f"{tally.records / elapsed:.1f} pages/s; locate on {len(forced.located) * rounds} of {tally.records}"
    row("HTML to verdict", f"{share:.0%} of the model's tokens/s", f"{note}; {tally.actions['error']} errors")


def stock_rows(model, pages, policy, geometry):
    from benchmarks.gpu.stock import Stock

    stock, separate = Stock(geometry, "cuda" if CUDA else "cpu"), replace(model, mode="separate")
    some = workload.flat(workload.spread(pages, max(2, len(pages) // 5)))
    single = [Request(state=r.state, questions={"q": policy.questions["injection"]}) for r in workload.flat(pages)]
    cases = {
        "Pages/s": (some, {"isolated": model, "separate": separate}),
        "Tokens/s": (single, {"one question": model}),
    }
    for measure, (requests, ours) in cases.items():
        sequences = [prompt.context + prompt.blocks[0] for prompt in prompts_of(separate, requests)]
        seconds, padding = stock.time(sequences)
        note = f"stock: {sum(map(len, sequences)) / seconds:,.0f} tokens/s, {padding:.0%} padding"
        for name, each in ours.items():
            row(
                f"{measure} against stock transformers, {name}", f"{seconds / throughput(each, requests)[1]:.2f}x", note
            )


def library_rows(model, pages):
    from benchmarks.gpu.libraries import compare_attention

    lengths = [prompt.length for prompt in prompts_of(model, workload.flat(workload.spread(pages, 16)))]
    ours, theirs, error = compare_attention(model.runner.operations[False], sorted(lengths, reverse=True))
    note = f"{ours:.2f} ms against {theirs:.2f} ms; outputs differ by {error:.1%}"
    row("Attention against torch's FlashAttention", f"{theirs / ours:.2f}x", note)


def top_kernels(model, pages):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        tokens, _ = throughput(model, workload.flat(workload.spread(pages, 32)))
    times = Counter({event.key: event.self_device_time_total for event in profile.key_averages()})
    return [
        f"{micros / times.total():6.1%} {micros / tokens:6.2f} µs/token  {name[:80]}"
        for name, micros in times.most_common(14)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=Path, help="Real pages for the pipeline rows. Default: generated ones.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options, began = parser.parse_args(), time.perf_counter()
    if "tests" in options.only:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/model_runtime/decider/test_gpu.py"], check=CUDA)

    with tempfile.TemporaryDirectory() as folder:
        scratch, policy = Path(folder), load_page_policy(None)
        generated = workload.write_pages(scratch / "generated.jsonl", *((320, 1.0) if CUDA else (10, 0.15)))
        pages = workload.page_requests(generated, policy)
        crawl = workload.page_requests(options.pages, policy) if options.pages else pages
        geometry = FLASH if CUDA else TINY | {"vocab_size": 2**16}
        tokenizer = {"corpus": workload.corpus(policy, pages + crawl), "vocabulary": 60_000}
        checkpoint = RandomCheckpoint(scratch / "model", geometry, "cuda" if CUDA else "cpu", **tokenizer)

        print(f"{torch.cuda.get_device_name() if CUDA else 'CPU, toy model'}, torch {torch.__version__}\n")
        print("| Measure | Result | Note |\n|---|---|---|")
        reference, profiles = None, {}
        for precision in ["bfloat16", *(["fp8"] if CUDA and "fp8" in options.only else [])]:
            start = time.perf_counter()
            model = load_decider(checkpoint, precision=precision)
            row(f"{precision}, loading and the start-up check", f"{time.perf_counter() - start:.1f} s")
            if reference is None:
                reference = plain_twin(model).decide(sample_requests(6 if CUDA else 0))
                sizes = [sum(len(e) for e in model.prompter.encode_states([r.state["text"] for r in p])) for p in pages]
                deciles = statistics.quantiles(sizes, n=10)
                row(
                    "Tokens of text in a generated page",
                    f"median {deciles[4]:.0f}",
                    f"90th percentile {deciles[8]:.0f}",
                )
            moved = drift(reference, model.decide(sample_requests(6 if CUDA else 0)))
            row(f"{precision}, probabilities against float32", f"{moved.largest:.4f} at most", f"mean {moved.mean:.4f}")
            if precision in options.only:
                model_rows(model, pages, policy, precision)
                profiles[precision] = top_kernels(model, pages) if CUDA else []
            if "pipeline" in options.only:
                pipeline_rows(model, options.pages or generated, crawl, policy, scratch)
            if precision == "bfloat16" and "stock" in options.only:
                stock_rows(model, pages, policy, geometry)
            if precision == "bfloat16" and "libraries" in options.only and CUDA:
                library_rows(model, pages)
            del model
    for precision, lines in profiles.items():
        print(f"\nKernels by time, {precision}", *lines, sep="\n")
    print(f"\nDone in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
