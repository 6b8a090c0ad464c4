"""One job of a sweep, as a launcher that knows nothing of stacks runs it: Hydra's basic one, or submitit."""

from collections.abc import Callable

from mlplab.config.composing import Request
from mlplab.errors import UserError, describe
from mlplab.runs.folder import Config, RunFolder
from mlplab.summary import shown
from mlplab.sweeps.display import note
from mlplab.sweeps.launching import objective
from mlplab.sweeps.restarting import final_record, record_refusal, refuse_other_run


def run_sweep_job(check: Callable[[], Config], request: Request, folder: RunFolder) -> float | None:
    try:
        config = check()

        from mlplab.training.fit import fit
        from mlplab.training.jobs import Job, settle

        config, data = settle(config, request)
        refuse_other_run(folder, config, data.rows.digest)
        if not (record := final_record(folder)):
            (record,) = fit([Job(config, folder, folder.holds_run(), data)])
    except Exception as error:
        note(f"{shown(folder)}: failed")
        raise UserError(record_refusal(folder, describe(error)).error) from None
    note(f"{shown(folder)}: {record.status}")
    return objective(config, record)
