"""A batch of jobs, from their overrides to their records."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from hydra.core.utils import JobReturn, JobStatus

from mlplab.errors import UserError, first_line
from mlplab.plurals import counted
from mlplab.runs.folder import Config, RunFolder
from mlplab.runs.record import Record
from mlplab.sweeps.display import note, progress_bar
from mlplab.sweeps.engine import Engine, Lost, Task, ended
from mlplab.sweeps.planning import Plan, Sweep, refuse_if_none_can_run
from mlplab.sweeps.restarting import (
    final_record,
    find_folders,
    record_loss,
    record_refusal,
    recording_losses,
    refuse_other_run,
)
from mlplab.sweeps.stacking import Stack, make_stacks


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
        settle(plans, engine)
        refuse_if_none_can_run(plans)
        records = _already_decided(plans, sweep)
        to_do = [plan for plan in plans if plan.folder not in records]
        begun.update(plan.folder for plan in to_do)
        stacks = make_stacks(to_do, engine.cores, engine.gpus, max_stack)
        _announce(plans, records, stacks)
        for plan, record in _train(stacks, engine):
            records[plan.folder] = record
            begun.remove(plan.folder)
    return [_job_return(plan, records[plan.folder]) for plan in plans]


def settle(plans: Sequence[Plan], engine: Engine) -> None:
    """Workers load the rows: threads that a reader started in this process would not survive a fork."""
    from mlplab.sweeps import work

    on_same_rows = defaultdict(list)
    for plan in plans:
        if not plan.error:
            on_same_rows[work.rows_key(plan.source)].append(plan)
    threads = engine.cores if len(on_same_rows) == 1 else 1
    tasks = {Task(work.survey, (group, threads), threads): group for group in on_same_rows.values()}
    for task in tasks:
        engine.submit(task)
    while tasks:
        for task, result in ended(engine):
            for at, plan in enumerate(tasks.pop(task)):
                vars(plan).update({"error": result.cause} if isinstance(result, Lost) else result[at])


def _already_decided(plans: Sequence[Plan], sweep: Sweep) -> dict[RunFolder, Record]:
    """The records of the jobs that are done, or refused."""
    if sweep.numbers_its_jobs:
        find_folders(plans, sweep.folder)
    else:
        for plan in plans:
            refuse_other_run(plan.folder, plan.config, plan.data_hash)
    known = {p.folder: record_refusal(p.folder, p.error) if p.error else final_record(p.folder) for p in plans}
    return {folder: record for folder, record in known.items() if record}


def _announce(plans: Sequence[Plan], records: dict[RunFolder, Record], stacks: Sequence[Stack]) -> None:
    refused = [plan.error for plan in plans if plan.error]
    together = [stack for stack in stacks if len(stack.plans) > 1]
    parts = {
        "already done": len(records) - len(refused),
        f"in {counted(len(together), 'stack')}": sum(len(stack.plans) for stack in together),
        "alone": len(stacks) - len(together),
        "refused": len(refused),
    }
    note(f"{counted(len(plans), 'job')}: {', '.join(f'{jobs:,} {how}' for how, jobs in parts.items() if jobs)}.")
    if refused:
        note(f"Refused: {refused[0]}")


def _train(stacks: Sequence[Stack], engine: Engine) -> Iterator[tuple[Plan, Record]]:
    from mlplab.sweeps import work

    tasks: dict[Task, Stack] = {}

    def submit(stack: Stack) -> None:
        jobs = [(plan.config, plan.source, plan.folder) for plan in stack.plans]
        task = Task(work.train, (jobs, stack.threads), stack.threads, stack.on_gpu, stack.memory)
        tasks[task] = stack
        engine.submit(task)

    for stack in stacks:
        submit(stack)
    total = sum(len(stack.plans) for stack in stacks)
    with progress_bar("Jobs", total) as show:
        while tasks:
            for task, result in ended(engine):
                stack = tasks.pop(task)
                if not isinstance(result, Lost):
                    yield from zip(stack.plans, result, strict=True)
                elif len(stack.plans) == 1:
                    yield stack.plans[0], record_loss(stack.plans[0].folder, result.cause)
                else:  # the fault may be one member's, or the stack's size
                    note(f"A stack failed, and its jobs will run alone: {first_line(result.cause)}")
                    for plan in stack.plans:
                        if record := final_record(plan.folder):
                            yield plan, record
                        else:
                            submit(Stack([plan], stack.threads))
            done = total - sum(len(stack.plans) for stack in tasks.values())
            show(done, sum(task.progress * len(stack.plans) for task, stack in tasks.items()))


def objective(config: Config, record: Record) -> float | None:
    """What a job returns to Hydra, for any sweeper that wants a score."""
    if record.error:
        raise UserError(record.error)
    return record.val.get(config["metrics"]["monitor"])


def _job_return(plan: Plan, record: Record) -> JobReturn:
    result = JobReturn(plan.overrides, working_dir=str(plan.folder.path), status=JobStatus.COMPLETED)
    try:
        result.return_value = objective(plan.config, record)
    except UserError as error:
        result.status, result.return_value = JobStatus.FAILED, error
    return result
