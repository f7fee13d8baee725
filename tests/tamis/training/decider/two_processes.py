"""Under torchrun: one whole run, then the same one again, killed after its third step."""

import os
import signal
import sys
from pathlib import Path

from tamis.training import loop
from tests.tamis.training.decider.toy_tasks import number_examples, river_examples, trained

# Steps of two examples and of one, which leaves a process with none. Each example is a batch.
EXAMPLES = river_examples(9) + number_examples(6)
SETTINGS = {"batch_size": 2, "batch_tokens": 1, "save_every_s": 0, "learning_rate": 1e-3}

if __name__ == "__main__":
    base, folder = map(Path, sys.argv[1:])
    trained(base, folder / "whole", EXAMPLES, **SETTINGS)
    save = loop._save

    def save_and_die(file, parameters, optimizer, curve):
        save(file, parameters, optimizer, curve)
        if len(curve) == 3:
            os.kill(os.getpid(), signal.SIGKILL)

    loop._save = save_and_die
    trained(base, folder / "killed", EXAMPLES, **SETTINGS)
