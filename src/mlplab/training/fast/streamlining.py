"""Takes the bookkeeping out of a traced step. No rewrite here changes a computed bit."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

aten = torch.ops.aten

NO_OPS = (aten.detach.default, aten.alias.default)
# The same kernels through torch's own bindings, which parse their arguments in half the time.
BINDINGS: dict[Any, Callable[..., Any]] = {
    aten.addmm.default: torch.addmm,
    aten.mm.default: torch.mm,
    aten.bmm.default: torch.bmm,
    aten.t.default: torch.t,
    aten.transpose.int: torch.transpose,
    aten.relu.default: torch.relu,
    aten.add.Tensor: torch.add,
    aten.mul.Tensor: torch.mul,
    aten.sum.dim_IntList: torch.sum,
    aten.native_batch_norm.default: torch.native_batch_norm,
    aten._log_softmax.default: torch._log_softmax,
    aten._fused_adam_.tensor_lr: torch._fused_adam_,
    aten._fused_adamw_.tensor_lr: torch._fused_adamw_,
}


def streamline(traced: fx.GraphModule) -> Callable[..., Any]:
    graph = traced.graph
    constants = {node: getattr(traced, str(node.target)) for node in graph.find_nodes(op="get_attr")}

    def constant(value: Tensor, before: fx.Node) -> fx.Node:
        setattr(traced, f"constant_{before.name}", value)
        with graph.inserting_before(before):
            node = graph.create_node("get_attr", f"constant_{before.name}")
        constants[node] = value
        return node

    for node in list(graph.nodes):
        if not node.args:
            continue
        target, source = node.target, node.args[0]
        if target in NO_OPS:
            node.replace_all_uses_with(source)
        elif target is aten.t.default and source.target is target:
            node.replace_all_uses_with(source.args[0])
        elif getattr(target, "is_view", False) and node.all_input_nodes == [source] and source in constants:
            view = target(constants[source].detach(), *node.args[1:], **node.kwargs)
            if torch.is_tensor(view):  # a view of a weight follows its updates, so it is taken once
                node.replace_all_uses_with(constant(view, node))
        elif target is aten._foreach_add_.Scalar and all(n in constants and not constants[n].dim() for n in source):
            counts = _pooled([constants[count] for count in source])
            node.target, node.args = aten.add_.Tensor, (constant(counts, node), *node.args[1:])

    graph.eliminate_dead_code(_may_have_effect)
    for node in graph.nodes:
        node.target = BINDINGS.get(node.target, node.target)
    # Plain attributes are found without going through nn.Module.__getattr__.
    vars(traced).update({str(node.target): value for node, value in constants.items()})
    traced.recompile()
    return traced.forward


def _may_have_effect(node: fx.Node) -> bool:
    is_view = getattr(node.target, "is_view", False)
    return not (node.op == "get_attr" or node.target is aten.empty.memory_format or is_view)


def _pooled(counts: list[Tensor]) -> Tensor:
    """Make the optimizer's step counts views of one tensor, so that one addition moves them all."""
    first = counts[0]
    places = [(count.untyped_storage().data_ptr(), count.storage_offset()) for count in counts]
    if places != [(first.data_ptr(), offset) for offset in range(len(counts))]:  # another trace may have pooled them
        for count, place in zip(counts, torch.stack(counts), strict=True):
            count.set_(place)
    return first.as_strided((len(counts),), (1,), 0)
