"""The schedule on machines larger than the one that runs the tests."""

import random
from dataclasses import replace

import pytest

from mlplab.config.composing import CommandLine
from mlplab.runs.folder import RunFolder
from mlplab.sweeps.planning import PlannedJob, Size
from mlplab.sweeps.stacking import MAX_STACK_BYTES, make_stacks, stacks_exactly

REQUEST = CommandLine()
TINY = Size(((90, 30),), 4, 131, 16, 4800, "cpu")
MNIST = Size(((55_000, 5_000),), 784, 200_000, 256, 55_000_000, "cpu")


def plans(folder, size, seeds, *overrides):
    requests = {seed: replace(REQUEST, overrides=(f"seed={seed}", *overrides)) for seed in seeds}
    return [
        PlannedJob(request.overrides, request, RunFolder(folder / str(seed)), request.compose(), size=size)
        for seed, request in requests.items()
    ]


def test_every_job_is_placed_once_within_the_bounds(tmp_path):
    draw = random.Random(0)
    for _ in range(20):
        size = replace(draw.choice([TINY, MNIST]), parameters=draw.choice([100, 10_000, 3_000_000]), batch_size=1)
        jobs, cores, most = plans(tmp_path, size, range(draw.randint(1, 90))), draw.randint(1, 32), draw.choice([1, 64])
        stacks = make_stacks(jobs, cores, 0, most)
        assert sorted(plan.config.seed for stack in stacks for plan in stack.jobs) == list(range(len(jobs)))
        assert len(stacks) >= min(cores, len(jobs))
        for stack in stacks:
            assert stack.threads <= cores
            assert len(stack.jobs) == 1 or (len(stack.jobs) <= most and stack.member_bytes <= MAX_STACK_BYTES)


@pytest.mark.parametrize(("jobs", "cores", "threads"), [(1, 2, [2]), (2, 2, [1, 1]), (3, 2, [2, 1, 1]), (2, 8, [4, 4])])
def test_large_networks_train_alone_and_leave_no_core_idle(tmp_path, jobs, cores, threads):
    assert [stack.threads for stack in make_stacks(plans(tmp_path, MNIST, range(jobs)), cores, 0, 64)] == threads


def test_large_networks_make_a_stack_for_each_gpu(tmp_path):
    stacks = make_stacks(plans(tmp_path, replace(MNIST, accelerator="auto"), range(64)), 16, 2, 64)
    assert [(len(stack.jobs), stack.on_gpu) for stack in stacks] == [(32, True), (32, True)]


@pytest.mark.parametrize(
    "override", ["trainer.precision=16-mixed", "+trainer.max_time=00:00:01:00", "optimizer._target_=torch.optim.LBFGS"]
)
def test_what_would_tie_members_together_is_not_stacked(override):
    assert stacks_exactly(REQUEST.compose())
    assert not stacks_exactly(replace(REQUEST, overrides=(override,)).compose())
