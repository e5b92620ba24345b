"""One fold's search. It hears nothing but that fold's own validation RMSE.

Trials come in rounds, and proposals and pruning draw on earlier rounds only. Which trial of a round
ends first depends on the other folds, and so on this fold's held-out speaker; that never matters.
"""

import dataclasses
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna import distributions, samplers
from optuna.storages import journal
from optuna.trial import FrozenTrial, TrialState

from aai_jax import files
from aai_jax.config import Parameter, SweepConfig
from aai_jax.config.loading import flatten
from aai_jax.protocol.splits import stable_hash

STATES = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
}
RANDOM_TRIALS = 6  # Before TPE trusts its model.
WARM_UP_SHARE = 0.1  # Of the epochs, before a trial can be pruned.

optuna.logging.set_verbosity(optuna.logging.WARNING)


@dataclasses.dataclass
class Trial:
    """Plain values, so that it is stored as JSON."""

    number: int
    values: dict[str, Any]
    state: Literal["running", "complete", "pruned", "diverged"] = "running"
    curve: list[float] = dataclasses.field(default_factory=list)  # Validation RMSE, by epoch.
    held_out: dict[str, Any] | None = None  # Scores, if it was ever its fold's best.

    @property
    def rmse_mm(self) -> float:
        return min(self.curve, default=math.inf)


def _distribution(parameter: Parameter, default: Any) -> distributions.BaseDistribution:
    low, high = parameter.low, parameter.high
    if low is None or high is None:
        return distributions.CategoricalDistribution(parameter.values)
    if isinstance(default, int):
        return distributions.IntDistribution(int(low), int(high), log=parameter.log)
    return distributions.FloatDistribution(low, high, log=parameter.log)


def planned_trials(sweep: SweepConfig) -> int:
    """A grid ends when it has been covered."""
    points = math.prod(len(parameter.values) for parameter in sweep.space)
    return min(points, sweep.trials) if sweep.search == "grid" else sweep.trials


class Study:
    """Its list of trials is the record. Optuna's study is made from it whenever it is needed."""

    def __init__(self, name: str, sweep: SweepConfig, trials: Iterable[Trial] = ()) -> None:
        self.name, self.trials, self._sweep = name, list(trials), sweep
        fields = flatten(sweep.base.model_dump())
        self._space = {p.name: _distribution(p, fields[p.name]) for p in sweep.space}

    @property
    def running(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state == "running"]

    @property
    def best(self) -> Trial | None:
        complete = (trial for trial in self.trials if trial.state == "complete")
        return min(complete, key=lambda trial: trial.rmse_mm, default=None)

    def _frozen(self, trial: Trial) -> FrozenTrial:
        return optuna.trial.create_trial(
            state=STATES[trial.state],
            value=trial.rmse_mm if trial.state in ("complete", "pruned") else None,
            params=trial.values,
            distributions=self._space,
            intermediate_values=dict(enumerate(trial.curve, 1)),
        )

    def in_optuna(self, **options: Any) -> optuna.Study:
        study = optuna.create_study(study_name=self.name, direction="minimize", **options)
        study.add_trials(map(self._frozen, self.trials))
        return study

    def _sampler(self) -> samplers.BaseSampler:
        sweep = self._sweep
        if sweep.search == "grid":
            return samplers.GridSampler({p.name: p.values for p in sweep.space}, seed=sweep.seed)
        seed = stable_hash(sweep.seed, len(self.trials))
        if sweep.search == "random":
            return samplers.RandomSampler(seed)
        return samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True)

    def open_round(self) -> list[Trial]:
        """The trials that were left running, or else new ones."""
        left = planned_trials(self._sweep) - len(self.trials)
        for _ in range(0 if self.running else min(left, self._sweep.round_size)):
            values = self.in_optuna(sampler=self._sampler()).ask(self._space).params
            self.trials.append(
                Trial(len(self.trials), {name: values[name] for name in self._space})
            )
        self._earlier = self.in_optuna()
        return self.running

    def should_prune(self, trial: Trial, epochs: int) -> bool:
        """If its best so far is worse than the median of the complete trials at this epoch."""
        warm_up = math.ceil(WARM_UP_SHARE * epochs)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=warm_up)
        return self._sweep.prune and pruner.prune(self._earlier, self._frozen(trial))


def write_journal(path: Path, studies: Iterable[Study]) -> None:
    """For optuna-dashboard."""
    with files.atomically(path) as partial:
        name = os.fspath(partial)
        backend = journal.JournalFileBackend(name, journal.JournalFileOpenLock(name))
        storage = journal.JournalStorage(backend)
        for study in studies:
            study.in_optuna(storage=storage)
