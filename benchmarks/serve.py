"""The server's throughput under 64 clients, against the same model called in process: `python -m benchmarks.serve`.

Without --model the weights are random and nothing is downloaded: Flash's geometry on a CUDA GPU, a tiny one on a CPU.
"""

import argparse
import asyncio
import multiprocessing
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import aiohttp

from benchmarks.gpu import workload


def call(url, bodies, clients):
    """Runs in the clients' process. Each sends its next request when the last is answered."""

    async def client(session, pending, latencies):
        for body in pending:
            start = time.perf_counter()
            async with session.post(f"{url}/v1/decisions", data=body, raise_for_status=True) as response:
                await response.json()
            latencies.append(time.perf_counter() - start)

    async def all_clients():
        pending, latencies, start = iter(bodies), [], time.perf_counter()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*(client(session, pending, latencies) for _ in range(clients)))
        return time.perf_counter() - start, statistics.median(latencies)

    return asyncio.run(all_clients())


def load(name, scratch):
    """The model, with no cache, and its workloads. The imports are here so that the clients load no torch."""
    import torch

    from model_runtime.decider.load import load_decider
    from model_runtime.protocol import Request
    from policies.pages import load_page_policy
    from tamis.models import load_model
    from tamis.settings import ModelSettings
    from tests.model_runtime.decider.random_checkpoint import RandomCheckpoint
    from tests.tiny import FLASH, TINY

    cuda, policy = torch.cuda.is_available(), load_page_policy()
    pages = workload.page_requests(
        workload.write_pages(scratch / "pages.jsonl", *((64, 1.0) if cuda else (16, 0.15))), policy
    )
    if name:
        model = load_model(ModelSettings(model=name, cache_size=0))
    else:
        geometry = FLASH if cuda else TINY | {"vocab_size": 2**16}
        tokenizer = {"corpus": workload.corpus(policy, pages), "vocabulary": 60_000}
        checkpoint = RandomCheckpoint(scratch / "model", geometry, "cuda" if cuda else "cpu", **tokenizer)
        model = load_decider(checkpoint, check=False)
    whole = workload.flat(pages)
    one = {"injection": policy.questions["injection"]}
    short = [Request(state=request.state["text"][:400], questions=one) for request in whole]
    workloads = {"Pages, all questions": whole, "400 characters, one question": short}
    print(f"{model.name} on {torch.cuda.get_device_name() if cuda else 'a CPU'}\n")
    return policy, model, workloads if model.can_answer(one["injection"]) else dict(islice(workloads.items(), 1))


def measure(model, sample, served, options):
    """One row. `served(bodies, clients)` calls the server from the other process."""
    workload.throughput(model, sample[:8])
    tokens, seconds = workload.throughput(model, sample)
    count = max(2 * options.clients, int(len(sample) * options.seconds / seconds))
    requests = list(islice(cycle(sample), count))
    bodies = [request.model_dump_json().encode() for request in requests]
    runs = {
        "local": lambda: workload.throughput(model, requests)[1],
        "served": lambda: served(bodies, options.clients)[0],
    }
    wall, cpu = Counter(), Counter()
    served(bodies[:1], 1)
    for name, run in [*runs.items()] * options.rounds:
        start = time.process_time()
        wall[name] += run() / count / options.rounds
        cpu[name] += (time.process_time() - start) / count / options.rounds
    alone = [workload.throughput(model, [request]) for request in sample[:15]]
    latencies = statistics.median(seconds for _, seconds in alone), served(bodies[:15], 1)[1]
    return [
        f"{tokens / len(sample):,.0f}",
        f"{1 / wall['local']:,.1f}, {1 / wall['served']:,.1f}",
        f"{wall['local'] / wall['served']:.0%}",
        *(", ".join(f"{1000 * seconds:.1f}" for seconds in pair) for pair in (cpu.values(), latencies)),
    ]


def main():
    from policies.pages.sorter import PageSorter
    from streams import logs
    from tests.tamis.server.running import running

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="As for tamis serve. Default: random weights.")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=3, help="Roughly how long one measurement takes.")
    parser.add_argument("--rounds", type=int, default=1, help="Pairs of measurements, whose times are added.")
    options, began = parser.parse_args(), time.perf_counter()
    logs.configure()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        policy, model, workloads = load(options.model, Path(folder))
        print("A pair is in process, then served.\n")
        print("| Requests | Tokens each | Requests/s | Share | CPU ms each | ms for one alone |")
        print("|---|---|---|---|---|---|")
        with PageSorter(policy, model, workers=1) as sorter, running(sorter) as url:
            for name, sample in workloads.items():
                cells = measure(model, sample, lambda *job: other.submit(call, url, *job).result(), options)
                print(f"| {' | '.join([name, *cells])} |", flush=True)
    print(f"\nDone in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
