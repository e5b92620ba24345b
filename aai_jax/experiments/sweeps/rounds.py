"""Trains one round of every fold's trials, stage by stage. Trials share the stages that they do
not change, and those of equal shapes are members of one job."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Sequence

from aai_jax.config import Config
from aai_jax.config.loading import override
from aai_jax.experiments.experiment import Experiment
from aai_jax.experiments.stages import Keeper, train_members
from aai_jax.experiments.sweeps.study import Study, Trial
from aai_jax.models.stage import Stage, Weights
from aai_jax.models.systems import System, registered_systems
from aai_jax.protocol.splits import Fold
from aai_jax.report.monitor import Monitor
from aai_jax.training.member import Member, member_name
from aai_jax.training.schedule import Progress


def depends_on(stage: Stage, field: str) -> bool:
    return any(earlier.reads(field) for earlier in stage.ancestry())


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """A trial in its fold."""

    experiment: Experiment
    fold: Fold
    study: Study
    trial: Trial

    @functools.cached_property
    def config(self) -> Config:
        return override(self.experiment.config, self.trial.values)

    @property
    def system(self) -> System:
        return registered_systems(self.config.network)[self.config.system]

    def variant(self, stage: Stage) -> str:
        values = {name: v for name, v in self.trial.values.items() if depends_on(stage, name)}
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]

    def name(self, stage: Stage) -> str:
        return member_name(self.fold, self.config.seeds[0], self.variant(stage))

    def weights(self, stages: Sequence[Stage]) -> Weights | None:
        return self.experiment.weights(stages, self.fold, self.config.seeds[0], self.variant)

    def member(self, stage: Stage) -> Member | None:
        return self.experiment.member(
            stage, self.fold, self.config.seeds[0], self.config, self.variant
        )


def _curve(progress: Progress) -> list[float]:
    return [epoch["validation/rmse_mm"] for epoch in progress.history]


@dataclasses.dataclass
class _Judge(Keeper):
    """Follows the trials' last stage, and prunes."""

    entries: Sequence[Entry]
    save: Callable[[], None]

    def epoch_ended(self, member: Member) -> None:
        super().epoch_ended(member)
        for entry in (entry for entry in self.entries if entry.name(self.stage) == member.name):
            entry.trial.curve = _curve(member.progress)
            if not member.progress.stopped and entry.study.should_prune(
                entry.trial, member.settings.epochs
            ):
                member.progress.stopped = "pruned"

    def saved(self) -> None:
        super().saved()
        self.save()


def _conclude(entry: Entry) -> None:
    stage, workdir, trial = entry.system.stages[-1], entry.experiment.workdir, entry.trial
    trial.state, trial.curve = "diverged", []
    if progress := workdir.finished_progress(stage.name, entry.name(stage)):
        trial.curve = _curve(progress)
        if progress.stopped != "diverged":
            trial.state = "pruned" if progress.stopped == "pruned" else "complete"


def train_round(
    entries: Sequence[Entry], monitor: Monitor, save: Callable[[], None], deadline: float
) -> None:
    """Leaves each trial with its state and curve. `save` is called with each checkpoint."""
    experiment = entries[0].experiment
    for stages in zip(*(entry.system.stages for entry in entries), strict=True):
        distinct = {e.name(stage): (e, stage) for e, stage in zip(entries, stages, strict=True)}
        jobs: dict[tuple[Stage, int], list[Member]] = {}
        for entry, stage in distinct.values():
            if member := entry.member(stage):
                jobs.setdefault((stage, member.settings.batch_size), []).append(member)
        for (stage, _), members in jobs.items():
            last = stage.name == entries[0].system.stages[-1].name
            judge = _Judge(experiment.workdir, stage, monitor, entries if last else (), save)
            train_members(experiment, members, judge, deadline)
    for entry in entries:
        _conclude(entry)
