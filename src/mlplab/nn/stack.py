"""Many modules of one shape, run as one along a leading member axis."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state


class Stack(nn.Module):
    """Takes and returns tensors whose first axis is the member.

    `members` is a copy of the first module in which every parameter and buffer has gained that axis.
    """

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = copy.deepcopy(modules[0])
        parameters, buffers = stack_module_state(list(modules))
        stacked = parameters | buffers
        for name, tensor in self._tensors().items():
            tensor.data = stacked[name].detach()
        for module in self.members.modules():
            if isinstance(module, nn.BatchNorm1d | nn.LayerNorm):
                module.register_forward_pre_hook(_at_least_float32)

    def _tensors(self) -> dict[str, Tensor]:
        return {**dict(self.members.named_parameters()), **dict(self.members.named_buffers())}

    def _call(self, tensors: dict[str, Tensor], *inputs: Tensor) -> Tensor:
        return functional_call(self.members, tensors, inputs) if tensors else self.members(*inputs)

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.vmap(self._call, randomness="different")(self._tensors(), *inputs)

    def call_member(self, member: int, *inputs: Tensor) -> Tensor:
        return self._call({name: tensor[member] for name, tensor in self._tensors().items()}, *inputs)


class InTurn(Stack):
    """For code that vmap cannot run: each member's own module is called, on its slice of the stacked tensors."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        super().__init__(modules)
        self.own = list(modules)  # a plain list, since their own tensors are not in use

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.stack([self.call_member(member, *own) for member, own in enumerate(zip(*inputs, strict=True))])

    def call_member(self, member: int, *inputs: Tensor) -> Tensor:
        buffers = dict(self.members.named_buffers())
        tensors = {name: tensor[member] for name, tensor in self.members.named_parameters()}
        # Copies, or one member's update would spoil what the one before it has kept for its gradient.
        tensors |= {name: buffer[member].clone() for name, buffer in buffers.items()}
        outputs = functional_call(self.own[member].train(self.training), tensors, inputs)
        for name, buffer in buffers.items():
            buffer[member] = tensors[name].detach()
        return outputs


def _at_least_float32(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Under vmap the norms do not take bfloat16 inputs beside float32 statistics."""
    return inputs[0].to(torch.promote_types(inputs[0].dtype, torch.float32))


def stack(modules: Sequence[nn.Module], in_turn: bool = False) -> nn.Module:
    """A lone module stays as it is: vmap would only slow it down."""
    return modules[0] if len(modules) == 1 else (InTurn if in_turn else Stack)(modules)


def unwrap(module: nn.Module) -> nn.Module:
    """The module that has the members' own attributes and methods."""
    return module.members if isinstance(module, Stack) else module


def call_member(module: nn.Module, member: int, *inputs: Tensor) -> Tensor:
    return module.call_member(member, *inputs) if isinstance(module, Stack) else module(*inputs)


def member_states(module: nn.Module, members: Sequence[int]) -> list[dict[str, Tensor]]:
    """Copies of these members' weights, each fit to load into an ordinary module."""
    state = unwrap(module).state_dict()
    stacked = isinstance(module, Stack)
    return [
        {name: (value[member] if stacked else value).clone() for name, value in state.items()} for member in members
    ]
