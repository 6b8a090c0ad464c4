"""The values that the arguments of mlplab's and torch's own classes may take, by config group."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from mlplab.config.values import BelowOne, Count, Fraction, NonNegative, Number, Positive, Seed, between, wanted

Width = Annotated[int, between(1, 65_536)]


class DatasetArguments(TypedDict, total=False):
    size: Annotated[int, between(10, 10**8)]
    noise: NonNegative
    coefficients: Annotated[list[Number], Field(min_length=1), wanted("a list of numbers")]
    data_seed: Seed
    window: Annotated[int, between(2, 10_000)] | None
    horizon: Annotated[int, between(1, 1000)] | None
    season: Annotated[int, between(1, 10_000)] | None
    step: Literal["row"] | None


class ModelArguments(TypedDict, total=False):
    hidden: Width | Annotated[list[Width], wanted("a list of them such as [256,128]")]
    activation: Literal["relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid"]
    norm: Literal["none", "batch", "layer"] | None
    dropout: BelowOne
    input_dropout: BelowOne
    init: Literal["default", "he", "xavier"]
    bins: Annotated[int, between(2, 256)]
    curves: Annotated[int, between(1, 64)]
    embedding: Annotated[int, between(0, 256)]
    encodings: bool
    fade: NonNegative


@with_config(ConfigDict(extra="forbid"))
class NetworkArguments(ModelArguments, total=False):
    rate: Positive
    decay: NonNegative


class EnsembleArguments(ModelArguments, total=False):
    networks: dict[str, NetworkArguments | None]


class LossArguments(TypedDict, total=False):
    label_smoothing: BelowOne
    blend: BelowOne
    class_weights: Literal["balanced"] | Annotated[list[Positive], wanted("a list of numbers above 0")] | None
    positive_weight: Literal["balanced"] | Positive | None
    gamma: NonNegative
    delta: Positive
    power: Annotated[Number, Field(ge=1, lt=2), wanted("a number from 1 to below 2")]
    quantiles: Annotated[
        list[Annotated[Number, Field(gt=0, lt=1)]],
        Field(min_length=1, max_length=99),
        wanted("a list of numbers between 0 and 1, such as [0.1,0.5,0.9]"),
    ]


class OptimizerArguments(TypedDict, total=False):
    weight_decay: NonNegative
    momentum: BelowOne
    betas: Annotated[list[BelowOne], Field(min_length=2, max_length=2), wanted("two numbers below 1")]


class SchedulerArguments(TypedDict, total=False):
    warmup: Fraction
    final: Fraction
    gamma: Positive
    step_size: Count
    patience: Annotated[int, Field(ge=0), wanted("a whole number from 0")]


class AugmentArguments(TypedDict, total=False):
    rotation: NonNegative
    shift: NonNegative
    scale: BelowOne
    elastic: NonNegative
    elastic_knots: Annotated[int, between(2, 32)]
    noise: NonNegative
    fade: Fraction


class CallbackArguments(TypedDict, total=False):
    monitor: str | None
    patience: Annotated[Count | None, wanted("a whole number from 1, or null")]
    min_delta: NonNegative
