"""One job of a sweep, under a launcher that does not stack: Hydra's basic one, or submitit."""

from collections.abc import Callable

from mlplab.config.composing import CommandLine
from mlplab.config.schema import Config
from mlplab.errors import UserError, describe
from mlplab.runs.folder import RunFolder
from mlplab.summary import shown
from mlplab.sweeps.display import note
from mlplab.sweeps.launching import objective
from mlplab.sweeps.restarting import final_result, record_refusal, refuse_other_run


def run_sweep_job(check: Callable[[], Config], command_line: CommandLine, folder: RunFolder) -> float | None:
    try:
        config = check()

        from mlplab.training.build import infer_config
        from mlplab.training.job import Job
        from mlplab.training.train import train

        config, data = infer_config(config, command_line)
        refuse_other_run(folder, config, data.rows.digest)
        if not (result := final_result(folder)):
            (result,) = train([Job(config, folder, folder.holds_run(), data, command_line.overrides)], say=note)
    except Exception as error:
        note(f"{shown(folder)}: failed")
        raise UserError(record_refusal(folder, describe(error)).error) from None
    note(f"{shown(folder)}: {result.status}")
    return objective(config, result)
