"""The server's throughput under 64 clients, against the same model called in process: `python -m benchmarks.serve`.

Without --model the weights are random and nothing is downloaded: Flash's geometry on a CUDA GPU, a small one on a CPU.
"""

import argparse
import asyncio
import json
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import aiohttp


def call(url, bodies, clients):
    """Runs in the clients' process. Each sends its next request when the last is answered."""

    async def client(session, pending, latencies):
        for body in pending:
            start = time.perf_counter()
            async with session.post(f"{url}/v1/decisions", data=body, raise_for_status=True) as response:
                assert (await response.json())["answers"]
            latencies.append(time.perf_counter() - start)

    async def all_clients():
        pending, latencies, start = iter(bodies), [], time.perf_counter()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*(client(session, pending, latencies) for _ in range(clients)))
        return time.perf_counter() - start, statistics.median(latencies)

    return asyncio.run(all_clients())


def in_process(model, requests, batch=64, threads=2):
    """By default two calls in flight, as a worker keeps them."""
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        replies = list(pool.map(model.decide, [requests[at : at + batch] for at in range(0, len(requests), batch)]))
    return time.perf_counter() - start, sum(reply.usage.input_tokens for each in replies for reply in each)


def load(name, scratch):
    """The model, with no cache, and its workloads. The imports are here so that the clients load no torch."""
    import torch

    from benchmarks.gpu import workload
    from model_runtime.decider.load import load_decider
    from model_runtime.protocol import Request
    from policies.pages import load_page_policy
    from tamis.models import load_model
    from tamis.settings import ModelSettings
    from tests.decider.random_checkpoint import RandomCheckpoint
    from tests.tiny import FLASH, TINY

    cuda, policy = torch.cuda.is_available(), load_page_policy()
    pages = workload.page_requests(workload.write_pages(scratch / "pages.jsonl", 64, 1.0 if cuda else 0.15), policy)
    if name:
        model = load_model(ModelSettings(model=name, cache_size=0))
    else:
        geometry = FLASH if cuda else TINY | {"vocab_size": 2**16, "hidden_size": 256, "intermediate_size": 768}
        tokenizer = {"corpus": workload.corpus(policy, pages), "vocabulary": 60_000}
        checkpoint = RandomCheckpoint(scratch / "model", geometry, "cuda" if cuda else "cpu", **tokenizer)
        model = load_decider(checkpoint, check=False)
    whole = workload.flat(pages)
    one = {"injection": policy.questions["injection"]}
    short = [Request(state=request.state["text"][:400], questions=one) for request in whole]
    workloads = {"Pages, all questions": whole, "400 characters, one question": short}
    print(f"{model.name} on {torch.cuda.get_device_name() if cuda else 'a CPU'}\n")
    return policy, model, workloads if model.can_answer(one["injection"]) else dict(islice(workloads.items(), 1))


def main():
    from policies.pages.sorter import PageSorter
    from streams import logs
    from tests.serving.running import running

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="As for tamis serve. Default: random weights.")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=3, help="Roughly how long one measurement takes.")
    parser.add_argument("--rounds", type=int, default=1, help="Pairs of measurements, whose times are added.")
    options, began = parser.parse_args(), time.perf_counter()
    logs.configure()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        policy, model, workloads = load(options.model, Path(folder))
        print("| Requests | Tokens each | In process, a second | Served | Share | Alone, in process | Alone, served |")
        print("|---|---|---|---|---|---|---|")
        with PageSorter(policy, model, workers=1) as sorter, running(sorter) as url:
            for name, sample in workloads.items():
                in_process(model, sample[:16])
                count = max(2 * options.clients, int(len(sample) * options.seconds / in_process(model, sample)[0]))
                requests = list(islice(cycle(sample), count))
                bodies = [json.dumps(request.model_dump()).encode() for request in requests]
                local = served = 0
                for _ in range(options.rounds):
                    seconds, tokens = in_process(model, requests)
                    local += seconds / options.rounds
                    served += other.submit(call, url, bodies, options.clients).result()[0] / options.rounds
                alone = statistics.median(in_process(model, [request], threads=1)[0] for request in requests[:15])
                lone = other.submit(call, url, bodies[:15], 1).result()[1]
                rates = f"{count / local:,.1f} | {count / served:,.1f} | {local / served:.0%}"
                print(f"| {name} | {tokens / count:,.0f} | {rates} | {alone * 1000:.1f} ms | {lone * 1000:.1f} ms |")
    print(f"\nDone in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
