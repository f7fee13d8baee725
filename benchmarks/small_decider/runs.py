"""The models that are trained, the main one first, and which of them are compared."""

from typing import NamedTuple

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Run(NamedTuple):
    training: dict[str, int | None]
    """For each task, how many of its training examples to take. None takes all."""
    settings: dict[str, object]
    """Those of `tamis.train_decider`. A `model` or `teacher` that names an earlier run stands for its folder."""


SHARED = {"model": BASE, "dtype": "bfloat16", "epochs": 1, "learning_rate": 5e-4, "save_every_s": 60}
FEW, SOME = {"harm": 96}, {"harm": 240}
FURTHER = {"model": "decisions", "merge_weight": [1], "learning_rate": 2e-4}
"""A light second stage, on passages that the main model has seen once."""
RUNS = {
    "decisions": Run({"harm": None, "other": 250}, {"merge_weight": [0.75, 1]}),
    "main": Run({"locate": None}, {"model": "decisions", "epochs": 2, "learning_rate": 1e-3}),
    "further": Run(FEW, FURTHER),
    "cached": Run(FEW, FURTHER | {"cached_state": True}),
    "half_merged": Run(FEW, FURTHER | {"merge_weight": [0.5]}),
    "averaged": Run(FEW, FURTHER | {"runs": 2}),
    "labels": Run(SOME, {"merge_weight": [1]}),
    "teacher": Run(SOME, {"teacher": "decisions", "merge_weight": [1]}),
}
COMPARISONS = {
    "A further stage against none": ("main", "further"),
    "Merge weight 0.5 against 1": ("further", "half_merged"),
    "The average of two seeds against one": ("further", "averaged"),
    "Cached against isolated": ("further", "cached"),
    "KL to the main model against labels": ("labels", "teacher"),
}
"""Each is the second run's AUC less the first's."""

DEVELOPMENT = {"harm": 120, "other": 30, "locate": 40}
CARD = {"harm": 60, "other": 20, "locate": 40}
"""How many held-out examples each card is written from. The table's figures are measured on more."""
SHORT_RUN_EXAMPLES = 32
"""Of each of those two kinds, for the runs that are only compared."""
COMPARED_PASSAGES = 300
