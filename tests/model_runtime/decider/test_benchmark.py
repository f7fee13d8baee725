"""The GPU benchmark's first run must give every row that it can."""

from unittest import mock

from benchmarks.gpu import __main__ as benchmark
from tests.model_runtime.decider.cases import load
from tests.model_runtime.decider.faults import RotatesBackwards, stand_in


def test_drift_and_a_failed_row_are_reported_and_the_later_rows_are_measured(tiny_checkpoint, capsys):
    faulty = stand_in(load(tiny_checkpoint), "bfloat16", RotatesBackwards)
    with (
        mock.patch("sys.argv", ["gpu", "--only", "bfloat16"]),
        mock.patch.multiple(
            benchmark,
            CUDA=False,
            DEVICE="cpu",
            load_decider=mock.Mock(return_value=faulty),
            throughput_row=mock.Mock(side_effect=RuntimeError("out of memory\nand advice")),
            locate_row=mock.DEFAULT,
        ),
    ):
        assert benchmark.main() == 1
    printed = capsys.readouterr().out
    assert "OVER the limit" in printed and "worst in rotate" in printed
    _, later = printed.split("| bfloat16, tokens/s | failed | RuntimeError: out of memory |")
    assert "a 500-token state with four questions" in later
