"""A sweep, from a folder of recordings to a ranked table, a plot and the best config."""

import contextlib
import dataclasses
import functools
import math
import pprint
import time
from pathlib import Path
from typing import Any

import numpy as np

from aai_jax import files
from aai_jax.config import SweepConfig
from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.evaluation.results import summarise, versions
from aai_jax.evaluation.scoring import Scorer
from aai_jax.experiments.hardware import describe_devices
from aai_jax.experiments.run import prepare_and_report, with_systems_spelt_out
from aai_jax.experiments.sweeps.plan import SweepExperiment, check_space
from aai_jax.experiments.sweeps.rounds import Entry, train_round
from aai_jax.experiments.sweeps.study import Study, Trial, planned_trials, write_journal
from aai_jax.experiments.workdir import Workdir
from aai_jax.kernels.backend import choose_compute
from aai_jax.protocol.splits import by_speaker
from aai_jax.report import sweep as report
from aai_jax.report.display import Display
from aai_jax.report.monitor import Clock, Monitor
from aai_jax.training.engine import OutOfTimeError
from aai_jax.training.member import fold_name

FORMAT_VERSION = 1
LEDGER, JOURNAL, PLOT, BEST_CONFIG = "sweep.json", "studies.log", "sweep.png", "best_config.py"
CONFIG_FILE = '''"""The best trial of a sweep's all-speaker study{label}."""

from aai_jax.config import Config

SETTINGS = {settings}


def get_config() -> Config:
    return Config.model_validate(SETTINGS)
'''


class _Sweep:
    def __init__(self, experiment: SweepExperiment) -> None:
        self._experiment, self.folder = experiment, experiment.workdir.folder
        ledger = self.folder / LEDGER
        stored = files.read_json(ledger, FORMAT_VERSION)["studies"] if ledger.exists() else {}
        self.studies = {}
        for fold in experiment.folds:  # Also those that are not asked for now, to keep them.
            trials = [Trial(**trial) for trial in stored.get(fold_name(fold), {}).get("trials", [])]
            if trials or fold in experiment.swept_folds:
                self.studies[fold] = Study(fold_name(fold), experiment.sweep, trials)

    def record(self) -> dict[str, Any]:
        return {
            "simulated": self._experiment.prepared.simulated,
            "config": self._experiment.sweep.model_dump(mode="json"),
            "versions": versions(),
            "hardware": describe_devices(),
            "studies": {
                study.name: {
                    "held_out": fold.held_out,
                    "best": study.best and study.best.number,
                    "trials": list(map(dataclasses.asdict, study.trials)),
                }
                for fold, study in self.studies.items()
            },
        }

    def save(self) -> None:
        files.write_json(self.folder / LEDGER, FORMAT_VERSION, self.record())
        write_journal(self.folder / JOURNAL, self.studies.values())

    def _entries(self, *, running: bool) -> list[Entry]:
        """The trials that are running, or each study's best."""
        return [
            Entry(self._experiment, fold, study, trial)
            for fold, study in self.studies.items()
            for trial in (study.running if running else filter(None, [study.best]))
        ]

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._experiment.prepared, self._experiment.origins, self._experiment.compute)

    def _score_new_leaders(self) -> None:
        """Only once validation has chosen them, and nothing reads these scores back."""
        prepared = self._experiment.prepared
        for entry in self._entries(running=False):
            if entry.trial.held_out is None and len(entry.fold.test):
                weights = entry.weights(entry.system.stages) or {}
                scores = self._scorer.of_fold(entry.system, weights, entry.fold)[None]
                tested = by_speaker([entry.fold], prepared.speakers)
                entry.trial.held_out = summarise(scores, tested, prepared.channels)

    def _discard_losers(self, *, ended: bool) -> None:
        experiment = self._experiment
        kept = self._entries(running=False) + self._entries(running=True)
        for place, stage in enumerate(experiment.stored_system.stages):
            if ended or not experiment.is_reused(stage):
                names = {entry.name(entry.system.stages[place]) for entry in kept}
                experiment.workdir.keep_only(stage.name, names)

    def trials_left(self) -> int:
        studies = (self.studies[fold] for fold in self._experiment.swept_folds)
        done = min(len(study.trials) - len(study.running) for study in studies)
        return max(planned_trials(self._experiment.sweep) - done, 0)

    def search(self, display: Display, deadline: float) -> None:
        experiment = self._experiment
        clock = Clock(experiment.work(self.trials_left()), len(experiment.stored_system.stages))
        monitor = Monitor(
            display, self.folder / "tensorboard", clock, experiment.prepared.simulated
        )
        with contextlib.closing(monitor):
            while entries := [
                Entry(experiment, fold, self.studies[fold], trial)
                for fold in experiment.swept_folds
                for trial in self.studies[fold].open_round()
            ]:
                self.save()
                train_round(entries, monitor, self.save, deadline)
                self._score_new_leaders()
                self.save()
                self._discard_losers(ended=False)
                display.say(report.round_line(self.record(), self.trials_left()))
        self._discard_losers(ended=True)

    def write_best_config(self) -> bool:
        experiment = self._experiment
        best = [e for e in self._entries(running=False) if e.fold.held_out is None]
        for entry in best:
            settings = entry.config.model_dump() | {"systems": experiment.sweep.base.systems}
            speakers = np.unique(experiment.prepared.speakers).tolist()
            settings["tuned_on"] = tuple(dict.fromkeys([*entry.config.tuned_on, *speakers]))
            label = ", on simulated speech" * experiment.prepared.simulated
            text = CONFIG_FILE.format(
                label=label, settings=pprint.pformat(settings, sort_dicts=False)
            )
            with files.atomically(self.folder / BEST_CONFIG) as partial:
                partial.write_text(text, encoding="utf-8")
        return bool(best)


def run(
    config: SweepConfig, corpus: Corpus, folder: Path, display: Display, notice: str = ""
) -> dict[str, Any]:
    """Runs the trials that the work folder lacks, and gives what sweep.json holds."""
    deadline = time.monotonic() + (60 * config.minutes or math.inf)
    base, workdir = with_systems_spelt_out(config.base), Workdir(folder)
    check_space(config)
    workdir.check(config)
    prepared = prepare_and_report(corpus, base, display)
    compute = choose_compute(base.engine.precision, base.engine.kernels)
    experiment = SweepExperiment(base, prepared, workdir, compute, config)
    folds = experiment.swept_folds  # A wrong name is refused before anything is written.
    with workdir.claim(config, prepared.fingerprint), display.logging_to(folder / "train.log"):
        sweep = _Sweep(experiment)
        display.say(experiment.outlook(sweep.trials_left()))
        try:
            sweep.search(display, deadline)
        except OutOfTimeError:
            display.say(
                f"The time is up with {sweep.trials_left()} trials left in each of {len(folds)} "
                "studies. The same command goes on from here."
            )
        display.clear_status()
        record = sweep.record()
        if not sweep.write_best_config():
            cure = "Run it again to go on" if sweep.trials_left() else "Lower the learning rates"
            raise InputError(f"No trial on all speakers in {folder} is complete. {cure}.")
        report.draw(record, folder / PLOT)
        for part in filter(None, [notice, *report.tables(record)]):
            display.say(part)
        display.say(f"Trials: {folder / LEDGER}, and {PLOT} and {JOURNAL} beside it.")
        display.say(f"To train the best: aai train --config={folder / BEST_CONFIG}")
    return record
