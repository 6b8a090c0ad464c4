"""Sharing the cores changes how threads wait, and nothing else."""

import os
import subprocess
import sys
import threading
import time
from functools import partial

import pytest
import torch
from harness import train

from mlplab.training import threads

pytestmark = pytest.mark.skipif(not threads.THREADS.is_dir(), reason="only Linux tells how long threads wait")


ALWAYS_CROWDED = (
    "from mlplab.training import threads; threads.LOOK_EVERY, threads.CROWDED, threads.CLEAR = 0.001, -1, -1"
)


def test_a_crowded_run_has_the_weights_of_one_alone(tmp_path):
    settings = ("dataset=digits", "speed.threads=2", "trainer.max_epochs=3")
    train(tmp_path / "alone", *settings)
    train(tmp_path / "crowded", *settings, before=partial(exec, ALWAYS_CROWDED))
    alone, crowded = ((tmp_path / name / "model/weights.safetensors").read_bytes() for name in ("alone", "crowded"))
    assert alone == crowded


def test_busy_cores_are_noticed_and_no_thread_is_left():
    before = set(threading.enumerate()), torch.get_num_threads()
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        with threads.using_threads(2):
            deadline = time.monotonic() + 60
            while len(set(threading.enumerate()) - before[0]) < 2:  # the watcher, and one that parks a team
                assert time.monotonic() < deadline
                torch.ones(2**20).sum()
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert (set(threading.enumerate()), torch.get_num_threads()) == before
