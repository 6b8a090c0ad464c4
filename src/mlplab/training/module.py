"""The one LightningModule. The head, the loss and the metrics know the task; it does not."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from mlplab.data.base import DataModule
from mlplab.data.folds import Augment, Batch
from mlplab.data.loaders import EvalLoader, TrainLoader, training_progress
from mlplab.data.seeding import derive_seed, seed_globally
from mlplab.errors import UserError, suggest
from mlplab.nn.loss_wrappers import head_for, split_weights
from mlplab.nn.metrics import Metrics, score
from mlplab.nn.model import Blueprint, Model, average
from mlplab.nn.network_ensemble import MLPEnsemble, weighted
from mlplab.nn.stack import Stack, State, call_member, select_member, stack_states, unwrap
from mlplab.runs.result import Scores
from mlplab.runs.saved_model import check_saveable, save_model
from mlplab.tables.schema import Schema
from mlplab.training import hyperparameters
from mlplab.training.ensemble import Ensemble, member_seeds, preprocessing, preprocessing_state
from mlplab.training.hyperparameters import Code, PartLike, as_part, to_plain
from mlplab.training.optimization import Optimization, clip_gradients, realign_schedule
from mlplab.training.scoring import EpochOutputs, mean_scores, outcome_of, prefixed, score_member
from mlplab.training.summarising import summarise


class MLPModule(LightningModule):
    """A network with its preprocessing, head, loss and optimizer, for the rows that `schema` describes.

    Each part is a class or a `functools.partial`, with a default that suits the schema. `metrics` are logged for the
    test rows, and those named in `curves` every epoch too. `code` hands over the user's own classes and functions
    when a checkpoint names them.

    With `folds`, or several seeds, the members train as one stack, and batches have a leading member axis. Each seed
    takes its `lr_factors` share of the optimizer's rate.
    """

    def __init__(
        self,
        schema: Schema | str,
        *,
        network: PartLike | None = None,
        head: PartLike | None = None,
        loss: PartLike | None = None,
        metrics: Mapping[str, Callable[..., float] | str] | None = None,
        curves: Sequence[str] | None = None,
        optimizer: PartLike | None = None,
        scheduler: PartLike | None = None,
        scheduler_interval: str | None = None,
        preprocessor: PartLike | None = None,
        augment: Augment | None = None,
        folds: int = 1,
        seed: int | Sequence[int] | None = None,
        lr_factors: Sequence[float] = (),
        code: Code = (),
    ) -> None:
        super().__init__()
        schema = Schema.from_json(json.loads(schema)) if isinstance(schema, str) else schema
        given = {"preprocessor": preprocessor, "network": network, "head": head, "loss": loss}
        given |= {"optimizer": optimizer, "scheduler": scheduler}
        parts = hyperparameters.default_parts(schema)
        parts |= {keyword: as_part(part, keyword, code) for keyword, part in given.items() if part is not None}
        parts["head"] = head_for(parts["head"], parts["loss"], loss)
        self.is_weighted = schema.is_weighted
        self.metrics: Metrics = {
            name: hyperparameters.find(metric, code) if isinstance(metric, str) else metric
            for name, metric in (hyperparameters.default_metrics(schema) if metrics is None else metrics).items()
        }
        if curves is None:
            curves = list(self.metrics)[: 1 if metrics is None else None]
        for name in set(curves) - {"loss", *self.metrics}:
            raise UserError(f"curves names {name}, which is not a metric. {suggest(name, self.metrics)}")
        self.curves: Metrics = {name: self.metrics[name] for name in curves if name != "loss"}
        seed = torch.as_tensor(torch.randint(2**31, ()) if seed is None else seed).tolist()
        self.save_hyperparameters(
            {
                **{keyword: to_plain(part) for keyword, part in parts.items() if keyword != "preprocessor"},
                "metrics": {name: hyperparameters.name_of(metric) for name, metric in self.metrics.items()},
                "curves": list(self.curves),
                "scheduler_interval": scheduler_interval,
                "folds": int(folds),
                "seed": seed,
                "lr_factors": list(map(float, lr_factors)),
            }
        )

        blueprint = Blueprint(schema, parts["preprocessor"], parts["network"], parts["head"])
        self.ensemble = Ensemble(blueprint, parts["loss"], self.hparams["seed"], folds)
        self.network, self.loss = self.ensemble.stacks()
        member_factors = [factor for factor in lr_factors for _ in range(folds)]
        self.optimization = Optimization(parts["optimizer"], parts.get("scheduler"), scheduler_interval, member_factors)
        self.augment = augment
        self.active: Sequence[int] = range(len(self.ensemble.members))  # the members that are still scored
        self.scores: dict[int, Scores] = {}  # this epoch's, by member: "train/loss", "val/accuracy", ...
        self.network_losses: dict[int, list[float]] = {}  # by member, the validation loss of each of its networks
        self.first_losses: list[float] = []  # each member's, on its first batch
        self.train_outputs, self.eval_outputs = EpochOutputs(), EpochOutputs()

    @property
    def stacked(self) -> bool:
        return len(self.ensemble.members) > 1

    @property
    def has_networks(self) -> bool:
        """Whether each member is an ensemble of several networks."""
        return isinstance(unwrap(self.network), MLPEnsemble)

    def forward(self, features: Tensor) -> Tensor:
        return self.network(features)

    def loss_and_outputs(self, features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if not self.has_networks:
            outputs = self(features)
            return self.loss(outputs, targets), outputs
        outputs = self.network(features, each=True)  # ([members,] networks, rows, outputs): each has its own loss
        repeated = torch.cat([targets] * outputs.shape[-3], int(self.stacked))
        return self.loss(outputs.flatten(-3, -2), repeated), outputs.mean(-3)

    def _by_member(self, *tensors: Tensor) -> Sequence[Tensor]:
        return tensors if self.stacked else [tensor[None] for tensor in tensors]

    # Data

    def prepare(self, *datamodules: DataModule) -> None:
        """Fit the preprocessing, on one DataModule or on one for each seed. The first then serves all their folds."""
        first_time = not self.ensemble.fitted
        self.ensemble.follow(self.network, self.loss)
        prepared = self.ensemble.prepare(datamodules * (len(self.ensemble.runs) // len(datamodules)))
        prepared.augment = self.augment
        datamodules[0].prepared = prepared
        for name, part in (("network", self.network), ("loss", self.loss)):
            if first_time and isinstance(part, Stack) and (part is self.loss or getattr(part.members, "prepare", None)):
                setattr(self, name, Stack(part.originals, part.sequential))  # its members have changed

    def setup(self, stage: str) -> None:
        if self.trainer.precision.endswith("-true") and self.trainer.precision != "32-true":
            raise UserError("An MLPModule keeps its weights in float32. Use precision 32-true, or a mixed one.")
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, DataModule):
            self.ensemble.follow(self.network, self.loss)
            return
        if not self.ensemble.owns(data.prepared):
            self.prepare(data)
        may_round = getattr(self.ensemble.members[0].network, "takes_rounded_inputs", False) and not self.augment
        if may_round and self.trainer.precision == "bf16-mixed":
            data.prepared_data().dtype = torch.bfloat16

    def _accept(self, loader: object) -> None:
        data = loader.data if isinstance(loader, TrainLoader | EvalLoader) else None
        self.ensemble.accept(data, fitting=self.trainer.state.fn == "fit")

    def _preprocessed(self, batch: Any, loader: object) -> Batch:
        """Preprocess the raw rows of any loader but a DataModule's."""
        if isinstance(batch, Batch) or isinstance(loader, TrainLoader | EvalLoader):
            return Batch(*batch)
        parts = self.ensemble.preprocess(batch) if isinstance(batch, Tensor) else self.ensemble.preprocess(*batch)
        return Batch(*(part.to(self.device) for part in parts))

    # Training

    def on_train_start(self) -> None:
        self._accept(self.trainer.train_dataloader)
        if self.current_epoch:
            realign_schedule(self.lr_schedulers())

    def on_train_epoch_start(self) -> None:
        seed = derive_seed("epoch", self.ensemble.seeds[0], self.current_epoch, self.global_rank)
        seed_globally(seed, cpu_only=self.device.type == "cpu")
        values = getattr(self.trainer.train_dataloader, "rows", 1) * self.ensemble.members[0].head.outputs
        self.train_outputs, self.scores = EpochOutputs.sampling(values), {}
        for name, buffer in self.named_buffers():
            if name.endswith(".progress"):
                buffer.fill_(training_progress(self.trainer))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        batch = self._preprocessed(batch, self.trainer.train_dataloader)
        loss, outputs = self.loss_and_outputs(*batch)
        self.train_outputs.add(*self._by_member(outputs, batch.targets, loss))
        self.first_losses = self.first_losses or loss.flatten().tolist()
        return loss.sum()  # members share no weights, so each gets the gradient of its own loss

    def on_train_epoch_end(self) -> None:
        self.log_training_scores()
        # Lightning would step this kind after the checkpoint is written, and not in a resumed run's first epoch.
        scheduler, scores = self.lr_schedulers(), mean_scores(self.scores)
        if isinstance(scheduler, ReduceLROnPlateau) and "val/loss" in scores:
            scheduler.step(scores["val/loss"])

    @torch.no_grad()
    def log_training_scores(self) -> None:
        """Score and log the epoch's steps, once. A callback may call this, since its hook runs before the module's."""
        if not self.train_outputs.rows:
            return
        losses, (outputs, targets) = self.train_outputs.mean_losses(), self.train_outputs.joined()
        self.train_outputs, members = EpochOutputs(), self.ensemble.members
        scores = {
            at: {
                "loss": losses[at],
                **score_member(self.curves, members[at].head, outputs[at], targets[at], self.is_weighted),
            }
            for at in self.active
        }
        self._log_scores("train", scores)

    def _log_scores(self, split: str, scores: Mapping[int, Scores]) -> None:
        scores = self.trainer.strategy.broadcast(scores)  # so that every process decides alike
        for member, own in scores.items():
            self.scores.setdefault(member, {}).update(prefixed(split, own))
        self.log_dict(prefixed(split, mean_scores(scores)), prog_bar=True, sync_dist=self.trainer.world_size > 1)

    # Evaluation

    def _evaluate(self, batch: Batch, loader: object, each: bool = False) -> Sequence[Tensor]:
        """Return each member's outputs, in float32 whatever the precision of training, and its targets.

        With `each` they are (members, rows, networks, outputs).
        """
        with torch.autocast(self.device.type, enabled=False):
            features, targets = self._preprocessed(batch, loader)
            return self._by_member(
                self.network(features, each=True).transpose(-3, -2) if each else self(features), targets
            )

    def on_validation_epoch_start(self) -> None:
        self._accept(self.trainer.val_dataloaders)
        self.eval_outputs = EpochOutputs()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.eval_outputs.add(*self._evaluate(batch, self.trainer.val_dataloaders, each=self.has_networks))

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val", self.score_validation(self.curves))

    @torch.no_grad()
    def score_validation(self, metrics: Metrics) -> dict[int, Scores]:
        """Score each member on the latest validation pass, without the rows that padded its fold."""
        (outputs, targets), loader, scores = self.eval_outputs.joined(), self.trainer.val_dataloaders, {}
        for at in self.active:
            rows = slice(loader.sizes[at] if isinstance(loader, EvalLoader) else None)
            own, truth, head = outputs[at, rows], targets[at, rows], self.ensemble.members[at].head
            if self.has_networks:
                self.network_losses[at] = [float(call_member(self.loss, at, each, truth)) for each in own.unbind(1)]
                weights = self._by_member(cast(MLPEnsemble, unwrap(self.network)).weights)[0][at]
                own = weighted(own.transpose(0, 1), weights)
            scores[at] = {
                "loss": float(call_member(self.loss, at, own, truth)),
                **score_member(metrics, head, own, truth, self.is_weighted),
            }
        return scores

    def on_test_epoch_start(self) -> None:
        self._accept(self.trainer.test_dataloaders)
        self.eval_outputs = EpochOutputs()

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.eval_outputs.add(*self._evaluate(batch, self.trainer.test_dataloaders))

    def on_test_epoch_end(self) -> None:
        """Log the members' mean loss, and the metrics of their mean prediction."""
        (outputs, targets), head = self.eval_outputs.joined(), self.ensemble.members[0].head
        loss = (self.loss(outputs, targets) if self.stacked else self.loss(outputs[0], targets[0])).mean()
        outcome = outcome_of(head, self._mean_values(outputs), targets[0].cpu(), self.is_weighted)
        self.log_dict(prefixed("test", {"loss": float(loss), **score(self.metrics, outcome)}))

    def on_predict_epoch_start(self) -> None:
        self._accept(self.trainer.predict_dataloaders)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Return probabilities, or values in the targets' own units."""
        (outputs, targets), head = (
            self._evaluate(batch, self.trainer.predict_dataloaders),
            self.ensemble.members[0].head,
        )
        encoded, _ = split_weights(targets[0].cpu(), head, self.is_weighted)
        return head.for_targets(self._mean_values(outputs), head.decode(encoded))

    def _mean_values(self, outputs: Tensor) -> Tensor:
        return average([member.head(own) for member, own in zip(self.ensemble.members, outputs.cpu(), strict=True)])

    # Optimization

    @property
    def lr(self) -> float | None:
        """The optimizer's rate, under the name that Lightning's Tuner sets."""
        return self.optimization.optimizer.settings.get("lr")

    @lr.setter
    def lr(self, rate: float) -> None:
        optimizer = self.optimization.optimizer
        self.optimization.optimizer = replace(optimizer, settings={**optimizer.settings, "lr": float(rate)})
        self.hparams["optimizer"] = to_plain(self.optimization.optimizer)

    def total_steps(self) -> int:
        if math.isinf(steps := self.trainer.estimated_stepping_batches) or steps < 0:
            raise UserError("This schedule needs the length of the run. Set the Trainer's max_epochs or max_steps.")
        return int(steps)

    def configure_optimizers(self) -> Any:
        interval, epochs = self.optimization.scheduler_interval, self.trainer.max_epochs or -1
        by_steps = self.optimization.spans_the_run and not (interval == "epoch" and epochs > 0)
        length = self.total_steps() if by_steps else epochs
        optimizer, scheduler = self.optimization.build(self.network, self.loss, length)
        schedule: dict[str, Any] = {"scheduler": scheduler, "interval": interval}
        if isinstance(scheduler, ReduceLROnPlateau):
            schedule |= {"monitor": "val/loss", "strict": False}
        return [optimizer], [schedule] if scheduler else []

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Clip here, since Lightning refuses a fused optimizer in mixed precision, and knows no members."""
        if not gradient_clip_val:
            return
        if (scaler := getattr(self.trainer.precision_plugin, "scaler", None)) and optimizer.defaults.get("fused"):
            scaler.unscale_(optimizer)  # Lightning leaves that to a fused optimizer's step
        in_use = (parameter for group in optimizer.param_groups for parameter in group["params"])
        parameters = self.parameters() if self.stacked else in_use
        clip_gradients(parameters, gradient_clip_val, gradient_clip_algorithm == "value", self.stacked)

    # Saving

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        fitted = {
            "schema": self.ensemble.blueprint.schema.json_text,
            "preprocessor": to_plain(self.ensemble.blueprint.preprocessor),
        }
        checkpoint["hyper_parameters"] = {**checkpoint["hyper_parameters"], **fitted}  # too long for a logger
        checkpoint["preprocessing"] = stack_states(list(map(preprocessing_state, self.ensemble.members)))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if state := checkpoint.get("preprocessing"):
            for at, member in enumerate(self.ensemble.members):
                preprocessing(member).load_state_dict(self.member_state(at, state))
            self.ensemble.fitted = True
            self.hparams["seed"] = seed = checkpoint["hyper_parameters"]["seed"]  # so that batches go on in order
            self.ensemble.seeds[:] = member_seeds(seed, self.ensemble.folds)

    def member_state(self, member: int, state: State) -> State:
        """Copy one member's part of a state dict of this module."""
        return select_member(state, member) if self.stacked else {name: value.clone() for name, value in state.items()}

    def save_model(self, folder: str | os.PathLike[str], datamodule: DataModule | None = None) -> None:
        """Save the current weights with their preprocessing, as a model that `mlplab.load` opens.

        Intervals, explanations and drift need the `datamodule` that it was fitted on; by default, its Trainer's.
        """
        if not self.ensemble.fitted:
            raise UserError("This module has not been trained. Fit it, or load a checkpoint.")
        check_saveable(self.ensemble.blueprint)
        self.ensemble.follow(self.network, self.loss)
        state, count = self.state_dict(), len(self.ensemble.members)
        members = [self.ensemble.extract(at, self.member_state(at, state))[0] for at in range(count)]
        model, data = Model(self.ensemble.blueprint, members), datamodule or getattr(self._trainer, "datamodule", None)
        if isinstance(data, DataModule):
            summarise(model, self.ensemble.prepare([data] * len(self.ensemble.runs)).folds)
        save_model(Path(folder), model, self.metrics)
