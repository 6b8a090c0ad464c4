"""Which jobs train together, and with how many threads.

The rough costs below only steer the schedule. They depend on sizes and never on load, so a sweep repeats exactly.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from mlplab.runs.folder import Config
from mlplab.sweeps.planning import Plan, Size, alike_but_for

# In seconds on one core.
PER_FIT, PER_EPOCH, PER_STEP = 0.2, 2e-3, 1.5e-4
PER_MEMBER_EPOCH, PER_MULTIPLY_ADD, PER_PARAMETER_STEP = 5e-4, 3e-11, 1e-9
THREAD_GAIN = 0.7  # n threads are n ** 0.7 times as fast as one

# Multiply-adds in one network's batch. From here a processor's time goes to arithmetic, which a stack does not save.
MOST_STACKED_WORK = 4_000_000
MOST_STACK_BYTES, WORKER_BYTES = 2**30, 2**28
MOST_SHARED_RATE = 10  # members step at the stack's highest rate before they are scaled back, which must not overflow

# Whatever else there is may look at the stack as a whole, and so tie the members' fates together.
EXACT_CALLBACKS = tuple(
    f"mlplab.training.{name}"
    for name in ("best_epoch.BestEpoch", "checkpoints.Checkpoints", "curves.LearningRate", "progress.EpochProgress")
)
EXACT_OPTIMIZERS = ("torch.optim.SGD", "torch.optim.Adam", "torch.optim.AdamW")
EXACT_SCHEDULES = ("mlplab.", "torch.optim.lr_scheduler.StepLR")
EXACT_FLAGS = {
    *("max_epochs", "max_steps", "accelerator", "devices", "strategy", "precision", "gradient_clip_val"),
    *("accumulate_grad_batches", "limit_train_batches", "check_val_every_n_epoch", "deterministic", "benchmark"),
    *("num_sanity_val_steps", "enable_model_summary", "enable_checkpointing", "enable_progress_bar"),
}


@dataclass(frozen=True)
class Stack:
    plans: Sequence[Plan]
    threads: int = 1

    @property
    def config(self) -> Config:
        return self.plans[0].config

    @property
    def size(self) -> Size:
        assert self.plans[0].size
        return self.plans[0].size

    @property
    def members(self) -> int:
        return len(self.plans) * len(self.size.split_rows)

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
    def seconds(self) -> float:
        steps = math.ceil(self.size.split_rows[0][0] / self.size.batch_size)
        arithmetic = self.work * PER_MULTIPLY_ADD + self.members * self.size.parameters * PER_PARAMETER_STEP
        step = PER_STEP + arithmetic / min(self.threads, self.useful_threads) ** THREAD_GAIN
        epoch = PER_EPOCH + self.members * PER_MEMBER_EPOCH + steps * step
        return PER_FIT + max(self.config["trainer"]["max_epochs"], 1) * epoch  # -1 leaves it to max_steps

    @property
    def member_bytes(self) -> int:
        """Weights with their gradients, moments and best copy; a block of batches; and prepared rows."""
        size, (train, val) = self.size, self.size.split_rows[0]
        splits = len({plan.config["dataset"]["split_seed"] for plan in self.plans}) * len(size.split_rows)
        block = min(train * size.features, 2**21) + min(val, 2**13) * (size.features + math.isqrt(size.parameters))
        return 4 * (self.members * (8 * size.parameters + 3 * block) + splits * (train + val) * size.features)

    @property
    def memory(self) -> int:
        return WORKER_BYTES + 2 * self.size.data_bytes + self.member_bytes


def stacks_exactly(config: Config) -> bool:
    """Whether each member of a stack would train as it does alone."""
    trainer = config["trainer"]
    return (
        all(config[part]["_target_"].startswith("mlplab.") for part in ("model", "head", "loss"))
        and config["optimizer"]["_target_"] in EXACT_OPTIMIZERS
        and (config["scheduler"].get("_target_") or "mlplab.").startswith(EXACT_SCHEDULES)
        and all(callback["_target_"] in EXACT_CALLBACKS for callback in config["callbacks"].values() if callback)
        and all(flag in EXACT_FLAGS or not value for flag, value in trainer.items())
        and str(trainer["precision"]) not in ("16", "16-mixed")  # one member's overflow would skip everyone's step
    )


def make_stacks(plans: Sequence[Plan], cores: int, gpus: int, max_stack: int) -> list[Stack]:
    """In the order in which to start them."""
    alike: dict[Hashable, list[Plan]] = defaultdict(list)
    for plan in plans:
        alike[_stack_key(plan)].append(plan)
    groups = [Stack(sorted(group, key=lambda plan: plan.config["dataset"]["split_seed"])) for group in alike.values()]
    total = sum(group.seconds for group in groups)
    stacks = []
    for group in groups:
        share = round(group.seconds / total * (max(gpus, 1) if group.on_gpu else cores))
        stacks += _divide(group, share, max_stack)
    return share_threads(stacks, cores)


def _stack_key(plan: Plan) -> Hashable:
    alone = Stack([plan])
    if plan.folder.last_checkpoint.exists() or not stacks_exactly(plan.config):
        return plan.folder
    free = ("seed", "dataset.split_seed", *["optimizer.lr"] * (plan.config["optimizer"]["lr"] <= MOST_SHARED_RATE))
    return alike_but_for(plan.config, *free), plan.data_hash, alone.size


def _divide(group: Stack, workers: int, max_stack: int) -> list[Stack]:
    """Into even parts: one for each of the workers, or more if those would be too large."""
    jobs = len(group.plans)
    if not group.on_gpu and group.work / group.members >= MOST_STACKED_WORK:
        return [Stack([plan]) for plan in group.plans]
    largest = max(min(jobs, max_stack // len(group.size.split_rows)), 1)
    room = MOST_STACK_BYTES * (4 if group.on_gpu else 1)
    while largest > 1 and Stack(group.plans[:largest]).member_bytes > room:
        largest -= 1
    workers = max(workers, 1)
    parts = min(math.ceil(jobs / largest / workers) * workers, jobs)
    return [Stack(group.plans[part * jobs // parts : (part + 1) * jobs // parts]) for part in range(parts)]


def share_threads(stacks: Sequence[Stack], cores: int) -> list[Stack]:
    """Gives the longest stacks more threads, as far as that brings the end of the sweep nearer."""
    current = [replace(stack, threads=min(fixed_threads(stack.config) or 1, cores)) for stack in stacks]
    tried = [_widest_first(current)]
    for _ in range(4 * cores if len(stacks) <= 4 * cores else cores):
        may_grow = [
            at
            for at, stack in enumerate(current)
            if not fixed_threads(stack.config) and stack.threads < min(stack.useful_threads, cores)
        ]
        if not may_grow:
            break
        at = max(may_grow, key=lambda at: current[at].seconds)
        current[at] = replace(current[at], threads=min(2 * current[at].threads, current[at].useful_threads, cores))
        tried.append(_widest_first(current))
    return min(tried, key=lambda order: _last_end(order, cores))


def fixed_threads(config: Config) -> int | None:
    return None if config["speed"]["threads"] == "auto" else config["speed"]["threads"]


def _widest_first(stacks: Sequence[Stack]) -> list[Stack]:
    return sorted(stacks, key=lambda stack: (stack.threads, stack.seconds), reverse=True)


def _last_end(stacks: Sequence[Stack], cores: int) -> float:
    free_at = [0.0] * cores
    for stack in stacks:
        end = max(heapq.heappop(free_at) for _ in range(stack.threads)) + stack.seconds
        for _ in range(stack.threads):
            heapq.heappush(free_at, end)
    return max(free_at)
