"""The models that are trained, the main one first, and which of them are compared."""

from typing import NamedTuple

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Run(NamedTuple):
    training: dict[str, int | None]
    """For each task, how many of its training examples to take. None takes all."""
    settings: dict[str, object]
    """Those of `tamis.train_decider`. A `model` or `teacher` that names an earlier run stands for its folder."""


SHARED = {"model": BASE, "dtype": "bfloat16", "epochs": 1, "learning_rate": 5e-4, "save_every_s": 60}
FEW = {"harm": 600}
RUNS = {
    "decisions": Run({"harm": None, "other": 250}, {"merge_weight": [0.75, 1]}),
    "main": Run({"locate": None}, {"model": "decisions", "epochs": 2, "learning_rate": 1e-3}),
    "labels": Run(FEW, {"merge_weight": [1]}),
    "cached": Run(FEW, {"model": "main", "cached_state": True, "merge_weight": [1], "learning_rate": 2e-4}),
    "teacher": Run(FEW, {"teacher": "main", "merge_weight": [1]}),
    "averaged": Run(FEW, {"runs": 2, "merge_weight": [1]}),
    "half_merged": Run(FEW, {"merge_weight": [0.5]}),
}
COMPARISONS = {
    "Merge weight 0.5 against 1": ("labels", "half_merged"),
    "The average of two seeds against one": ("labels", "averaged"),
    "KL to the main model against labels": ("labels", "teacher"),
    "Cached against isolated": ("main", "cached"),
}
"""Each is the second run's AUC less the first's."""

DEVELOPMENT = {"harm": 120, "other": 30, "locate": 40}
CARD = {"harm": 60, "other": 20, "locate": 40}
"""How many held-out examples each card is written from. The table's figures are measured on more."""
COMPARED_PASSAGES = 400
