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
from mlplab.sweeps.engine import Engine, Failure, Task, ended_tasks
from mlplab.sweeps.planning import PlannedJob, Sweep, refuse_if_none_can_run
from mlplab.sweeps.restarting import (
    final_result,
    find_folders,
    record_refusal,
    record_unfinished,
    recording_interruptions,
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
    jobs = sweep.plan(batch, first)
    refuse_if_none_can_run(jobs)
    with recording_interruptions() as started, start_engine() as engine:
        load_data(jobs, engine)
        refuse_if_none_can_run(jobs)
        results = _known_results(jobs, sweep)
        to_do = [job for job in jobs if job.folder not in results]
        started.update(job.folder for job in to_do)
        stacks = make_stacks(to_do, engine.cores, engine.gpus, max_stack)
        _announce(jobs, results, stacks)
        for job, result in _train(stacks, engine):
            results[job.folder] = result
            started.remove(job.folder)
    _announce_fallbacks([results[job.folder] for job in to_do])
    return [_job_return(job, results[job.folder]) for job in jobs]


def load_data(jobs: Sequence[PlannedJob], engine: Engine) -> None:
    """Infer each job's config and size in a worker: a reader's threads in this process would not survive a fork."""
    from mlplab.sweeps import work

    on_same_rows = defaultdict(list)
    for job in jobs:
        if not job.error:
            on_same_rows[work.rows_key(job)].append(job)
    threads = engine.cores if len(on_same_rows) == 1 else 1
    tasks = {Task(work.measure_jobs, (group, threads), threads): group for group in on_same_rows.values()}
    for task in tasks:
        engine.submit(task)
    while tasks:
        for task, outcome in ended_tasks(engine):
            for at, job in enumerate(tasks.pop(task)):
                vars(job).update({"error": outcome.cause} if isinstance(outcome, Failure) else outcome[at])


def _known_results(jobs: Sequence[PlannedJob], sweep: Sweep) -> dict[RunFolder, RunResult]:
    """Collect the results of the jobs that are done, or refused."""
    if sweep.has_numbered_folders:
        find_folders(jobs, sweep.folder)
    else:
        for job in jobs:
            if not job.error:
                refuse_other_run(job.folder, job.config, job.data_hash)
    known = {j.folder: record_refusal(j.folder, j.error) if j.error else final_result(j.folder) for j in jobs}
    return {folder: result for folder, result in known.items() if result}


def _announce(jobs: Sequence[PlannedJob], results: dict[RunFolder, RunResult], stacks: Sequence[JobGroup]) -> None:
    refused = [job.error for job in jobs if job.error]
    together = [stack for stack in stacks if len(stack.jobs) > 1]
    parts = {
        "already done": len(results) - len(refused),
        f"in {counted(len(together), 'stack')}": sum(len(stack.jobs) for stack in together),
        "alone": len(stacks) - len(together),
        "refused": len(refused),
    }
    note(f"{counted(len(jobs), 'job')}: {', '.join(f'{count:,} {how}' for how, count in parts.items() if count)}.")
    if refused:
        note(f"Refused: {refused[0]}")


def _announce_fallbacks(results: Sequence[RunResult]) -> None:
    for reason, count in Counter(result.execution.get("fallback_reason") for result in results).items():
        if reason not in (None, "speed.fast=false"):
            note(f"{counted(count, 'job')} took Lightning's standard loop because of {reason}.")


def _train(stacks: Sequence[JobGroup], engine: Engine) -> Iterator[tuple[PlannedJob, RunResult]]:
    from mlplab.sweeps import work

    tasks: dict[Task, JobGroup] = {}

    def submit(stack: JobGroup) -> None:
        task = Task(work.train_stack, (stack.jobs, stack.threads), stack.threads, stack.on_gpu, stack.memory)
        tasks[task] = stack
        engine.submit(task)

    for stack in stacks:
        submit(stack)
    total = sum(len(stack.jobs) for stack in stacks)
    with progress_bar("Jobs", total) as show:
        while tasks:
            for task, outcome in ended_tasks(engine):
                stack = tasks.pop(task)
                if not isinstance(outcome, Failure):
                    yield from zip(stack.jobs, outcome, strict=True)
                elif len(stack.jobs) == 1:
                    yield stack.jobs[0], record_unfinished(stack.jobs[0].folder, outcome.cause)
                else:  # the fault may be one member's, or the stack's size
                    note(f"A stack failed, and its jobs will run alone: {first_line(outcome.cause)}")
                    for job in stack.jobs:
                        if result := final_result(job.folder):
                            yield job, result
                        else:
                            submit(JobGroup([job], stack.threads))
            done = total - sum(len(stack.jobs) for stack in tasks.values())
            show(done, sum(task.progress * len(stack.jobs) for task, stack in tasks.items()))


def objective(config: Config, result: RunResult) -> float | None:
    """Return a job's validation score, for Hydra's sweepers."""
    if result.error:
        raise UserError(result.error)
    return result.val.get(config.metrics.monitor)


def _job_return(job: PlannedJob, result: RunResult) -> JobReturn:
    returned = JobReturn(job.overrides, working_dir=str(job.folder.path))
    returned.status = JobStatus.FAILED if result.error else JobStatus.COMPLETED
    returned.return_value = UserError(result.error) if result.error else objective(job.config, result)
    return returned
