"""Each logger gets a run's settings, curves and final scores. MLflow and W&B are the real libraries, kept offline."""

import json

import polars as pl
import pytest
import yaml
from harness import mlplab, record, train
from outside_parts import HERE
from sweeping import curve, records, sweep
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, get_experiment, list_session_groups

from mlplab.analysis.events import read_curves
from mlplab.runs.folder import RunFolder

IRIS = ("dataset=iris", "trainer.max_epochs=4")
CURVES = ("train/loss", "train/accuracy", "val/loss", "val/accuracy", "lr")
JOBS = ("optimizer.lr=0.01,0.1", "model.hidden=4,8", "hydra.launcher.cores=2")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def assert_logged(run, settings, points):
    """`points(name)` lists the logger's (step, value) pairs."""
    config, result = yaml.safe_load((run / "config.yaml").read_text()), record(run)
    assert (float(settings["optimizer.lr"]), settings["dataset"]) == (config["optimizer"]["lr"], "iris")
    for name in CURVES:
        assert [step for step, _ in points(name)] == list(range(1, result["epochs"] + 1))
    assert min(value for _, value in points("val/loss")) == pytest.approx(result["val"]["loss"], rel=1e-4)
    assert max(value for _, value in points("lr")) == pytest.approx(config["optimizer"]["lr"], rel=0.2)
    for name, value in (("final/val/auroc", result["val"]["auroc"]), ("test/f1", result["test"]["f1"])):
        assert points(name)[-1][1] == pytest.approx(value)


def assert_in_csv(run):
    table = pl.read_csv(run / "metrics.csv", infer_schema_length=None)
    settings = yaml.safe_load((run / "hparams.yaml").read_text())
    assert_logged(run, settings, lambda name: table.drop_nulls(name).select("step", name).rows())


def assert_in_mlflow(run, store):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{store}")
    runs = client.search_runs([client.get_experiment_by_name("mlplab").experiment_id])
    (own,) = (found for found in runs if found.info.run_name == f"{run.parent.name}/{run.name}")
    assert own.info.status == "FINISHED"

    def points(name):
        return sorted((point.step, point.value) for point in client.get_metric_history(own.info.run_id, name))

    assert_logged(run, own.data.params, points)


def assert_in_wandb(run):
    """Reads W&B's offline file: blocks of 32 KiB that hold checksummed pieces of protobuf records."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = run.glob("wandb/offline-run-*/*.wandb")
    content, at, piece, found = file.read_bytes(), 7, b"", []
    while at + 7 <= len(content):
        if (room := -at % 2**15) < 7:
            at += room
        size, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
        piece, at = piece + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # a whole record, or its last piece
            found, piece = [*found, Record.FromString(piece)], b""

    def values(items):
        return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}

    rows = [values(entry.history.item) for entry in found if entry.HasField("history")]
    assert any(entry.HasField("exit") for entry in found)
    settings = values(item for entry in found for item in entry.config.update)
    assert_logged(run, settings, lambda name: [(row["trainer/global_step"], row[name]) for row in rows if name in row])


def test_a_run_logs_to_every_logger_in_its_folder_and_nowhere_else(tmp_path):
    run, here = tmp_path / "a run 100% (1)", tmp_path / "here"
    here.mkdir()
    train(run, *IRIS, "logger=[tensorboard,csv,mlflow,wandb]", cwd=here)
    assert_in_csv(run)
    assert_in_mlflow(run, str(run / "mlflow.db").replace("%", "%25"))
    assert_in_wandb(run)
    assert [step for step, _ in curve(run, "val/loss")] == [1, 2, 3, 4]
    assert not list(here.iterdir())


def test_every_job_of_a_sweep_logs_on_its_own(tmp_path):
    store = tmp_path / "shared.db"
    loggers = ("logger=[csv,mlflow,wandb]", f"logger.mlflow.tracking_uri=sqlite:///{store}")
    sweep(tmp_path / "sweep", *IRIS, *JOBS, *loggers).ok()
    assert [result["execution"]["runs_in_stack"] for result in records(tmp_path / "sweep")] == [2] * 4
    for run in (tmp_path / "sweep" / name for name in "0123"):
        assert_in_csv(run)
        assert_in_mlflow(run, store)
        assert_in_wandb(run)
        assert not list(run.rglob("events.*"))


def test_a_killed_run_resumes_with_one_point_for_each_epoch_and_the_report_needs_no_tensorboard(tmp_path):
    kill = "+callbacks.own={_target_:outside_parts.SignalOnce,name:SIGKILL,epoch:2}"
    mlplab("train", *IRIS, "logger=csv", kill, f"hydra.run.dir={tmp_path}", env=HERE)
    mlplab("train", f"resume={tmp_path}", env=HERE).ok()
    assert_in_csv(tmp_path)
    assert read_curves(RunFolder(tmp_path))["val/loss"].epochs.tolist() == [1, 2, 3, 4]
    assert ">Training</h2>" in (tmp_path / "report.html").read_text()
    assert not list(tmp_path.rglob("events.*"))


def test_a_logger_given_as_a_trainer_flag_gets_every_curve(tmp_path):
    own = ("+trainer.logger._target_=lightning.pytorch.loggers.CSVLogger", f"+trainer.logger.save_dir={tmp_path}/own")
    train(tmp_path / "run", *IRIS, *own)
    table = pl.read_csv(tmp_path / "own/lightning_logs/version_0/metrics.csv")
    assert [table[name].count() for name in CURVES] == [4] * 5
    assert len(EventAccumulator(str(tmp_path / "run")).Reload().Scalars("val/loss")) == 4


def test_a_logger_that_cannot_start_is_refused(tmp_path):
    mlplab("train", *IRIS, "logger=wandb", "+logger.wandb.colour=1", cwd=tmp_path).refused("logger.wandb", "colour")
    faulty = ("logger=mlflow", "logger.mlflow.tracking_uri=pigeon://loft")
    mlplab("train", *IRIS, *faulty, cwd=tmp_path).refused("logger=mlflow", "tracking_uri")
    assert not list(tmp_path.glob("outputs/*"))


def test_the_hparams_tab_shows_the_swept_settings_and_the_saved_models_scores(tmp_path):
    sweep(tmp_path, "dataset=iris", "scheduler=none", "trainer.max_epochs=15", "optimizer.lr=0.01,0.9", JOBS[1]).ok()
    assert any(result["best_epochs"] != [result["epochs"]] for result in records(tmp_path))
    runs = EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload()
    backend = backend_context.Context(TBContext(data_provider=MultiplexerDataProvider(runs, str(tmp_path))))
    experiment = get_experiment.Handler(RequestContext(), backend, "", api_pb2.GetExperimentRequest()).run()
    assert [info.name for info in experiment.hparam_infos[:2]] == ["model.hidden", "optimizer.lr"]
    assert experiment.metric_infos[0].name.tag == "monitor/val/accuracy"
    assert len(experiment.hparam_infos) + len(experiment.metric_infos) < 35

    request = api_pb2.ListSessionGroupsRequest(slice_size=10, allowed_statuses=api_pb2.Status.values())
    groups = list_session_groups.Handler(RequestContext(), backend, "", request).run().session_groups
    for group, result in zip(groups, records(tmp_path), strict=True):
        saved = {f"{split}/{name}": value for split in ("val", "test") for name, value in result[split].items()}
        saved["monitor/val/accuracy"] = saved["val/accuracy"]
        assert {metric.name.tag: metric.value for metric in group.metric_values} == pytest.approx(saved)
        assert len(group.name) < 12
