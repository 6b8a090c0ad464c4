"""A list of ONNX nodes and weights that is being built."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PREFIX = "mlplab:"  # keeps the graph's own names apart from the users' columns


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def add(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or f"{PREFIX}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, name: str | None = None) -> str:
        name = f"{PREFIX}{name or f'constant_{len(self.weights)}'}"
        self.weights.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def text(self, value: str) -> str:
        return self.constant(np.array(value, dtype=object))

    def lowest(self, matrix: str, count: str) -> str:
        """Add a node for each row's lowest values, in order."""
        values = self.add("TopK", matrix, count, largest=0)
        self.nodes[-1].output.append(f"{values}/places")
        return values

    def call(self, traced: onnx.GraphProto, name: str, *inputs: str) -> list[str]:
        """Add a copy of the traced graph and return its outputs."""
        own = onnx.compose.add_prefix_graph(traced, f"{PREFIX}{name}/")
        for given, wanted in zip(inputs, own.input, strict=True):
            self.add("Identity", given, output=wanted.name)
        for node in own.node:  # the exporter records stack traces, which hold this machine's paths
            node.ClearField("metadata_props")
        self.nodes += own.node
        self.weights += own.initializer
        return [output.name for output in own.output]
