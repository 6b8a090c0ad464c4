"""Networks that differ, side by side on the same features."""

from collections.abc import Mapping
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.mlp import MLP
from mlplab.nn.model import Part, average
from mlplab.nn.table_mlp import TableMLP
from mlplab.tables.schema import Schema


class MLPEnsemble(nn.Module):
    """The weighted mean of several networks' outputs. Each learns from its own loss.

    `networks` gives each one's name and the settings in which it differs from the `shared` ones, or None to leave it
    out. Its `rate` and `decay` multiply the optimizer's learning rate and weight decay.
    The weights are equal until they are fitted on held-out rows.
    """

    network_class: ClassVar[type[MLP]] = MLP
    weights: Tensor

    def __init__(
        self, inputs: int, outputs: int, schema: Schema, networks: Mapping[str, Mapping[str, Any] | None], **shared: Any
    ) -> None:
        super().__init__()
        self.settings = {name: {**shared, **own} for name, own in networks.items() if own is not None}
        if not self.settings:
            raise UserError("model.networks has no network left. Keep one, or use model=table.")
        parts = (
            Part(self.network_class, {k: v for k, v in own.items() if k not in ("rate", "decay")})
            for own in self.settings.values()
        )
        self.networks = nn.ModuleList(part.build(inputs=inputs, outputs=outputs, schema=schema) for part in parts)
        self.register_buffer("weights", torch.full((len(self.networks),), 1 / len(self.networks)))
        self.takes_rounded_inputs = all(network.takes_rounded_inputs for network in self.networks)
        self.prepare = self._prepare if getattr(self.networks[0], "prepare", None) else None

    def _prepare(self, features: Tensor, targets: Tensor) -> None:
        for network in self.networks:
            network.prepare(features, targets)  # type: ignore[operator]

    def each_output(self, features: Tensor) -> list[Tensor]:
        return [network(features) for network in self.networks]

    def forward(self, features: Tensor, each: bool = False) -> Tensor:
        """Return (rows, outputs), or with `each` (networks, rows, outputs)."""
        outputs = torch.stack(self.each_output(features))
        return outputs if each else weighted(outputs, self.weights)


class TableEnsemble(MLPEnsemble):
    network_class = TableMLP
    tolerates_rounding = True

    def each_output(self, features: Tensor) -> list[Tensor]:
        """Let the networks without target encodings answer for the others where a row's encodings are novel."""
        pairs = list(zip(cast(list[TableMLP], self.networks), super().each_output(features), strict=True))
        plain = [own for network, own in pairs if not network.takes_encodings]
        if self.training or len(plain) in (0, len(pairs)):
            return [own for _, own in pairs]
        is_novel, instead = pairs[0][0].is_novel(features), average(plain)
        return [torch.where(is_novel, instead, own) if network.takes_encodings else own for network, own in pairs]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Join the networks' groups that have equal settings, since the optimizer takes a call for each."""
        joined: dict[tuple[float, float], list[nn.Parameter]] = {}
        for network, own in zip(self.networks, self.settings.values(), strict=True):
            for group in network.parameter_groups():  # type: ignore[operator]
                factors = own.get("rate", 1) * group["lr_factor"], own.get("decay", 1) * group["weight_decay_factor"]
                joined.setdefault(factors, []).extend(group["params"])
        return [{"params": own, "lr_factor": lr, "weight_decay_factor": decay} for (lr, decay), own in joined.items()]


def leading(network: nn.Module) -> nn.Module:
    """Return an ensemble's network with the most weight, and any other network as it is."""
    return network.networks[int(network.weights.argmax())] if isinstance(network, MLPEnsemble) else network


def weighted(outputs: Tensor, weights: Tensor) -> Tensor:  # (networks, rows, outputs) -> (rows, outputs)
    return (outputs * weights[:, None, None]).sum(0)
