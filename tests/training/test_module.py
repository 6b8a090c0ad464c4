"""The module and the DataModules under a user's own Trainer, with no config and no run folder."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import torch
from harness import ROOT, real_data, train
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.tuner import Tuner
from outside_parts import HERE, Balanced, Plain, loss, network
from sklearn import metrics
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import mlplab
from mlplab import FastMLPModule, MLPModule, UserError
from mlplab.data import MNIST, Iris, Linear, Series, Table, Xor
from mlplab.nn.losses import CrossEntropy
from mlplab.nn.mlp import MLP
from mlplab.training.schedules import cosine

CHURN = ROOT / "examples/tables/churn.csv"
QUIET = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def mnist():
    real_data("MNIST")
    return MNIST(batch_size=256, val_size=5000)


def raw_test_rows(data):
    return data.rows.inputs[data.test_rows], data.rows.targets[data.test_rows, 0]


@pytest.mark.parametrize("kind", [MLPModule, FastMLPModule])
@pytest.mark.parametrize(
    ("make_data", "epochs", "least"), [(Iris, 40, 0.85), (mnist, 1, 0.9), (partial(Table, CHURN, "Churn"), 3, 0.7)]
)
def test_a_stock_trainer_fits_tests_and_predicts(tmp_path, kind, make_data, epochs, least):
    seed_everything(0)
    data, best = make_data(), ModelCheckpoint(monitor="val/loss")
    module, callbacks = kind(data.schema), [EarlyStopping("val/loss"), best, LearningRateMonitor()]
    trainer = Trainer(accelerator="cpu", max_epochs=epochs, logger=CSVLogger(tmp_path), callbacks=callbacks)
    trainer.fit(module, datamodule=data)
    assert getattr(module, "fallback_reason", None) is None
    logged = pl.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv", infer_schema_length=None)
    for name in ("train/loss", "train/accuracy", "val/loss", "val/accuracy"):
        assert logged[name].count() == trainer.current_epoch
    assert any(name.startswith("lr-Adam") for name in logged.columns)

    loaded, fresh = MLPModule.load_from_checkpoint(best.best_model_path, weights_only=True), make_data()
    (scores,) = trainer.test(loaded, datamodule=fresh)
    probabilities, (raw, labels) = torch.cat(trainer.predict(loaded, datamodule=fresh)), raw_test_rows(data)
    assert scores["test/accuracy"] == pytest.approx(metrics.accuracy_score(labels, probabilities.argmax(1)))
    assert scores["test/log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities))
    assert scores["test/accuracy"] > least

    loaded.save_model(tmp_path / "model")
    torch.testing.assert_close(mlplab.load(tmp_path / "model").model(raw), probabilities, atol=1e-5, rtol=0)


@pytest.mark.parametrize("folds", [1, 2])
def test_the_fast_module_gives_the_same_weights_and_logs(tmp_path, folds):
    found = []
    for kind in (MLPModule, FastMLPModule):
        data, logger = Iris(batch_size=7), CSVLogger(tmp_path, kind.__name__)
        module = kind(data.schema, scheduler=cosine, folds=folds, seed=3)
        flags = {"logger": logger, "callbacks": LearningRateMonitor(), "gradient_clip_val": 0.5}
        Trainer(**QUIET | flags, max_epochs=45).fit(module, data)
        found.append((module.state_dict(), pl.read_csv(f"{logger.log_dir}/metrics.csv", infer_schema_length=None)))
    assert module.fallback_reason is None
    torch.testing.assert_close(found[0][0], found[1][0], rtol=0, atol=0)
    assert found[0][1]["lr-Adam"].count() > 5
    np.testing.assert_allclose(found[0][1].to_numpy(), found[1][1].to_numpy(), rtol=1e-5)


def test_the_fast_module_says_when_it_takes_the_standard_loop():
    class Counting(FastMLPModule):
        def training_step(self, batch, batch_idx):
            assert batch.features.dim() == 2
            return super().training_step(batch, batch_idx)

    data = Iris()
    with pytest.warns(UserWarning, match=r"standard loop because of trainer\.max_steps=4"):
        Trainer(**QUIET, max_steps=4).fit(FastMLPModule(data.schema), data)
    with pytest.warns(UserWarning, match=r"because of Counting\.training_step"):
        Trainer(**QUIET, max_epochs=1).fit(Counting(data.schema), data)


@pytest.mark.parametrize(
    ("overrides", "make_data"),
    [
        (["dataset=iris", "dataset.scaling=minmax", "scheduler=none", "optimizer.lr=0.3"], Iris),
        (["dataset=linear", "folds=3", "loss=huber"], Linear),
        (["dataset=xor", "dataset.noise=0.4", "threshold=0.2", "calibrate=true"], partial(Xor, noise=0.4)),
        (["dataset=table", f"dataset.path={CHURN}", "dataset.target=Churn"], partial(Table, CHURN, "Churn")),
        (
            ["dataset=series", f"dataset.path={CHURN.with_name('sales.csv')}", "dataset.target=-1"],
            partial(Series, CHURN.with_name("sales.csv"), "-1"),
        ),
    ],
)
def test_a_runs_best_checkpoint_gives_the_runs_test_scores(tmp_path, overrides, make_data):
    result = train(tmp_path, *overrides, "trainer.max_epochs=6")
    module = MLPModule.load_from_checkpoint(tmp_path / "checkpoints/best.ckpt", weights_only=True)
    (scores,) = Trainer(**QUIET).test(module, make_data())
    assert scores == pytest.approx({f"test/{name}": value for name, value in result["test"].items()}, rel=1e-4)


def test_a_checkpoint_names_own_code_and_never_imports_it(tmp_path):
    result = train(tmp_path, "dataset=iris", "trainer.max_epochs=2", *network("Plain"), *loss("Balanced")[1:], env=HERE)
    path = tmp_path / "checkpoints/best.ckpt"
    with pytest.raises(UserError, match=r"code=\[Plain\]"):
        MLPModule.load_from_checkpoint(path)
    (scores,) = Trainer(**QUIET).test(MLPModule.load_from_checkpoint(path, code=[Plain, Balanced]), Iris())
    assert scores["test/loss"] == pytest.approx(result["test"]["loss"])

    checkpoint = torch.load(path)
    checkpoint["hyper_parameters"]["network"]["name"] = "os.system"
    torch.save(checkpoint, path)
    with pytest.raises(UserError, match="not part of mlplab"):
        MLPModule.load_from_checkpoint(path)


def test_parts_are_classes_partials_or_a_loss(tmp_path):
    data, settings = Linear(), {"network": partial(MLP, hidden=np.int64(8)), "loss": nn.HuberLoss(delta=2.0)}
    trainer = Trainer(**QUIET, max_epochs=2)
    trainer.fit(MLPModule(data.schema, optimizer=partial(torch.optim.SGD, lr=np.float64(0.1)), **settings), data)
    trainer.save_checkpoint(tmp_path / "own.ckpt")
    with pytest.raises(UserError, match="loss="):
        MLPModule.load_from_checkpoint(tmp_path / "own.ckpt", weights_only=True)
    module = MLPModule.load_from_checkpoint(tmp_path / "own.ckpt", weights_only=True, loss=settings["loss"])
    assert (module.loss.delta, module.network.output.in_features) == (2.0, 8)
    with pytest.raises(UserError, match="partial"):
        MLPModule(data.schema, network=MLP(3, 1))


def test_other_loaders_hold_raw_rows_and_other_columns_are_refused():
    data, trainer = Iris(), Trainer(**QUIET, max_epochs=3)
    trainer.fit(module := MLPModule(data.schema), data)
    raw, labels = raw_test_rows(data)
    torch.testing.assert_close(trainer.predict(module, DataLoader(raw, 64)), trainer.predict(module, data))
    assert trainer.test(module, DataLoader(TensorDataset(raw, labels.long()), 64)) == trainer.test(module, data)
    assert trainer.test(module, Iris().test_dataloader()) == trainer.test(module, data)
    with pytest.raises(UserError, match="preprocessed otherwise"):
        trainer.test(module, Iris(scaling="none").test_dataloader())
    with pytest.raises(UserError, match="other columns"):
        trainer.test(module, Xor())


@pytest.mark.parametrize("loaders", ["the DataModule's", "plain"])
def test_a_module_fitted_on_loaders_saves_the_preprocessing_that_it_had(tmp_path, loaders):
    data = Linear()
    plain = DataLoader(TensorDataset(data.rows.inputs, data.rows.targets), 16)
    own = (plain, plain) if loaders == "plain" else (data.train_dataloader(), data.val_dataloader())
    module = MLPModule(data.schema, seed=0)
    Trainer(**QUIET, max_epochs=60).fit(module, *own)
    module.save_model(tmp_path)
    assert metrics.r2_score(data.rows.targets, mlplab.load(tmp_path).model(data.rows.inputs).detach()) > 0.97


def test_a_datamodule_serves_any_lightning_module():
    class Softmax(LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.batches = nn.Linear(4, 3), []

        def training_step(self, batch, batch_idx):
            features, labels = batch
            self.batches.append(features)
            return functional.cross_entropy(self.layer(features), labels)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    Trainer(**QUIET, max_epochs=2).fit(module := Softmax(), Iris())
    first, second = torch.cat(module.batches).split(90)
    torch.testing.assert_close(torch.std_mean(first, 0, correction=0), (torch.ones(4), torch.zeros(4)))
    assert not first.equal(second)
    data = Iris()
    data.prepare_data()
    data.setup("fit")
    loaders = (data.train_dataloader(), data.val_dataloader(), data.test_dataloader(), data.predict_dataloader())
    assert [sum(len(features) for features, _ in loader) for loader in loaders] == [90, 30, 30, 30]


@pytest.mark.parametrize("folds", [1, 2])
def test_scaled_gradients_are_unscaled_before_they_are_clipped(folds):
    data, steps = Iris(), []
    for plugins in ([], [MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256.0))]):
        module = MLPModule(data.schema, optimizer=partial(torch.optim.SGD, lr=1.0), folds=folds, seed=0)
        before = nn.utils.parameters_to_vector(module.parameters()).detach()
        Trainer(**QUIET, max_steps=1, gradient_clip_val=0.01, plugins=plugins).fit(module, data)
        steps.append(float((nn.utils.parameters_to_vector(module.parameters()).detach() - before).norm()))
    assert steps == pytest.approx([0.01 * folds**0.5] * 2, rel=1e-2)


@pytest.mark.parametrize("folds", [1, 3])
def test_loaded_and_frozen_weights_survive_the_first_use(folds):
    data, trainer, balanced = Iris(), Trainer(**QUIET, max_epochs=5), partial(CrossEntropy, class_weights="balanced")
    trainer.fit(trained := MLPModule(data.schema, folds=folds), data)
    copies = [MLPModule(data.schema, folds=folds) for _ in range(2)]
    for copy in copies:
        copy.load_state_dict(trained.state_dict())
    assert trainer.test(copies[0], data) == trainer.test(trained, data)
    with pytest.raises(UserError, match="datamodule=data"):  # a state dict has no preprocessing
        Trainer(**QUIET).predict(copies[1], DataLoader(data.rows.inputs, 64))

    module = MLPModule(data.schema, loss=balanced, folds=folds)
    frozen = next(module.parameters()).requires_grad_(False).clone()
    Trainer(**QUIET, max_epochs=1).fit(module, data)
    assert next(module.parameters()).equal(frozen)


def test_a_replaced_loss_is_the_one_that_trains():
    data, module = Linear(), MLPModule(Linear().schema)
    module.loss = own = nn.L1Loss()
    Trainer(**QUIET, max_epochs=1).fit(module, data)
    assert module.loss is own


@pytest.mark.parametrize("kind", [MLPModule, FastMLPModule])
def test_a_fit_without_an_end_stops_early_and_resumes_exactly(tmp_path, kind):
    data = Iris()
    stopping = EarlyStopping("val/loss", stopping_threshold=0.8)
    (trainer := Trainer(**QUIET, max_epochs=-1, callbacks=stopping)).fit(module := kind(data.schema), data)
    trainer.save_checkpoint(tmp_path / "stopped.ckpt")
    longer = partial(Trainer, **QUIET, max_epochs=trainer.current_epoch + 2)
    longer().fit(resumed := kind(data.schema), data, ckpt_path=tmp_path / "stopped.ckpt")
    longer().fit(whole := kind(data.schema, seed=module.hparams.seed), data)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    with pytest.raises(UserError, match="max_epochs"):
        Trainer(**QUIET, max_epochs=-1).fit(kind(data.schema, scheduler=cosine), data)


@pytest.mark.parametrize("kind", [MLPModule, FastMLPModule])
def test_the_rate_that_the_tuner_finds_is_the_one_that_trains(tmp_path, kind):
    data, trainer = Iris(batch_size=8), Trainer(**QUIET, max_epochs=5, default_root_dir=tmp_path)
    found = Tuner(trainer).lr_find(module := kind(data.schema, seed=0), datamodule=data, num_training=30)
    trainer.fit(module, data)
    assert trainer.optimizers[0].param_groups[0]["lr"] == found.suggestion() != 1e-3
