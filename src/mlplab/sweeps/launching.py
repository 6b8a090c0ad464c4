"""A batch of jobs, from their overrides to their results."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from hydra.core.utils import JobReturn, JobStatus

from mlplab.config.schema import Config
from mlplab.errors import UserError, first_line
from mlplab.plurals import counted
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.sweeps.display import note, progress_bar
from mlplab.sweeps.engine import Engine, Lost, Task, ended
from mlplab.sweeps.planning import PlannedJob, Sweep, refuse_if_none_can_run
from mlplab.sweeps.restarting import (
    final_result,
    find_folders,
    record_loss,
    record_refusal,
    recording_losses,
    refuse_other_run,
)
from mlplab.sweeps.stacking import JobGroup, make_stacks


def launch(
    sweep: Sweep,
    batch: Sequence[Sequence[str]],
    first: int,
    start_engine: Callable[[], AbstractContextManager[Engine]],
    max_stack: int,
) -> list[JobReturn]:
    plans = sweep.plan(batch, first)
    refuse_if_none_can_run(plans)
    with recording_losses() as begun, start_engine() as engine:
        load_data(plans, engine)
        refuse_if_none_can_run(plans)
        results = _already_decided(plans, sweep)
        to_do = [plan for plan in plans if plan.folder not in results]
        begun.update(plan.folder for plan in to_do)
        stacks = make_stacks(to_do, engine.cores, engine.gpus, max_stack)
        _announce(plans, results, stacks)
        for plan, result in _train(stacks, engine):
            results[plan.folder] = result
            begun.remove(plan.folder)
    _announce_fallbacks([results[plan.folder] for plan in to_do])
    return [_job_return(plan, results[plan.folder]) for plan in plans]


def load_data(plans: Sequence[PlannedJob], engine: Engine) -> None:
    """Infer and measure each job in a worker: threads that a reader started here would not survive a fork."""
    from mlplab.sweeps import work

    on_same_rows = defaultdict(list)
    for plan in plans:
        if not plan.error:
            on_same_rows[work.rows_key(plan)].append(plan)
    threads = engine.cores if len(on_same_rows) == 1 else 1
    tasks = {Task(work.measure_jobs, (group, threads), threads): group for group in on_same_rows.values()}
    for task in tasks:
        engine.submit(task)
    while tasks:
        for task, outcome in ended(engine):
            for at, plan in enumerate(tasks.pop(task)):
                vars(plan).update({"error": outcome.cause} if isinstance(outcome, Lost) else outcome[at])


def _already_decided(plans: Sequence[PlannedJob], sweep: Sweep) -> dict[RunFolder, RunResult]:
    """Collect the results of the jobs that are done, or refused."""
    if sweep.numbers_its_jobs:
        find_folders(plans, sweep.folder)
    else:
        for plan in plans:
            if not plan.error:
                refuse_other_run(plan.folder, plan.config, plan.data_hash)
    known = {p.folder: record_refusal(p.folder, p.error) if p.error else final_result(p.folder) for p in plans}
    return {folder: result for folder, result in known.items() if result}


def _announce(plans: Sequence[PlannedJob], results: dict[RunFolder, RunResult], stacks: Sequence[JobGroup]) -> None:
    refused = [plan.error for plan in plans if plan.error]
    together = [stack for stack in stacks if len(stack.plans) > 1]
    parts = {
        "already done": len(results) - len(refused),
        f"in {counted(len(together), 'stack')}": sum(len(stack.plans) for stack in together),
        "alone": len(stacks) - len(together),
        "refused": len(refused),
    }
    note(f"{counted(len(plans), 'job')}: {', '.join(f'{jobs:,} {how}' for how, jobs in parts.items() if jobs)}.")
    if refused:
        note(f"Refused: {refused[0]}")


def _announce_fallbacks(results: Sequence[RunResult]) -> None:
    for reason, jobs in Counter(result.execution.get("fallback_reason") for result in results).items():
        if reason not in (None, "speed.fast=false"):
            note(f"{counted(jobs, 'job')} took Lightning's standard loop because of {reason}.")


def _train(stacks: Sequence[JobGroup], engine: Engine) -> Iterator[tuple[PlannedJob, RunResult]]:
    from mlplab.sweeps import work

    tasks: dict[Task, JobGroup] = {}

    def submit(stack: JobGroup) -> None:
        task = Task(work.train_stack, (stack.plans, stack.threads), stack.threads, stack.on_gpu, stack.memory)
        tasks[task] = stack
        engine.submit(task)

    for stack in stacks:
        submit(stack)
    total = sum(len(stack.plans) for stack in stacks)
    with progress_bar("Jobs", total) as show:
        while tasks:
            for task, outcome in ended(engine):
                stack = tasks.pop(task)
                if not isinstance(outcome, Lost):
                    yield from zip(stack.plans, outcome, strict=True)
                elif len(stack.plans) == 1:
                    yield stack.plans[0], record_loss(stack.plans[0].folder, outcome.cause)
                else:  # the fault may be one member's, or the stack's size
                    note(f"A stack failed, and its jobs will run alone: {first_line(outcome.cause)}")
                    for plan in stack.plans:
                        if result := final_result(plan.folder):
                            yield plan, result
                        else:
                            submit(JobGroup([plan], stack.threads))
            done = total - sum(len(stack.plans) for stack in tasks.values())
            show(done, sum(task.progress * len(stack.plans) for task, stack in tasks.items()))


def objective(config: Config, result: RunResult) -> float | None:
    """Return a job's score to Hydra, for any sweeper that wants a score."""
    if result.error:
        raise UserError(result.error)
    return result.val.get(config.metrics.monitor)


def _job_return(plan: PlannedJob, result: RunResult) -> JobReturn:
    returned = JobReturn(plan.overrides, working_dir=str(plan.folder.path))
    returned.status = JobStatus.FAILED if result.error else JobStatus.COMPLETED
    returned.return_value = UserError(result.error) if result.error else objective(plan.config, result)
    return returned
