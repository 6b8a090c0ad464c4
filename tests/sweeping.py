"""What the tests of sweeps share."""

import json
import time
from contextlib import suppress

import psutil
import yaml
from harness import Command
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

QUICK = ("dataset=iris", "dataset.batch_size=45", "trainer.max_epochs=4")


def start(folder, *overrides, **options):
    return Command("train", "-m", *overrides, f"hydra.sweep.dir={folder}", **options)


def sweep(folder, *overrides, **options):
    return start(folder, *overrides, **options).wait()


def records(folder):
    files = sorted(folder.glob("*/metrics.json"), key=lambda file: int(file.parent.name))
    return [json.loads(file.read_text()) for file in files]


def statuses(folder):
    return [record["status"] for record in records(folder)]


def config(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def contents(folder):
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.glob("*/**/*") if file.is_file()}


def curve(run, tag):
    events = (event for file in sorted(run.glob("events.*")) for event in LegacyEventFileLoader(str(file)).Load())
    return [(event.step, value.simple_value) for event in events for value in event.summary.value if value.tag == tag]


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


def wait_for_end(processes):
    deadline = time.monotonic() + 60
    while alive(processes):
        assert time.monotonic() < deadline
        time.sleep(0.01)
