"""The way from a config to a finished run folder."""

from collections.abc import Callable, Sequence

from lightning.pytorch import Callback

from mlplab.interrupts import raising_interrupts
from mlplab.runs.result import RunResult
from mlplab.runs.saved_model import save_model
from mlplab.training.build import build_datamodules, build_module, build_trainer
from mlplab.training.callbacks.build import build_callbacks
from mlplab.training.evaluation import BestModel, calibrate, missed_classes, scored_rows, test, validate
from mlplab.training.hardware import choose_hardware
from mlplab.training.job import Job
from mlplab.training.recorder import Recorder
from mlplab.training.run_log import captured_log


def train(
    jobs: Sequence[Job], callbacks: Sequence[Callback] = (), say: Callable[[str], object] = lambda text: None
) -> list[RunResult]:
    """Train one job, or as a stack several that differ only in `seed`, `dataset.split_seed` and `optimizer.lr`.

    A run that diverges comes back as a result. Any other fault is raised, and recorded if training had begun.
    """
    with captured_log() as log, raising_interrupts():
        datamodules = build_datamodules(jobs)
        data = datamodules[0]  # it serves the folds of them all
        recorder = Recorder(jobs, data, log, say)
        module = build_module([job.config for job in jobs], datamodules)
        folds = data.prepared_data().folds
        hardware = choose_hardware(jobs[0].config, module, data)
        validates = len(folds[0].val) > 0
        callbacks = [*build_callbacks(jobs, module, validates), *callbacks, recorder.state]
        trainer = build_trainer(jobs[0], callbacks, hardware, validates)

        with recorder.recording(trainer, module, hardware):  # nothing is written before this line
            with recorder.fitting():
                trainer.fit(module, datamodule=data, ckpt_path=recorder.ckpt_path, weights_only=True)

            for run in recorder.converged_runs():
                best, result = BestModel(module, run.members, recorder.member_states, folds), run.result
                result.temperature, result.threshold = calibrate(best, run.job.config)
                save_model(run.job.folder.model, best.model, module.metrics)
                result.val, result.val_spread = validate(best)
                result.test, result.references = test(best, datamodules[run.number])
                result.scored_rows, result.missed_classes = scored_rows(best), missed_classes(best)
                recorder.finish(run, best.model)
    return [run.result for run in recorder.runs]
