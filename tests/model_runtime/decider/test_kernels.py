import json
import os
import subprocess
import sys

import pytest

pytest.importorskip("triton", reason="Triton exists on Linux only")


def check(*arguments, **environment):
    command = [sys.executable, "-m", "tests.model_runtime.decider.kernel_checks", *arguments]
    return json.loads(subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout)


def test_kernels_match_torch_under_the_interpreter():
    errors = check("interpret", TRITON_INTERPRET="1")
    assert max(errors.values()) < 1e-4, errors


def test_the_kernels_round_about_as_much_as_the_start_up_check_expects():
    worst = check("interpret_half", TRITON_INTERPRET="1")
    assert 0 < worst["relative_error"] < 2 * worst["rounding"], worst


@pytest.mark.parametrize(
    ("size", "capability", "precision", "kib", "tile"),
    [
        ("flash", "90", "fp8", 227, [128, 64]),
        ("27b", "90", "bfloat16", 227, [128, 64]),
        ("flash", "80", "bfloat16", 163, [64, 64]),
        ("flash", "89", "fp8", 99, [64, 32]),
    ],
)
def test_kernels_compile_once_for_all_batch_shapes_and_fit_shared_memory(size, capability, precision, kib, tile):
    built = check("build", size, capability, precision, str(kib))
    assert built["tile"] == tile
    assert set(built["shared"]) >= {
        "add_norm",
        "swiglu",
        "gate_heads",
        "convolve",
        "copy_from",
        "norm_rotate",
        "attend",
    }
    assert max(built["shared"].values()) <= kib * 1024
    assert built["late"] == 0
