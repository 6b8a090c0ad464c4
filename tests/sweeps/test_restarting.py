import os
import signal

import psutil
import pytest
from harness import record
from sweeping import QUICK, config, contents, curve, start, statuses, sweep, wait_for_end

# Holds a worker after its second epoch, until the file `hold` is gone.
HOLD = """
import os, time
from pathlib import Path
from mlplab.training.callbacks import EpochLearningRateMonitor as Monitor

begin = Monitor.on_train_epoch_start

def held(self, trainer, module):
    if trainer.current_epoch == 2 and module.hparams.network["settings"]["hidden"] == 8 and Path("hold").exists():
        Path("held").touch()
        time.sleep(600)
    begin(self, trainer, module)

Monitor.on_train_epoch_start = held
from mlplab.data import Iris
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopped_sweep_leaves_no_worker_and_redoes_only_the_rest(tmp_path, number):
    (tmp_path / "holding.py").write_text(HOLD)
    (tmp_path / "hold").touch()
    folder, options = tmp_path / "sweep", {"cwd": tmp_path, "env": {"PYTHONPATH": tmp_path}}
    overrides = (*QUICK, "dataset._target_=holding.Iris", "model.hidden=16,8", "seed=0,1", "hydra.launcher.cores=1")
    command = start(folder, *overrides, **options)
    command.wait_until((tmp_path / "held").exists)
    workers = psutil.Process(command.pid).children()
    if number == signal.SIGKILL:
        sweep(folder, *overrides, **options).refused("Another process")
    for process in [*workers * (number == signal.SIGINT), command]:  # a terminal sends Ctrl-C to them all
        os.kill(process.pid, number)
    result = command.wait()
    wait_for_end(workers)
    if number != signal.SIGKILL:
        assert (result.code, statuses(folder)) == (128 + number, ["finished"] * 2 + ["interrupted"] * 2)
        assert result.err.splitlines()[1:] == [
            "Interrupted. To continue, repeat the command with hydra.sweep.dir=sweep"
        ]
        return

    (tmp_path / "hold").unlink()
    finished = {file: content for file, content in contents(folder).items() if file.parent.name in "01"}
    assert "2 already done" in sweep(folder, *overrides, **options).ok().err
    assert statuses(folder) == ["finished"] * 4
    assert finished
    assert finished.items() <= contents(folder).items()
    assert [epoch for epoch, _ in curve(folder / "2", "val/loss")] == [1, 2, 3, 4]


def test_other_settings_or_data_never_count_as_done_or_overwrite(tmp_path):
    table, folder = tmp_path / "données 1.csv", tmp_path / "sweep"
    rows = "x,${oc.env:HOME}\n" + "".join(f"{x / 7},{'ab'[x > 30]}\n" for x in range(60))
    table.write_text(rows)
    data = (
        "dataset=table",
        f"dataset.path={table}",
        "dataset.target=${oc.env:HOME}",
        "model=mlp",
        "folds=1",
        "trainer.max_epochs=2",
    )
    sweep(folder, *data, "seed=0", "hydra.launcher.cores=1").ok()
    before = contents(folder)

    assert "1 already done" in sweep(folder, *data, "seed=5,0", "hydra.launcher.cores=1").ok().err
    table.write_text(rows + "9.5,b\n")
    assert "already done" not in sweep(folder, *data, "seed=0").ok().err
    refused = sweep(folder, *data, "seed=0", "hydra/launcher=basic")
    assert refused.code == 1
    assert "other settings or data" in refused.out

    assert before.items() <= contents(folder).items()
    assert [config(folder / name)["seed"] for name in "012"] == [0, 5, 0]
    assert record(folder / "0")["data_hash"] != record(folder / "2")["data_hash"]
