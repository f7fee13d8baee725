"""Decider's speed on Flash's geometry with random weights: `python -m benchmarks.gpu [--pages CRAWL.jsonl]`.

Downloads nothing. Without a GPU it runs a toy model on the CPU, which checks the script and measures nothing of use.
A row that fails says so, the others are still measured, and the exit status is then 1.
"""

import argparse
import gc
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
import zlib
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.gpu import workload
from benchmarks.gpu.workload import throughput
from model_runtime.decider.drift import check_drift, check_images
from model_runtime.decider.load import fp8_obstacle, load_decider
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
PARTS = ["tests", "bfloat16", "pipeline", "stock", "images", "libraries", "fp8"]
GPU_TESTS = Path(__file__).parents[2] / "tests/model_runtime/decider/test_gpu.py"
CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"


def row(name, value, note=""):
    print(f"| {name} | {value} | {note} |", flush=True)


class Failures(list):
    """The names of the rows that failed."""

    @contextmanager
    def attempt(self, name):
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            cause = str(error).partition("\n")[0].replace("|", "/")
            row(name, "failed", f"{type(error).__name__}: {cause[:200]}")
            self.append(name)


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


def gpu_tests_row():
    command = [sys.executable, "-m", "pytest", "-q", GPU_TESTS]
    subprocess.run(command, stdout=sys.stderr, check=True)
    row("The GPU tests", "passed" if CUDA else "skipped")


def length_row(model, pages):
    texts = [[request.state["text"] for request in page] for page in pages]
    deciles = statistics.quantiles([sum(map(len, model.prompter.encode_states(page))) for page in texts], n=10)
    row("Tokens of text in a generated page", f"median {deciles[4]:.0f}", f"90th percentile {deciles[8]:.0f}")


def drift_rows(checks):
    """Drift is reported and stops nothing: a kernel's speed is worth knowing even while its results are in doubt."""
    for check in checks:
        found = check.details
        notes = [f"rounding alone gives {found['rounding']:.4f}"]
        notes.append(f"{'within' if check.passed else 'OVER'} the limit of {found['limit']:.4f}")
        if "operation" in found:
            notes.append(f"worst in {found['operation']}")
        if "largest" in found:
            notes.append(f"probabilities move by {found['largest']:.4f} at most")
        row(check.name, f"relative error {found['relative_error']:.4f}", "; ".join(notes))


def throughput_row(model, pages):
    requests = workload.flat(pages)
    throughput(model, requests[:64])
    tokens, seconds = throughput(model, requests)
    share = f"{tokens / seconds / CEILING:.0%} of the bfloat16 ceiling; {len(pages) / seconds:.1f} pages/s"
    row(model.precision, f"{tokens / seconds:,.0f} tokens/s", share)


def four_questions(policy):
    return {name: policy.questions[name] for name in ("quality", "audience", "injection", "personal_data")}


def latency_row(model, pages, policy):
    tokens, seconds = latency(model, Request(state=text_of(model, pages, 500), questions=four_questions(policy)))
    name = f"{model.precision}, a 500-token state with four questions"
    row(name, f"{seconds * 1000:.1f} ms", f"{tokens} tokens in all")


def locate_row(model, pages, policy):
    located = Request(state=text_of(model, pages, 500), questions=policy.locate.questions)
    size = prompts_of(model, [located])[0].length
    asked = {"q": policy.questions["personal_data"]}
    extra = prompts_of(model, [Request(state=located.state, questions=asked)])[0].length - size
    decided = Request(state=text_of(model, pages, 500 - extra), questions=asked)
    many = [throughput(model, [request] * (256 if CUDA else 8)) for request in (located, decided)]
    one = [latency(model, request) for request in (located, decided)]
    batched, alone = ((a[1] / a[0]) / (b[1] / b[0]) for a, b in (many, one))
    name = f"{model.precision}, locate against decisions of equal length"
    row(name, f"{batched:.2f}x", f"{alone:.2f}x for one request")


class OneInTen:
    """Says that one page in ten holds personal data, which random weights cannot."""

    def __init__(self, model):
        self.model, self.name, self.can_answer = model, model.name, model.can_answer
        self.reads_images = model.reads_images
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
    name = f"{model.precision}, the model alone on {path.name}"
    row(name, f"{tokens / seconds:,.0f} tokens/s", f"{len(pages) / seconds:.1f} pages/s")
    forced, tally, rounds = OneInTen(model), pipeline.Tally(), 2
    with PageSorter(policy, forced) as sorter, open_output(scratch / "verdicts.jsonl", None) as output:
        before, start = model.stats()["tokens"], time.perf_counter()
        pipeline.run(read_pages([path] * rounds, PageFormat(), Counter()), sorter, output, tally, size=item_size)
        elapsed = time.perf_counter() - start
    share = (model.stats()["tokens"] - before) / elapsed / (tokens / seconds)
    note = f"{tally.records / elapsed:.1f} pages/s; locate on {len(forced.located) * rounds} of {tally.records}"
    name = f"{model.precision}, HTML to verdict"
    row(name, f"{share:.0%} of the model's tokens/s", f"{note}; {tally.actions['error']} errors")


def stock_rows(model, pages, policy):
    from benchmarks.gpu.stock import Stock

    stock, separate = Stock(model.checkpoint.folder, DEVICE), replace(model, mode="separate")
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


def image_rows(model, policy):
    """Stock transformers reads a screenshot once for each question, as the vendor's reference does by default."""
    from benchmarks.gpu.stock import Stock

    count, size = (256, (1280, 800)) if CUDA else (4, (320, 200))
    requests = workload.screenshot_requests(count, size, four_questions(policy))
    name = f"{model.precision}, {size[0]} x {size[1]} screenshots with four questions"
    drift_rows(check_images(model))
    tokens, seconds = latency(model, requests[0])
    row(f"{name}, one alone", f"{seconds * 1000:.1f} ms", f"{tokens} tokens in all")

    separate, some = replace(model, mode="separate"), requests[: count // 8 or count]
    sequences = [prompt.context + prompt.blocks[0] for prompt in prompts_of(separate, some)]
    images = [request.images[0] for request in some for _ in request.questions]
    stock_rate = len(some) / Stock(model.checkpoint.folder, DEVICE).time(sequences, images)[0]
    for ours in model, separate:
        throughput(ours, some)
        rate = count / throughput(ours, requests)[1]
        note = f"{rate:.1f} screenshots/s with decoding; stock, in bfloat16: {stock_rate:.1f} without"
        row(f"{name}, against stock transformers, {ours.mode}", f"{rate / stock_rate:.2f}x", note)


def library_rows(model, pages):
    from benchmarks.gpu.libraries import compare_attention

    lengths = [prompt.length for prompt in prompts_of(model, workload.flat(workload.spread(pages, 16)))]
    ours, theirs, error = compare_attention(model.runner.operations[False], sorted(lengths, reverse=True))
    note = f"{ours:.2f} ms against {theirs:.2f} ms; outputs differ by {error:.1%}"
    row("Attention against torch's FlashAttention", f"{theirs / ours:.2f}x", note)


def kernel_rows(model, pages):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        tokens, _ = throughput(model, workload.flat(workload.spread(pages, 32)))
    times = Counter({event.key: event.self_device_time_total for event in profile.key_averages()})
    for name, micros in times.most_common(14):
        share = f"{micros / times.total():.1%} of the GPU's time"
        row(f"{model.precision}, kernel `{name[:80]}`", f"{micros / tokens:.2f} µs/token", share)


def chosen_precisions(parts):
    precisions = ["bfloat16"] if set(parts) - {"tests", "fp8"} else []
    if "fp8" in parts:
        if obstacle := fp8_obstacle(torch.device(DEVICE)):
            row("fp8", "not measured", obstacle)
        else:
            precisions.append("fp8")
    return precisions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=Path, help="Real pages for the pipeline rows. Default: generated ones.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options, began, failures = parser.parse_args(), time.perf_counter(), Failures()
    print(f"{torch.cuda.get_device_name() if CUDA else 'CPU, toy model'}, torch {torch.__version__}\n")
    print("| Measure | Result | Note |\n|---|---|---|", flush=True)
    if "tests" in options.only:
        with failures.attempt("The GPU tests"):
            gpu_tests_row()

    with tempfile.TemporaryDirectory() as folder:
        scratch, policy = Path(folder), load_page_policy(None)
        generated = workload.write_pages(scratch / "generated.jsonl", *((320, 1.0) if CUDA else (10, 0.15)))
        pages = workload.page_requests(generated, policy)
        crawl = workload.page_requests(options.pages, policy) if options.pages else pages
        geometry = FLASH if CUDA else TINY | {"vocab_size": 2**16}
        tokenizer = {"corpus": workload.corpus(policy, pages + crawl), "vocabulary": 60_000}
        checkpoint = RandomCheckpoint(scratch / "model", geometry, DEVICE, **tokenizer)

        def measure(precision):
            start = time.perf_counter()
            model = load_decider(checkpoint, precision=precision, check=False)
            row(f"{precision}, loading", f"{time.perf_counter() - start:.1f} s")
            steps = {
                "page lengths": lambda: length_row(model, pages),
                "drift": lambda: drift_rows(check_drift(model, sample_requests(4 if CUDA else 0))),
            }
            if precision in options.only:
                steps["tokens/s"] = lambda: throughput_row(model, pages)
                steps["latency"] = lambda: latency_row(model, pages, policy)
                steps["locate"] = lambda: locate_row(model, pages, policy)
                if CUDA:
                    steps["kernels"] = lambda: kernel_rows(model, pages)
            if "pipeline" in options.only:
                steps["pipeline"] = lambda: pipeline_rows(model, options.pages or generated, crawl, policy, scratch)
            if precision == "bfloat16" and "stock" in options.only:
                steps["stock transformers"] = lambda: stock_rows(model, pages, policy)
            if "images" in options.only:
                steps["images"] = lambda: image_rows(model, policy)
            if precision == "bfloat16" and "libraries" in options.only and CUDA:
                steps["FlashAttention"] = lambda: library_rows(model, pages)
            for name, step in steps.items():
                with failures.attempt(f"{precision}, {name}"):
                    step()

        for precision in chosen_precisions(options.only):
            with failures.attempt(f"{precision}, loading"):
                measure(precision)
            gc.collect()  # A failure's traceback may still hold the model.

    print(f"\nDone in {time.perf_counter() - began:.0f} s. Failed: {'; '.join(failures) or 'nothing'}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
