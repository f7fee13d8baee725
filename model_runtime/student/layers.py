"""A BERT-style encoder's layers in ONNX Runtime, with 8-bit weights.

The graph is made at load from the encoder's own safetensors, so an adapter is all that Tamis has to ship. A call reads
one passage on one thread: its result does not depend on a batch, and no idle thread spins.
"""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# ONNX Runtime's own builds report usage to Microsoft, unless this is set before it starts. Its API call comes too late.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Weights = Mapping[str, np.ndarray]

CONTRIB = "com.microsoft"
WEIGHT_RANGE = 63
"""Seven bits. With eight, the sums of products overflow on processors that lack VNNI."""


class Graph:
    """A function of one float array, named `input`. Each method adds a step and returns the name of its result."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def apply(self, operator: str, *inputs: str | np.ndarray, domain: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"step{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def compile(self, output: str) -> onnxruntime.InferenceSession:
        takes, gives = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("input", output))
        graph = helper.make_graph(self._nodes, "student", [takes], [gives], self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = helper.make_model(graph, ir_version=9, opset_imports=opsets).SerializeToString()
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def _constant(self, value: np.ndarray) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name


class Layers:
    """Token embeddings in, a vector for each token out. `weights` have transformers' names."""

    def __init__(self, weights: Weights, attention_heads: int, depth: int) -> None:
        graph = Graph()

        def linear(x: str, name: str) -> str:
            weight = weights[f"{name}.weight"]
            scales = np.abs(weight).max(axis=1) / WEIGHT_RANGE
            whole = np.round(weight / scales[:, None]).astype(np.int8)
            return graph.apply("DynamicQuantizeMatMul", x, whole.T, scales, "", weights[f"{name}.bias"], domain=CONTRIB)

        def norm(x: str, name: str) -> str:
            scale, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
            return graph.apply("LayerNormalization", x, scale, bias, epsilon=1e-12)

        x = norm("input", "embeddings.LayerNorm")
        for layer in (f"encoder.layer.{number}" for number in range(depth)):
            projections = [linear(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
            attended = graph.apply("MultiHeadAttention", *projections, domain=CONTRIB, num_heads=attention_heads)
            x = graph.apply("Add", x, linear(attended, f"{layer}.attention.output.dense"))
            x = norm(x, f"{layer}.attention.output.LayerNorm")
            wide = graph.apply("Gelu", linear(x, f"{layer}.intermediate.dense"), domain=CONTRIB)
            x = norm(graph.apply("Add", x, linear(wide, f"{layer}.output.dense")), f"{layer}.output.LayerNorm")
        self._session = graph.compile(x)
        positions = weights["embeddings.position_embeddings.weight"][2:]  # RoBERTa counts from after its padding id.
        self._positions = positions + weights["embeddings.token_type_embeddings.weight"][0]

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        placed = embeddings + self._positions[: len(embeddings)]
        return self._session.run(None, {"input": placed[None]})[0][0]
