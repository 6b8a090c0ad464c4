"""The class that a binary task detects. Everything downstream takes it to be the second."""

from dataclasses import replace
from typing import TYPE_CHECKING

from mlplab.errors import UserError, suggest

if TYPE_CHECKING:
    from mlplab.data.base import Rows


def with_positive(rows: "Rows", positive: str | None) -> "Rows":
    if positive is None:
        return rows
    name, (target, *others) = str(positive), rows.schema.targets
    if others or len(target.categories) != 2:
        raise UserError(f"dataset.positive={name} needs one target with two classes. Leave it out.")
    alike = [label for label in target.categories if label.casefold() == name.casefold()]
    label = alike[0] if len(alike) == 1 else name
    if label not in target.categories:
        raise UserError(f"dataset.positive={name} is not a class of {target.name}. {suggest(name, target.categories)}")
    if label == target.categories[1]:
        return rows
    target = replace(target, categories=target.categories[::-1])
    return replace(rows, schema=replace(rows.schema, targets=(target,)), targets=1 - rows.targets, swapped=True)
