"""Grouping of jobs into stacks, and their threads. It uses sizes and never load, so a sweep is reproducible."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from mlplab.config.schema import Config
from mlplab.runs.own_code import locate
from mlplab.sweeps.planning import PlannedJob, Size, key_without

STEP_OVERHEAD = 5_000_000  # one step's Python overhead, in multiply-adds
# Multiply-adds in one network's batch. Above this a CPU's time goes to arithmetic, which a stack does not save.
MAX_STACKED_WORK = 4_000_000
MAX_STACK_BYTES, WORKER_BYTES = 2**30, 2**28
MAX_SHARED_RATE = 10  # members step at the stack's highest rate before they are scaled back, which must not overflow

# Anything else may act on the stack as a whole, so that one member would affect another.
EXACT_OPTIMIZERS = ("torch.optim.SGD", "torch.optim.Adam", "torch.optim.AdamW")
EXACT_SCHEDULES = ("mlplab.", "torch.optim.lr_scheduler.StepLR")
EXACT_FLAGS = {
    *("max_epochs", "max_steps", "accelerator", "devices", "strategy", "precision", "gradient_clip_val"),
    *("accumulate_grad_batches", "limit_train_batches", "check_val_every_n_epoch", "deterministic", "benchmark"),
    *("num_sanity_val_steps", "enable_model_summary", "enable_checkpointing", "enable_progress_bar"),
}


@dataclass(frozen=True)
class JobGroup:
    """Jobs that train as one stack."""

    jobs: Sequence[PlannedJob]
    threads: int = 1

    @property
    def config(self) -> Config:
        return self.jobs[0].config

    @property
    def size(self) -> Size:
        assert self.jobs[0].size
        return self.jobs[0].size

    @property
    def members(self) -> int:
        return len(self.jobs) * len(self.size.split_rows)

    @property
    def work(self) -> int:
        return self.members * self.size.parameters * self.size.batch_size

    @property
    def on_gpu(self) -> bool:
        from mlplab.training.hardware import GPU_FROM

        return self.size.accelerator != "cpu" and (self.size.accelerator != "auto" or self.work >= GPU_FROM)

    @property
    def useful_threads(self) -> int:
        from mlplab.training.hardware import WORK_PER_THREAD

        return 1 if self.on_gpu else max(self.work // WORK_PER_THREAD, 1)

    @property
    def cost(self) -> int:
        """A rough measure of the time that it takes on one thread."""
        steps = math.ceil(self.size.split_rows[0][0] / self.size.batch_size)
        return max(self.config.trainer.max_epochs, 1) * steps * (STEP_OVERHEAD + self.work)

    @property
    def member_bytes(self) -> int:
        """Bytes for the weights with their gradients, moments and best copy, a block of batches, and the features."""
        size, (train, val) = self.size, self.size.split_rows[0]
        splits = len({job.config.dataset.split_seed for job in self.jobs}) * len(size.split_rows)
        block = min(train * size.features, 2**21) + min(val, 2**13) * (size.features + math.isqrt(size.parameters))
        return 4 * (self.members * (8 * size.parameters + 3 * block) + splits * (train + val) * size.features)

    @property
    def memory(self) -> int:
        return WORKER_BYTES + 2 * self.size.data_bytes + self.member_bytes


def stacks_exactly(config: Config) -> bool:
    """Tell whether each member of a stack would train as it does alone."""
    callbacks = [callback for callback in config.callbacks.values() if callback]
    return (
        all(part.is_from("mlplab") for part in (config.model, config.head, config.loss, *callbacks))
        and all(getattr(locate(callback.import_path, "callbacks"), "stackable", False) for callback in callbacks)
        and config.optimizer.import_path in EXACT_OPTIMIZERS
        and (config.scheduler.import_path or "mlplab.").startswith(EXACT_SCHEDULES)
        and all(flag in EXACT_FLAGS or not value for flag, value in config.trainer.to_dict().items())
        and str(config.trainer.precision) not in ("16", "16-mixed")  # one member's overflow would skip everyone's step
    )


def make_stacks(jobs: Sequence[PlannedJob], cores: int, gpus: int, max_stack: int) -> list[JobGroup]:
    """Group the jobs into stacks, in the order in which to start them."""
    alike: dict[Hashable, list[PlannedJob]] = defaultdict(list)
    for job in jobs:
        alike[_stack_key(job)].append(job)
    groups = [JobGroup(sorted(group, key=lambda job: job.config.dataset.split_seed)) for group in alike.values()]
    total = sum(group.cost for group in groups)
    stacks = []
    for group in groups:
        share = round(group.cost / total * (max(gpus, 1) if group.on_gpu else cores))
        stacks += _divide(group, share, max_stack)
    return _assign_threads(stacks, cores)


def _stack_key(job: PlannedJob) -> Hashable:
    if job.folder.last_checkpoint.exists() or not stacks_exactly(job.config):
        return job.folder
    free = ["seed", "dataset.split_seed"]
    if job.config.optimizer.lr <= MAX_SHARED_RATE:
        free.append("optimizer.lr")
    return key_without(job.config, *free), job.data_hash, job.size


def _divide(group: JobGroup, workers: int, max_stack: int) -> list[JobGroup]:
    """Divide jobs into even stacks: one for each of the workers, or more if those would be too large."""
    count = len(group.jobs)
    if not group.on_gpu and group.work / group.members >= MAX_STACKED_WORK:
        return [JobGroup([job]) for job in group.jobs]
    largest = max(min(count, max_stack // len(group.size.split_rows)), 1)
    room = MAX_STACK_BYTES * (4 if group.on_gpu else 1)
    while largest > 1 and JobGroup(group.jobs[:largest]).member_bytes > room:
        largest -= 1
    workers = max(workers, 1)
    parts = min(math.ceil(count / largest / workers) * workers, count)
    return [JobGroup(group.jobs[part * count // parts : (part + 1) * count // parts]) for part in range(parts)]


def _assign_threads(stacks: Sequence[JobGroup], cores: int) -> list[JobGroup]:
    """Order the stacks longest first, and give the first ones the cores that would otherwise be idle at the end."""
    longest_first = sorted(stacks, key=lambda stack: stack.cost, reverse=True)
    total, left_over = sum(stack.cost for stack in stacks), len(stacks) % cores
    assigned = []
    for at, stack in enumerate(longest_first):
        wanted = max(cores // left_over if at < left_over else 1, round(cores * stack.cost / total))
        threads = fixed_threads(stack.config) or min(wanted, stack.useful_threads)
        assigned.append(replace(stack, threads=min(threads, cores)))
    return assigned


def fixed_threads(config: Config) -> int | None:
    return None if config.speed.threads == "auto" else config.speed.threads
