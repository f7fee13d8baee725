"""The start-up check on deep random models, with stand-ins for the kernels: `python -m benchmarks.gpu.rounding`.

Each figure is a check's error as a multiple of its limit, so a path is refused above 1.
"""

import tempfile
from pathlib import Path

from model_runtime.decider.drift import check_drift
from model_runtime.known_answers import sample_requests
from tests.model_runtime.decider.cases import load
from tests.model_runtime.decider.faults import FAULTS, Sound, stand_in
from tests.tiny import FLASH, LARGE, TINY, write_checkpoint

SEEDS = 3


def measure(decider, precision, path, seed):
    checks = list(check_drift(stand_in(decider, precision, path), sample_requests(0)))
    operations, *whole_model = (check.details["relative_error"] / check.details["limit"] for check in checks)
    moved = max(check.details.get("largest", 0) for check in checks)
    model = f"{len(decider.runner.weights.layers)} | {seed} | {precision} | {path.__name__}"
    print(f"| {model} | {moved:.3f} | {operations:.2f} | {max(whole_model):.2f} |", flush=True)


def main():
    print("| Layers | Seed | Precision | Path | Largest change in a probability | Operations | Whole model |")
    print("|--:|--:|---|---|--:|--:|--:|")
    for geometry in FLASH, LARGE:
        for seed in range(SEEDS):
            with tempfile.TemporaryDirectory() as folder:
                decider = load(write_checkpoint(Path(folder), TINY | {"layer_types": geometry["layer_types"]}, seed))
                paths = [Sound, *FAULTS] if geometry is FLASH and seed == 0 else [Sound]
                for precision in "bfloat16", "fp8":
                    for path in paths:
                        measure(decider, precision, path, seed)


if __name__ == "__main__":
    main()
