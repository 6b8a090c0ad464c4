"""The way from a config to a finished run folder."""

from collections.abc import Callable, Sequence

from lightning.pytorch import Callback

from mlplab.allocator import reusing_memory
from mlplab.data.series.datamodule import Series
from mlplab.interrupts import raising_interrupts
from mlplab.runs.result import RunResult
from mlplab.training.build import build_module, build_trainer
from mlplab.training.callbacks.build import build_callbacks
from mlplab.training.datamodules import build_datamodules
from mlplab.training.evaluation import BestModel
from mlplab.training.finishing import finish_model
from mlplab.training.forecasting import finish_forecaster
from mlplab.training.hardware import choose_hardware
from mlplab.training.job import Job
from mlplab.training.network_weights import candidates_of, weigh
from mlplab.training.recorder import Recorder
from mlplab.training.rounds import clock_of, train_rounds
from mlplab.training.run_log import captured_log


def train(
    jobs: Sequence[Job], callbacks: Sequence[Callback] = (), say: Callable[[str], object] = lambda text: None
) -> list[RunResult]:
    """Train one job, or as a stack several that differ only in `seed`, `dataset.split_seed` and `optimizer.lr`.

    A run that diverges comes back as a result. Any other fault is raised, and recorded if training had begun.
    """
    with captured_log() as log, raising_interrupts(), reusing_memory():
        datamodules = build_datamodules(jobs)
        data = datamodules[0]  # it serves the folds of them all
        recorder = Recorder(jobs, datamodules, log, say)
        module = build_module([job.config for job in jobs], datamodules)
        folds = data.prepared_data().folds
        hardware = choose_hardware(jobs[0].config, module, data)
        validates = len(folds[0].val) > 0
        callbacks = [*build_callbacks(jobs, module, validates), *callbacks, recorder.state, *clock_of(jobs[0])]
        trainer = build_trainer(jobs[0], callbacks, hardware, validates)

        with recorder.recording(trainer, module, hardware):  # nothing is written before this line
            with recorder.fitting():
                trainer.fit(module, datamodule=data, ckpt_path=recorder.ckpt_path, weights_only=True)

            for run in recorder.converged_runs():
                result = run.result
                best = BestModel.of(module, {at: recorder.member_states[at].weights for at in run.members}, folds)
                if isinstance(own_data := datamodules[run.number], Series):
                    finish_forecaster(best, run.job, own_data, hardware, result)
                else:
                    if (more := train_rounds(recorder, run, best)) or module.has_networks:
                        best, result.networks = weigh(best, [*candidates_of(best), *more])
                    finish_model(best, run.job.config, own_data, run.job.folder, result)
                recorder.finish(run, best)
    return [run.result for run in recorder.runs]
