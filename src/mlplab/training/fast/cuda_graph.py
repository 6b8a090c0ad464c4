"""A block of steps as one CUDA graph: small networks are bound by kernel launches, and a graph is one launch."""

import torch
from torch import Tensor

from mlplab.training.fast.tracing import Step


def capture(block: Step, *example: Tensor) -> Step:
    """Capture a block as a graph. This takes one real step, as CUDA's libraries need before a capture."""
    inputs = [tensor.clone() for tensor in example]
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        block(*(tensor[:1] for tensor in inputs))
        stream.synchronize()
        # The torch.cuda.graph context would also collect garbage, which takes longer than an epoch.
        graph.capture_begin()
        try:
            losses, outputs = block(*inputs)
        finally:
            graph.capture_end()
    torch.cuda.current_stream().wait_stream(stream)

    def replay(*arguments: Tensor) -> tuple[Tensor, Tensor]:
        for place, argument in zip(inputs, arguments, strict=True):
            place.copy_(argument, non_blocking=True)
        graph.replay()
        return losses.clone(), outputs.clone()

    return replay
