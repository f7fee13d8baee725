"""The start-up check must pass rounding, however far that moves the answers, and refuse a fault."""

from dataclasses import replace

import pytest

from model_runtime.decider import drift
from model_runtime.decider.runner import Runner
from model_runtime.known_answers import sample_requests
from model_runtime.protocol import ModelError
from tests.model_runtime.decider.cases import load
from tests.model_runtime.decider.faults import FAULTS, Sound, stand_in
from tests.tiny import FLASH, TINY, write_checkpoint

PRECISIONS = ["bfloat16", "fp8"]


@pytest.mark.parametrize(("precision", "at_least"), [("bfloat16", 0.03), ("fp8", 0.15)])
def test_rounding_over_32_layers_passes(tmp_path, precision, at_least):
    folder = write_checkpoint(tmp_path / "deep", TINY | {"layer_types": FLASH["layer_types"]})
    checks = list(drift.check_drift(stand_in(load(folder), precision, Sound), sample_requests(0)[-3:]))
    assert [check.passed for check in checks] == [True] * 4, checks
    assert checks[1].details["largest"] > at_least


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_planted_fault_stops_the_start_and_is_named(tiny_checkpoint, precision, fault):
    with pytest.raises(ModelError, match=f"disagrees with the plain one.*'operation': '[^']*{fault.operation}"):
        drift.check_fast_path(stand_in(load(tiny_checkpoint), precision, fault))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_graph_that_replays_old_tokens_stops_the_start(tiny_checkpoint, precision):
    """Each operation is right, so only the whole model's answers can show it."""

    class StaleGraphs(Runner):
        def run(self, prompts, locate):
            if len(prompts) == 1:
                (prompt,) = prompts
                prompts = [prompt._replace(context=[0] * len(prompt.context))]
            return super().run(prompts, locate)

    decider = stand_in(load(tiny_checkpoint), precision, Sound)
    runner = StaleGraphs(decider.runner.weights, list(decider.runner.operations.values()), 2048)
    with pytest.raises(ModelError, match=f"drift.{precision}.alone"):
        drift.check_fast_path(replace(decider, runner=runner))


def test_a_check_that_compared_nothing_has_not_passed(tiny_checkpoint):
    decider = load(tiny_checkpoint, precision="bfloat16", max_tokens=5)
    assert [check.passed for check in drift.check_drift(decider, sample_requests(0))] == [False] * 3
