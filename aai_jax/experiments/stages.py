"""Trains the stages that a run's systems need, each for the members that lack it."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence

from aai_jax.experiments.experiment import Experiment
from aai_jax.experiments.workdir import Workdir
from aai_jax.models.stage import Stage
from aai_jax.protocol.splits import Fold
from aai_jax.report.display import Display
from aai_jax.report.monitor import Clock, Monitor
from aai_jax.training import engine
from aai_jax.training.checkpoints import Checkpoints
from aai_jax.training.job import Job
from aai_jax.training.member import Member, member_name


@dataclasses.dataclass
class Keeper:
    """Stores each member as it finishes, and passes every event on."""

    workdir: Workdir
    stage: Stage
    monitor: Monitor

    def advanced(self, epochs: dict[Member, float]) -> None:
        self.monitor.advanced(epochs)

    def epoch_ended(self, member: Member) -> None:
        self.monitor.epoch_ended(member)

    def saved(self) -> None:
        self.monitor.saved()

    def finished(self, member: Member) -> None:
        weights = member.best if member.best and member.progress.best_epoch else {}
        self.workdir.save_finished(self.stage.name, member.name, weights, member.progress)
        self.monitor.finished(member)


def epoch_work(experiment: Experiment, stage: Stage, fold: Fold) -> float:
    return float(experiment.prepared.lengths[fold.training].sum()) * stage.cost[0]


def train_members(
    experiment: Experiment, members: Sequence[Member], keeper: Keeper, deadline: float = math.inf
) -> None:
    """Those that have not finished. The others keep the job's shapes as they were."""
    stage, config = keeper.stage, experiment.config
    waiting = {m: epoch_work(experiment, stage, m.fold) for m in members if not m.progress.stopped}
    if not waiting:
        return
    keeper.monitor.begin_stage(stage.name, waiting)
    data = experiment.prepared, experiment.origins.target
    job = Job(
        stage, members, *data, compute=experiment.compute, jitter=config.data.edge_jitter_frames
    )
    checkpoints = Checkpoints(experiment.workdir.folder / "checkpoints" / stage.name)
    engine.train(job, config.engine, checkpoints, keeper, deadline)
    keeper.monitor.end_stage(members)


def train_stages(experiment: Experiment, display: Display) -> None:
    config, workdir = experiment.config, experiment.workdir
    work = {
        stage: sum(
            epoch_work(experiment, stage, fold) * stage.settings(config).epochs
            for fold, seed in experiment.entrants(stage)
            if not workdir.is_finished(stage.name, member_name(fold, seed))
        )
        for stage in experiment.stages
    }
    clock = Clock(sum(work.values()), sum(map(bool, work.values())))
    monitor = Monitor(display, workdir.folder / "tensorboard", clock, experiment.prepared.simulated)
    with contextlib.closing(monitor):
        for stage in filter(work.get, work):
            members = (experiment.member(stage, *own, config) for own in experiment.entrants(stage))
            train_members(experiment, list(filter(None, members)), Keeper(workdir, stage, monitor))
