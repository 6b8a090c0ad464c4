"""A traced step through torch.compile, which fuses its small operations."""

import torch
from torch import Tensor, fx

from mlplab.errors import UserError, first_line
from mlplab.training.fast.tracing import Step


def compiled(traced: fx.GraphModule, *example: Tensor) -> Step:
    """Compile a traced step, which takes one real step."""
    for node in traced.graph.nodes:
        if str(node.target).startswith("aten._fused_"):  # the optimizer's kernel, which Inductor cannot take
            node.target = _left_as_it_is(node.target)
    traced.recompile()
    step = torch.compile(traced, dynamic=False)
    try:
        step(*example)
    except torch._dynamo.exc.TorchDynamoException as error:
        cause = first_line(getattr(error, "inner_exception", error))
        raise UserError(f"torch.compile failed ({cause}). Use speed.compile=false.") from error
    return step


def _left_as_it_is(operation: torch._ops.OpOverload) -> object:
    def update(*arguments: object, **settings: object) -> object:
        return operation(*arguments, **settings)

    return torch.compiler.disable(update)
