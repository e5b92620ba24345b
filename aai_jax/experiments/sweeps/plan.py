"""What a sweep will train, checked and estimated before it starts."""

import dataclasses
import functools
import math

import humanize
import jax
import joblib
import numpy as np

from aai_jax.config import SweepConfig
from aai_jax.config.loading import override
from aai_jax.errors import InputError
from aai_jax.experiments.experiment import Experiment
from aai_jax.experiments.stages import epoch_work
from aai_jax.experiments.sweeps.rounds import depends_on
from aai_jax.experiments.sweeps.study import planned_trials
from aai_jax.models.stage import Stage
from aai_jax.models.systems import registered_systems
from aai_jax.protocol.splits import Fold, stable_hash

# Units of `Stage.cost` that a device, or a core, trains in a second: for a first estimate only.
RATES = {"cpu": 4e9, "cuda": 1.5e13, "hopper": 4e13, "tpu": 1.5e13}
BYTES_PER_COST = 6  # Of float32 weights, with the layers that the cost leaves out.
CHECKPOINT_COPIES = 8  # Two checkpoints, each of weights, best weights and two moments.


def check_space(sweep: SweepConfig) -> None:
    if not sweep.space:
        raise InputError("The sweep's space is empty. Give Parameters, as configs/sweep.py does.")
    if not registered_systems(sweep.base.network)[sweep.base.system].stages:
        raise InputError(f"{sweep.base.system} has nothing to tune. Choose another base.system.")
    for parameter in sweep.space:
        for value in parameter.values or (parameter.low, parameter.high):
            override(sweep.base, {parameter.name: value})


@dataclasses.dataclass
class SweepExperiment(Experiment):
    sweep: SweepConfig

    def _validated_on_a_speaker(self, fold: Fold) -> Fold:
        known = np.union1d(fold.training, fold.validation)
        speakers = self.prepared.speakers[known]
        if len(set(speakers)) < 2:
            raise InputError("Too few speakers to validate on one. Use validation='sentences'.")
        chosen = speakers == min(set(speakers), key=lambda name: stable_hash(fold.held_out, name))
        heard = np.isin(self.prepared.sentences[fold.test], self.prepared.sentences[known[~chosen]])
        return Fold(fold.held_out, known[~chosen], known[chosen], fold.test, fold.unseen & ~heard)

    @functools.cached_property
    def folds(self) -> list[Fold]:
        folds = super().folds
        if self.sweep.validation == "speaker":
            return list(map(self._validated_on_a_speaker, folds))
        if not all(len(fold.validation) for fold in folds):
            raise InputError(
                "A sweep needs something to validate on. Give more sentences, a "
                "base.data.validation_share over 0, or validation='speaker'."
            )
        return folds

    @functools.cached_property
    def swept_folds(self) -> list[Fold]:
        """The all-speaker fold, and those asked for."""
        everyone, *others = self.folds
        names = {str(fold.held_out): fold for fold in others}
        for name in set(self.sweep.folds) - set(names):
            raise InputError(f"There is no fold {name}. Choose from {', '.join(names)}.")
        return [everyone, *(names[n] for n in names if n in (self.sweep.folds or names))]

    def variants(self, stage: Stage) -> float:
        """How many versions of the stage the space holds."""
        read = (p for p in self.sweep.space if depends_on(stage, p.name))
        return math.prod(len(parameter.values) or math.inf for parameter in read)

    def members_each(self, stage: Stage, trials: int) -> int:
        """At most, for one fold."""
        return int(min(self.variants(stage), trials))

    def work(self, trials: int) -> float:
        return sum(
            epoch_work(self, stage, fold)
            * stage.settings(self.config).epochs
            * self.members_each(stage, trials)
            for stage in self.stored_system.stages
            for fold in self.swept_folds
        )

    def outlook(self, trials_left: int) -> str:
        sweep, stages, folds = self.sweep, self.stored_system.stages, len(self.swept_folds)
        trials, backend = planned_trials(sweep), self.compute.backend
        members = [f"{folds * self.members_each(stage, trials)} {stage.name}" for stage in stages]
        workers = (
            joblib.cpu_count() * jax.process_count() if backend == "cpu" else len(jax.devices())
        )
        seconds = self.work(trials_left) / (RATES[backend] * workers)
        kept = [
            self.members_each(stage, trials if self.is_reused(stage) else sweep.round_size + 1)
            for stage in stages
        ]
        costs = [stage.cost[0] for stage in stages]
        copies = np.dot(kept, costs) + CHECKPOINT_COPIES * sweep.round_size * max(costs)
        return (
            f"{trials} trials in each of {folds} studies make at most {', '.join(members)} "
            f"members. Expect roughly {humanize.naturaldelta(seconds)} of training, less what "
            f"stops early, and up to {humanize.naturalsize(folds * BYTES_PER_COST * copies)}."
        )

    def is_reused(self, stage: Stage) -> bool:
        """Whether a later trial may need the weights of an earlier one's stage."""
        return stage != self.stored_system.stages[-1] and self.variants(stage) < math.inf
