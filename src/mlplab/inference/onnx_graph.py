"""A model as one ONNX graph: named columns, then the torch model as it is, then labels."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import polars as pl
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from mlplab.errors import UserError, first_line
from mlplab.inference.forward import blank_without_history
from mlplab.inference.onnx_nodes import PREFIX, Graph
from mlplab.inference.onnx_terms import DOMAIN, read_text
from mlplab.nn.model import Model, average
from mlplab.nn.stack import padded
from mlplab.tables.cells import NO_NUMBER, TRUTH
from mlplab.tables.encoding import encode_inputs
from mlplab.tables.names import distinct_names
from mlplab.tables.schema import Column, Schema

OPSET, ML_OPSET = 20, 2
IMAGE = "image"


def is_text(column: Column) -> bool:
    return column.kind in ("category", "boolean", "text")


def values_name(model: Model) -> str | None:
    """Name the output that holds the model's values, unless those are its prediction."""
    return "probabilities" if model.blueprint.schema.classes else "quantiles" if _quantiles(model) else None


def _quantiles(model: Model) -> list[float]:
    return [] if model.blueprint.schema.is_forecast else getattr(model.head, "quantiles", [])


def spellings(column: Column) -> list[str]:
    """List the common spellings of the column's values, since ONNX matches strings exactly."""
    words = [*column.categories, *column.words, *column.aliases, *column.blanks, *sorted(NO_NUMBER), "NaN"]
    if column.kind == "boolean":
        words += TRUTH
    words += [f"{word}.0" for word in words if word.lstrip("-").isdigit()]
    cased = (form for word in words for form in (word, word.lower(), word.upper(), word.title()))
    return list(dict.fromkeys(form for word in cased for form in (word, f" {word}")))


def build(model: Model, interval: float | None = None) -> onnx.ModelProto:
    """Build the graph. Tracing takes seconds, so one member is traced and copied with each member's weights."""
    schema, graph = model.blueprint.schema, Graph()
    rows = torch.zeros(7, schema.width, dtype=torch.float64)
    first, states = model.members[0], padded([own.state_dict() for own in model.members])
    state = states[0]
    limits = model.intervals.limits(interval) if interval and model.intervals else None

    def member(raw: Tensor, *weights: Tensor) -> Tensor:
        return torch.func.functional_call(first, dict(zip(state, weights, strict=True)), raw, tie_weights=False)

    def ensemble(raw: Tensor, *each: Tensor) -> tuple[Tensor, ...]:
        values = blank_without_history(schema, raw, average(each))
        return values.clone(), model.head.decide(values).clone(), *(model.bounds(raw, values, limits) if limits else ())

    inputs, raw = _read_inputs(graph, schema)
    traced, each = _trace(member, model, [rows], [tensor.clone() for tensor in state.values()]), []
    for number, own in enumerate(states):
        weights = [graph.constant(value, f"members.{number}.{name}") for name, value in own.items()]
        each += graph.call(traced, f"member_{number}", raw, *weights)
    traced = _trace(ensemble, model, [rows, *(own(rows).detach() for own in model.members)])
    outputs = _write_outputs(graph, model, *graph.call(traced, "ensemble", raw, *each))

    result = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "mlplab", inputs, outputs, graph.weights),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)],
        producer_name="mlplab",
        producer_version=version("mlplab"),
    )
    description = _description(schema) | {"quantiles": _quantiles(model), "interval": interval}
    helper.set_model_props(result, {name: json.dumps(value) for name, value in description.items()})
    if any(node.domain == DOMAIN for node in graph.nodes):
        result.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return result


def _description(schema: Schema) -> dict[str, Any]:
    return {
        "targets": [target.name for target in schema.targets],
        "classes": schema.classes if len(schema.targets) == 1 else [target.categories for target in schema.targets],
        "kinds": {} if schema.image else {column.name: column.kind for column in schema.inputs},
        "zones": {column.name: column.zone or "UTC" for column in schema.inputs if column.kind == "date"},
        "seconds": [column.name for column in (*schema.inputs, *schema.targets) if column.clock],
    }


class _Traced(nn.Module):
    """A function wrapped as a module for the exporter, which finds its buffers through `owner`."""

    def __init__(self, function: Callable[..., Any], owner: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.owner = owner

    def forward(self, by_row: list[Tensor], fixed: list[Tensor]) -> Any:
        return self.function(*by_row, *fixed)


def _trace(
    function: Callable[..., Any], model: Model, by_row: Sequence[Tensor], fixed: Sequence[Tensor] = ()
) -> onnx.GraphProto:
    """Export the function as a graph in which the `by_row` tensors have a dynamic batch size."""
    shapes = ([{0: torch.export.Dim.DYNAMIC} for _ in by_row], [None for _ in fixed])
    module, disabled = (
        _Traced(function, nn.ModuleList(filter(None, [model.members[0], model.intervals]))).eval(),
        logging.root.manager.disable,
    )
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad(), redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                module, (list(by_row), list(fixed)), dynamic_shapes=shapes, opset_version=OPSET, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise UserError(
            f"torch cannot export this network ({cause}). Keep its forward to torch operations that do not branch "
            "on the values or on the number of rows."
        ) from error
    finally:
        logging.disable(disabled)
    assert program is not None
    return program.model_proto.graph


def _read_inputs(graph: Graph, schema: Schema) -> tuple[list[onnx.ValueInfoProto], str]:
    """Add the input nodes. Return the graph's inputs and the name of the encoded rows."""
    if image := schema.image:
        raw = graph.add("Cast", graph.add("Flatten", IMAGE), to=TensorProto.DOUBLE)
        return [helper.make_tensor_value_info(IMAGE, TensorProto.FLOAT, ["rows", image.height, image.width])], raw
    axis = graph.constant([1])
    slots, terms = [], []
    for column in schema.inputs:
        if column.kind == "sparse":
            raise UserError(
                "A model of a wide sparse matrix cannot be exported. Train on the text, or on dense columns."
            )
        if column.kind == "text":
            length, blocks = read_text(graph, column)
            slots.append(length)
            terms += blocks
        else:
            slots.append(_codes(graph, column) if is_text(column) else column.name)
    joined = graph.add("Concat", *(graph.add("Unsqueeze", slot, axis) for slot in slots), *terms, axis=1)
    raw = graph.add("Where", graph.add("IsInf", joined), graph.constant(np.nan), joined)
    types = [TensorProto.STRING if is_text(column) else TensorProto.DOUBLE for column in schema.inputs]
    return [
        helper.make_tensor_value_info(column.name, kind, ["rows"])
        for column, kind in zip(schema.inputs, types, strict=True)
    ], raw


def _codes(graph: Graph, column: Column) -> str:
    """Add a lookup from strings to codes, built with the predictor's own encoder."""
    keys = spellings(column)
    cells = pl.DataFrame({column.name: [*keys, PREFIX]})  # the last gives the code for unknown strings
    *codes, unknown = encode_inputs(Schema((column,), ()), cells).values[:, 0].tolist()
    found = graph.add(
        "LabelEncoder", column.name, domain="ai.onnx.ml", keys_strings=keys, values_floats=codes, default_float=unknown
    )
    return graph.add("Cast", found, to=TensorProto.DOUBLE)


def _write_outputs(graph: Graph, model: Model, values: str, decisions: str, *ends: str) -> list[onnx.ValueInfoProto]:
    """Add the outputs. One with the name of an input gets the suffix _2."""
    schema, targets = model.blueprint.schema, model.blueprint.schema.targets
    if schema.classes:
        labels: Sequence[str] = [label for target in targets for label in target.categories]
        firsts = graph.constant(np.arange(len(targets)) * len(schema.classes))
        decisions = graph.add(
            "LabelEncoder",
            graph.add("Add", decisions, firsts),
            domain="ai.onnx.ml",
            keys_int64s=range(len(labels)),
            values_strings=labels,
        )
    width = schema.series.horizon if schema.series else len(targets)
    each_target = [width] if width > 1 else []
    outputs = {"prediction": (decisions, each_target)}
    if name := values_name(model):
        outputs[name] = values, [len(schema.classes) if len(targets) == 1 and schema.classes else model.head.outputs]
    outputs |= {name: (end, each_target) for name, end in zip(("lower", "upper"), ends, strict=False)}
    names = distinct_names([*(column.name for column in schema.inputs), *outputs])[len(schema.inputs) :]
    described = []
    for name, (source, shape) in zip(names, outputs.values(), strict=True):
        graph.add("Reshape", source, graph.constant([-1, *shape]), output=name)
        kind = TensorProto.STRING if schema.classes and source == decisions else TensorProto.DOUBLE
        described.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
    return described
