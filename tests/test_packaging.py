"""The wheel works away from the checkout."""

import os
import subprocess
import sys
import zipfile

from harness import ROOT, record
from hatchling.builders.wheel import WheelBuilder


def test_the_wheel_trains_with_its_own_configs(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    program = "import mlplab.cli, mlplab.config.composing as c; print(c.CONF); mlplab.cli.main()"
    command = [sys.executable, "-c", program, "train", "experiment=xor", "trainer.max_epochs=2", "hydra.run.dir=run"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(str(tmp_path / "site" / "mlplab" / "conf"))
    assert record(tmp_path / "run")["status"] == "finished"
    assert (tmp_path / "run" / "report.html").exists()
