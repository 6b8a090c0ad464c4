"""`budget=MINUTES`: after a run's own fit, rounds that each train one more network on every fold."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import torch
from lightning.pytorch import Callback

from mlplab.config.arguments import key_of
from mlplab.config.checks import parse_config, validate
from mlplab.config.schema import Config, RoundConfig
from mlplab.data.base import DataModule
from mlplab.data.seeding import derive_seed
from mlplab.data.table.round_settings import draw_round
from mlplab.interrupts import Interrupted
from mlplab.nn.model import Part
from mlplab.nn.network_ensemble import TableEnsemble
from mlplab.nn.stack import State
from mlplab.training.build import build_module
from mlplab.training.callbacks import StopAt
from mlplab.training.callbacks.base import callbacks_of
from mlplab.training.callbacks.best_weights import BestWeights
from mlplab.training.checkpoints import read_checkpoint, write_checkpoint
from mlplab.training.evaluation import BestModel
from mlplab.training.hardware import Hardware
from mlplab.training.job import Job
from mlplab.training.module import MLPModule
from mlplab.training.network_weights import Candidate, candidates_of
from mlplab.training.recorder import Recorder, RunRecord
from mlplab.training.refitting import fit_further
from mlplab.training.threads import using_threads

log = logging.getLogger(__name__)

RESERVE_SHARE, REPORT_SECONDS = 0.03, 3.0  # for weighing, testing and reporting
MAX_ROUND_SHARE = 0.2  # of the budget
MIN_EPOCHS = 4
STEP_OVERHEAD = 60_000  # what a step costs besides its products, in parameters


def clock_of(job: Job) -> list[Callback]:
    """Return what stops a run's own fit, should that outlast its budget."""
    return [StopAt(deadline=deadline_of(job))] if job.config.budget and job.config.rounds is None else []


def train_rounds(recorder: Recorder, run: RunRecord, first: BestModel) -> list[Candidate]:
    """Train a run's further networks, if it has a budget, and record in its config what the time allowed."""
    config, result = run.job.config, run.result
    if not (config.budget or config.rounds):
        return []
    seconds_per_work = result.train_seconds / work_of(result.parameters, result.epochs)
    rounds = Rounds(run.job, recorder.data, recorder.hardware, first, recorder.say, seconds_per_work)
    found, settings = rounds.train(), config.to_dict()
    for stop in callbacks_of(recorder.trainer, StopAt):
        if stop.epochs:
            settings["callbacks"]["stop"] = {"_target_": "mlplab.training.callbacks.StopAt", "epochs": stop.epochs}
    run.job.folder.write_settings(settings | {"rounds": [each.to_dict() for each in rounds.done]})
    result.train_seconds = round(result.train_seconds + rounds.seconds, 4)
    return found


def deadline_of(job: Job) -> float:
    """Return the time at which training must end."""
    seconds = 60 * (job.config.budget or float("inf"))
    return job.started + seconds * (1 - RESERVE_SHARE) - min(REPORT_SECONDS * job.config.report, seconds / 5)


@dataclass
class Rounds:
    job: Job
    data: DataModule
    hardware: Hardware
    first: BestModel
    say: Callable[[str], object]
    seconds_per_work: float  # of the latest fit
    seconds: float = 0.0
    done: list[RoundConfig] = field(default_factory=list)

    def train(self) -> list[Candidate]:
        """Train the rounds that the config lists, or else as many as the time allows. A signal ends them early."""
        found: list[Candidate] = []
        self.data.fitted_folds = self.first.folds
        try:
            with using_threads(self.hardware.threads):
                for number in count(1):
                    settings, states = self._restore(number) or (self._planned(number), None)
                    if not (settings and (best := self._fit(number, settings, states))):
                        break
                    self.done.append(settings)
                    own = candidates_of(best, f"round {number}")
                    found += [each for each in own if all(outputs.isfinite().all() for outputs in each.outputs)]
        except (Interrupted, KeyboardInterrupt):
            if self.job.config.rounds is not None:
                raise
            self.say("Stopped. Finishing with the networks that are trained; stop again to abort.")
        finally:
            self.data.fitted_folds = None
        return found

    def _file(self, number: int) -> Path:
        return self.job.folder.last_checkpoint.with_name(f"round_{number}.ckpt")

    def _restore(self, number: int) -> tuple[RoundConfig, list[State]] | None:
        """Read a round that an earlier start of this run has trained, and take its time from the budget."""
        listed = self.job.config.rounds
        if not (self.job.resume and self._file(number).exists()) or (listed is not None and number > len(listed)):
            return None
        stored = read_checkpoint(self._file(number))
        self.job = replace(self.job, started=self.job.started - stored["seconds"])
        self.seconds += stored["seconds"]
        return validate(RoundConfig, stored["settings"]), stored["states"]

    def _planned(self, number: int) -> RoundConfig | None:
        if (listed := self.job.config.rounds) is None:
            return self._draw(number)
        return listed[number - 1] if number <= len(listed) else None

    def _draw(self, number: int) -> RoundConfig | None:
        """Draw a round that fits in the time left, with fewer epochs if need be."""
        config, schema = self.job.config, self.first.blueprint.schema
        seconds = min(deadline_of(self.job) - time.time(), MAX_ROUND_SHARE * 60 * (config.budget or 0))
        typed = set(map(key_of, self.job.overrides))
        for attempt in range(10):
            drawn = draw_round(config, schema, derive_seed("round", config.seed, number, attempt), typed)
            with torch.random.fork_rng(devices=[]):
                part = Part(TableEnsemble, _round_config(config, drawn).model.arguments)
                network = replace(self.first.blueprint, network=part).build().network
            epoch_seconds = self.seconds_per_work * work_of(sum(map(torch.numel, network.parameters())), 1)
            epochs = min(drawn.epochs, int(0.85 * seconds / epoch_seconds))
            if epochs >= (MIN_EPOCHS if attempt > 6 else drawn.epochs / 2):
                return drawn.model_copy(update={"epochs": epochs})
        return None

    def _fit(self, number: int, settings: RoundConfig, states: list[State] | None) -> BestModel | None:
        """Train one round, unless its `states` are given. Return None if the time ran out."""
        started, job = time.time(), replace(self.job, config=_round_config(self.job.config, settings))
        module = build_module([job.config], [self.data])
        if states is None:
            if (states := self._trained_states(job, module)) is None:
                return None
            seconds = time.time() - started
            self.seconds += seconds
            self.seconds_per_work = seconds / work_of(module.ensemble.parameters_per_member, settings.epochs)
            if job.config.trainer.to_dict().get("enable_checkpointing", True):
                write_checkpoint(
                    self._file(number), {"settings": settings.to_dict(), "states": states, "seconds": seconds}
                )
            left = max(deadline_of(self.job) - time.time(), 0)
            parameters = module.ensemble.parameters_per_member
            progress = f"Round {number}: {parameters:,} parameters, {settings.epochs} epochs, {seconds:.0f} s"
            log.info("%s", progress)
            self.say(progress + (f"; {left // 60:.0f}:{int(left % 60):02} left" if job.config.rounds is None else ""))
        return BestModel.of(module, dict(enumerate(states)), self.first.folds)

    def _trained_states(self, job: Job, module: MLPModule) -> list[State] | None:
        best, stop = BestWeights("val/loss"), StopAt(deadline=deadline_of(job) if job.config.rounds is None else None)
        fit_further(job, module, self.data, self.hardware, [best, stop], validates=True)
        return None if stop.epochs else [state.weights for state in best.states]


def work_of(parameters: int, epochs: int) -> float:
    return (parameters + STEP_OVERHEAD) * max(epochs, 1)


def _round_config(config: Config, own: RoundConfig) -> Config:
    settings = config.to_dict()
    shared = {key: value for key, value in settings["model"].items() if key != "networks"}
    settings["model"] = shared | {"_target_": "mlplab.nn.network_ensemble.TableEnsemble", "networks": {"": own.model}}
    settings["optimizer"] |= own.optimizer
    settings["trainer"]["max_epochs"] = own.epochs
    return parse_config(settings | {"seed": own.seed})
