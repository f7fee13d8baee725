"""Eight requests on one long state, cached against isolated: `python -m benchmarks.cached_state [CHECKPOINT]`.

With no checkpoint, it takes random weights of SmolLM2-135M's geometry. Each request has a question of its own, and is
sent when the last one is answered. The cached run starts with an empty cache. On a CPU, the figures are CPU time.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.load import load_decider
from model_runtime.decider.model import Decider
from model_runtime.known_answers import KNOWN
from model_runtime.protocol import Noul, Request, Response
from tests.tiny_llama import SMOLLM2, write_llama_checkpoint

TOPICS = ["a ferry", "a museum", "the weather", "a river", "an error", "a recipe", "a login", "a dog"]


def long_state(decider: Decider, tokens: int) -> str:
    text = "\n".join(f"{number}. {KNOWN[0].state}" for number in range(tokens))
    return text[: decider.prompter.state_offsets(*decider.prompter.encode_states([text]))[tokens, 1]]


def measure(decider: Decider, state: str) -> list[float]:
    """The seconds of each request."""
    clock = time.perf_counter if decider.runner.weights.embedding.is_cuda else time.process_time
    seconds = []
    for topic in TOPICS:
        request = Request(state=state, questions={"q": Noul(instructions=f"Is the text about {topic}?")})
        start = clock()
        (response,) = decider.decide([request])
        seconds.append(clock() - start)
        if not isinstance(response, Response):
            raise SystemExit(response.message)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", type=Path, help="One that was trained for the cached mode.")
    parser.add_argument("--state-tokens", type=int, default=2_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.checkpoint or write_llama_checkpoint(Path(scratch) / "random", cached=True, **SMOLLM2)
        decider = load_decider(Checkpoint(folder), mode="cached")
    decider.decide([KNOWN[1].request()])
    decider.runner.states.clear()
    state = long_state(decider, arguments.state_tokens)

    print("| Mode | First request | Each later one | All eight | Tokens read |\n|---|--:|--:|--:|--:|")
    totals = {}
    for mode in "isolated", "cached":
        decider.runner.counts.clear()
        first, *later = measure(replace(decider, mode=mode), state)
        totals[mode], tokens = first + sum(later), decider.stats()["tokens"]
        print(f"| {mode} | {first:.3f} s | {sum(later) / len(later):.3f} s | {totals[mode]:.2f} s | {tokens:,} |")
    kept = decider.stats()["state_cache_bytes"] / 2**20
    print(f"\nCached is {totals['isolated'] / totals['cached']:.1f}x as fast, and keeps {kept:.0f} MiB.")


if __name__ == "__main__":
    main()
