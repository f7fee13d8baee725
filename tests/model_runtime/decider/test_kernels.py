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


@pytest.mark.parametrize(
    ("size", "capability", "precision", "kib"),
    [("flash", "90", "fp8", 227), ("27b", "90", "bfloat16", 227), ("flash", "80", "bfloat16", 99)],
)
def test_kernels_compile_once_for_all_batch_shapes_and_fit_shared_memory(size, capability, precision, kib):
    built = check("build", size, capability, precision)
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
