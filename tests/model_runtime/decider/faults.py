"""Stand-ins for the fast path on a CPU: one that only rounds, and one for each way in which a kernel may be wrong."""

from dataclasses import replace

import torch

from model_runtime.decider.rounded import Rounded
from model_runtime.decider.runner import Runner
from model_runtime.decider.weights import load_weights


class Sound(Rounded):
    """As precise as `Rounded`, on a shifted grid: two sound paths do not make the same rounding errors."""

    def round(self, x):
        return super().round(x * 1.37) / 1.37

    def round_to_fp8(self, x):
        scales = x.abs().amax(1, keepdim=True).clamp_min(1e-12) / 400
        return (x / scales).to(torch.float8_e4m3fn).float() * scales


class RotatesBackwards(Sound):
    operation = "rotate"

    def rotate(self, heads, weight, cos, sin):
        return super().rotate(heads, weight, cos, -sin)


class SkipsTheSecondRangeOfKeys(Sound):
    operation = "attend"

    def attend(self, query, key, value, tiles):
        return super().attend(query, key, value, torch.cat([tiles[:, :5], tiles[:, 4:5]], 1))


class ScalesScoresForTheWrongBase(Sound):
    operation = "attend"

    def attend(self, query, key, value, tiles):
        return super().attend(query / 1.4427, key, value, tiles)


class ForgetsTheStateBetweenChunks(Sound):
    operation = "delta_rule"

    def delta_step(self, state, *inputs):
        return super().delta_step(torch.zeros_like(state), *inputs)


class ForksTheFirstContext(Sound):
    operation = "delta_rule"

    def delta_rule(self, qkv, gates, mixer, layout, held):
        return super().delta_rule(qkv, gates, mixer, layout._replace(parents=torch.zeros_like(layout.parents)), held)


class ConvolvesAcrossSequences(Sound):
    operation = "delta_rule"

    def delta_rule(self, qkv, gates, mixer, layout, held):
        window = (torch.arange(len(gates))[:, None] + torch.arange(-3, 0)).clamp_min(-1)
        return super().delta_rule(qkv, gates, mixer, layout._replace(window=window), held)


class DropsTheLastColumns(Sound):
    operation = "swiglu"

    def swiglu(self, gate_up, into):
        x = super().swiglu(gate_up, into)
        x[:, -x.shape[1] // 16 :] = 0
        return x


class SkipsTheAdapter(Sound):
    operation = "project"

    def project(self, x, linear):
        return super().project(x, replace(linear, down=None, up=None))


class LosesTheResidualUpdate(Sound):
    operation = "residual"

    def norm(self, hidden, update, weight, *into):
        return super().norm(hidden.clone(), update, weight, *into)


FAULTS = Sound.__subclasses__()


def stand_in(decider, precision, operations):
    weights = load_weights(decider.checkpoint, torch.device("cpu"), precision)
    runner = Runner(
        weights,
        [operations(weights.geometry, locate) for locate in (False, True)],
        2048,
        decider.runner.states.max_bytes,
    )
    return replace(decider, runner=runner, precision=precision)
