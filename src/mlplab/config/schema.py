"""The typed config: every setting that mlplab reads, with the values that it may take."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from mlplab.config import built_in
from mlplab.config.values import BelowOne, Count, Fraction, NonNegative, Number, Positive, Seed, between, wanted
from mlplab.runs.settings import Settings

Share = Annotated[Number, Field(gt=0, le=1), wanted("a number above 0, up to 1")]


class Section(BaseModel):
    """A part of the config. It may hold further keys, such as those that a user's YAML file interpolates."""

    model_config = ConfigDict(strict=True, extra="allow")

    def to_dict(self) -> Settings:
        return self.model_dump(by_alias=True, exclude_unset=True)


class Component(Section):
    """A section that names a class or function as `_target_`, and holds its arguments."""

    import_path: str | None = Field(alias="_target_")

    not_arguments: ClassVar[tuple[str, ...]] = ()  # keys that describe the object to mlplab
    built_in_arguments: ClassVar[TypeAdapter | None] = None

    @property
    def arguments(self) -> Settings:
        return {key: value for key, value in self.to_dict().items() if key not in ("_target_", *self.not_arguments)}

    def is_from(self, *packages: str) -> bool:
        return (self.import_path or "").partition(".")[0] in packages

    @model_validator(mode="after")
    def _check_built_in_arguments(self) -> Self:
        # A user's own class may give a familiar name another meaning.
        if self.built_in_arguments and self.is_from("mlplab", "torch"):
            self.built_in_arguments.validate_python(self.model_extra, strict=True)
        return self


class DatasetConfig(Component):
    import_path: str = Field(alias="_target_")
    batch_size: Count = 32
    scaling: Literal["standard", "minmax", "none"] = "standard"
    test_size: Count | BelowOne | Literal["auto"] = 0.2
    val_size: Count | BelowOne | Literal["auto"] = 0.25
    split_seed: Seed = 0

    built_in_arguments = TypeAdapter(built_in.DatasetArguments)


class ModelConfig(Component):
    import_path: str = Field(alias="_target_")

    built_in_arguments = TypeAdapter(built_in.EnsembleArguments)


class HeadConfig(Component):
    import_path: str = Field(alias="_target_")
    task: str

    not_arguments = ("task",)


class LossConfig(Component):
    import_path: str = Field(alias="_target_")
    tasks: list[str] | None = None  # those that it fits; None for any
    raw_targets: bool = False  # it gets outputs and targets in the target's own units
    log_outputs: bool = False  # it gets raw targets, and the logarithms of the predictions

    not_arguments = ("tasks", "raw_targets", "log_outputs")
    built_in_arguments = TypeAdapter(built_in.LossArguments)


class OptimizerConfig(Component):
    import_path: str = Field(alias="_target_")
    lr: Positive

    built_in_arguments = TypeAdapter(built_in.OptimizerArguments)


class SchedulerConfig(Component):
    import_path: str | None = Field(None, alias="_target_")
    interval: Literal["step", "epoch"] | None = None
    early_stopping_from: Fraction = 0.0

    not_arguments = ("interval", "early_stopping_from")
    built_in_arguments = TypeAdapter(built_in.SchedulerArguments)


class AugmentConfig(Component):
    import_path: str | None = Field(None, alias="_target_")

    built_in_arguments = TypeAdapter(built_in.AugmentArguments)


class CallbackConfig(Component):
    import_path: str = Field(alias="_target_")

    built_in_arguments = TypeAdapter(built_in.CallbackArguments)


class LoggerConfig(Component):
    import_path: str = Field(alias="_target_")


class MetricsConfig(Section):
    scores: dict[str, str]  # each metric's import path
    monitor: str
    curves: list[str]
    lower_is_better: list[str]
    tasks: list[str] | None = None


class TrainerConfig(Section):
    """Arguments of Lightning's Trainer. Those that are not listed pass through."""

    max_epochs: Count | Literal[-1] = 100
    max_steps: Count | Literal[-1] = -1
    accelerator: str = "auto"
    devices: int | str | list[int] = 1
    strategy: str | Settings = "auto"
    precision: Annotated[
        Literal["auto", "32-true", "bf16-mixed", "16-mixed", "32", "bf16", "16", 32, 16],
        wanted("auto, 32-true, bf16-mixed or 16-mixed"),
    ] = "auto"
    gradient_clip_val: NonNegative | None = None
    accumulate_grad_batches: Count = 1
    limit_train_batches: Count | Positive | None = None
    logger: bool | Settings | None = True  # false turns the `logger` group off; a class joins it

    @property
    def on_one_device(self) -> bool:
        """`auto` is one device too: Lightning would take every GPU, and so multiply the batch size."""
        return len(self.devices) == 1 if isinstance(self.devices, list) else self.devices in (1, "1", "auto")


class SpeedConfig(Section):
    fast: bool
    threads: Literal["auto"] | Annotated[int, between(1, 1024)]
    cuda_graph: bool
    compile: bool


class ThresholdConfig(Section):
    recall: Share | None = None
    precision: Share | None = None
    miss_cost: Positive | None = None
    false_alarm_cost: Positive | None = None


class SearchConfig(Section):
    trials: Count
    minutes: Positive | None
    prune: bool
    ensemble: bool = False
    seed: Seed
    space: Annotated[list[str], wanted("a list of ranges")]


class RoundConfig(Section):
    """One further network of a `budget`, by what it changes in the run's own settings."""

    seed: Seed
    epochs: Count
    model: Settings
    optimizer: Settings


class LauncherConfig(Section):
    cores: Count | None
    max_stack: Count


class Config(Section):
    seed: Seed
    folds: Annotated[int, between(1, 100)]
    budget: Annotated[Positive | None, wanted("a number of minutes")] = None
    rounds: list[RoundConfig] | None = None
    resume: str | None
    init_from: str | None = None
    freeze: int = 0
    report: bool
    calibrate: bool
    threshold: (
        Annotated[Number, Field(gt=0, lt=1), wanted("a number between 0 and 1")] | Literal["f1"] | ThresholdConfig
    )
    task: str
    dataset: DatasetConfig
    model: ModelConfig
    head: HeadConfig
    loss: LossConfig
    metrics: MetricsConfig
    optimizer: OptimizerConfig
    scheduler: SchedulerConfig
    augment: AugmentConfig
    trainer: TrainerConfig
    callbacks: dict[str, CallbackConfig | None]
    logger: dict[str, LoggerConfig | None] = {}
    speed: SpeedConfig
    search: SearchConfig | None = None
    groups: dict[str, str]  # the option that was chosen from each config group
