"""Many modules of one shape, run as one along a leading member axis."""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state

State = dict[str, Tensor]


class Stack(nn.Module):
    """Modules that take and return tensors whose first axis is the member.

    `members` is a copy of the first module in which every parameter and buffer has gained that axis. It runs under
    vmap. With `sequential`, for code that vmap cannot run, each module is called on its slice of those tensors.
    """

    def __init__(self, modules: Sequence[nn.Module], sequential: bool = False) -> None:
        super().__init__()
        self.sequential = sequential
        self.originals = list(modules)  # a plain list, since their own tensors are not in use
        self.members = copy.deepcopy(modules[0])
        parameters, buffers = stack_module_state(self.originals)
        stacked = parameters | buffers
        for name, tensor in self._tensors().items():
            tensor.data = stacked[name].detach()
        for module in self.members.modules():
            if isinstance(module, nn.BatchNorm1d | nn.LayerNorm):
                module.register_forward_pre_hook(_at_least_float32)

    def _tensors(self) -> State:
        return {**dict(self.members.named_parameters()), **dict(self.members.named_buffers())}

    def update_originals(self) -> None:
        """Copy each member's weights, and which of them learn, back to the module that it came from."""
        state = self.members.state_dict()
        for member, module in enumerate(self.originals):
            module.load_state_dict({name: value[member] for name, value in state.items()})
            for own, stacked in zip(module.parameters(), self.members.parameters(), strict=True):
                own.requires_grad_(stacked.requires_grad)

    def _call(self, tensors: State, *inputs: Tensor, **flags: bool) -> Tensor:
        return functional_call(self.members, tensors, inputs, flags) if tensors else self.members(*inputs, **flags)

    def forward(self, *inputs: Tensor, **flags: bool) -> Tensor:
        if self.sequential:
            by_member = enumerate(zip(*inputs, strict=True))
            return torch.stack([self.call_member(member, *own, **flags) for member, own in by_member])
        return torch.vmap(self._call, randomness="different")(self._tensors(), *inputs, **flags)

    def call_member(self, member: int, *inputs: Tensor, **flags: bool) -> Tensor:
        tensors = {name: tensor[member] for name, tensor in self._tensors().items()}
        if not self.sequential:
            return self._call(tensors, *inputs, **flags)
        buffers = dict(self.members.named_buffers())
        # Copies, or one member's update would spoil what the one before it has kept for its gradient.
        tensors |= {name: tensors[name].clone() for name in buffers}
        outputs = functional_call(self.originals[member].train(self.training), tensors, inputs, flags)
        for name, buffer in buffers.items():
            buffer[member] = tensors[name].detach()
        return outputs


def _at_least_float32(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Widen a norm's input: under vmap it does not take bfloat16 beside float32 statistics."""
    return inputs[0].to(torch.promote_types(inputs[0].dtype, torch.float32))


def stack(modules: Sequence[nn.Module], sequential: bool = False) -> nn.Module:
    """Stack the modules. A lone one stays as it is, since vmap would only slow it down."""
    return modules[0] if len(modules) == 1 else Stack(modules, sequential)


def unwrap(module: nn.Module) -> nn.Module:
    """Return the module that has the members' own attributes and methods."""
    return module.members if isinstance(module, Stack) else module


def call_member(module: nn.Module, member: int, *inputs: Tensor) -> Tensor:
    return module.call_member(member, *inputs) if isinstance(module, Stack) else module(*inputs)


def select_member(state: Mapping[str, Tensor], member: int) -> State:
    """Copy one member out of the state dict of a module whose children are stacks."""
    return {name.replace(".members.", ".", 1): value[member].clone() for name, value in state.items()}


def stack_states(states: Sequence[State]) -> State:
    """Join the members' states, undoing `select_member`. A lone one stays as it is."""
    if len(states) == 1:
        return states[0]
    states = padded(states)
    return {name.replace(".", ".members.", 1): torch.stack([state[name] for state in states]) for name in states[0]}


def padded(states: Sequence[State]) -> list[State]:
    """Give tensors of a fitted length, such as a Lookup's, the longest member's length, by adding zeros."""
    result = [dict(state) for state in states]
    for name, first in states[0].items():
        if any(state[name].shape != first.shape for state in states):
            longest = nn.utils.rnn.pad_sequence([state[name] for state in states], batch_first=True)
            for state, own in zip(result, longest, strict=True):
                state[name] = own
    return result
