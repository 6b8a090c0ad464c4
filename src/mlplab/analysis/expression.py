"""The formula that a regression model has learned, in the data's own units."""

import torch

from mlplab.nn.model import Model
from mlplab.nn.scaling import Scaler

MOST_TERMS = 20


@torch.no_grad()
def exact_expression(model: Model) -> list[str]:
    """One line for each target of a model without hidden layers; none if its inputs are more than rescaled."""
    scaler, schema = model.members[0].preprocessor, model.blueprint.schema
    if not isinstance(scaler, Scaler) or len(schema.inputs) > MOST_TERMS:
        return []
    centre, steps = scaler.mean.expand(scaler.width), scaler.spread.expand(scaler.width)
    at_centre = model(centre[None])
    weights = (model(centre + torch.diag(steps)) - at_centre) / steps[:, None]
    constants = at_centre[0] - centre.double() @ weights
    return [
        formula(
            target.name,
            dict(zip((column.name for column in schema.inputs), own.tolist(), strict=True)),
            float(constant),
        )
        for target, own, constant in zip(schema.targets, weights.T, constants, strict=True)
    ]


def formula(target: str, weights: dict[str, float], constant: float) -> str:
    terms = [*((weight, f" * {name}") for name, weight in weights.items()), (constant, "")]
    text = " ".join(f"{'-' if weight < 0 else '+'} {abs(weight):#.5g}{name}" for weight, name in terms)
    return f"{target} = {text[2:] if text[0] == '+' else '-' + text[2:]}"
