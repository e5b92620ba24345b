"""Trains the stages that a run's systems need, each for the members that lack it."""

import contextlib
import dataclasses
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
class _Keeper:
    """Stores each member as it finishes, and passes every event on."""

    workdir: Workdir
    stage: Stage
    monitor: Monitor

    def advanced(self, epochs: dict[Member, float]) -> None:
        self.monitor.advanced(epochs)

    def epoch_ended(self, member: Member) -> None:
        self.monitor.epoch_ended(member)

    def finished(self, member: Member) -> None:
        weights = member.best if member.best and member.progress.best_epoch else {}
        self.workdir.save_finished(self.stage.name, member.name, weights, member.progress)
        self.monitor.finished(member)


def _epoch_work(experiment: Experiment, stage: Stage, fold: Fold) -> float:
    return float(experiment.prepared.lengths[fold.training].sum()) * stage.cost[0]


def members_of(experiment: Experiment, stage: Stage) -> list[Member]:
    """Those whose earlier stages gave weights, finished or not."""
    config, workdir, members = experiment.config, experiment.workdir, []
    for fold, seed in experiment.entrants(stage):
        if inherited := experiment.weights(stage.ancestry()[:-1], fold, seed):
            member = Member(
                fold, seed, stage.settings(config), stage.loss_weights(config), inherited
            )
            if workdir.is_finished(stage.name, member.name):
                member.progress = workdir.load_finished(stage.name, member.name)[1]
            members.append(member)
    return members


def make_job(experiment: Experiment, stage: Stage, members: Sequence[Member]) -> Job:
    data = experiment.prepared, experiment.origins.target
    jitter = experiment.config.data.edge_jitter_frames
    return Job(stage, members, *data, compute=experiment.compute, jitter=jitter)


def train_stages(experiment: Experiment, display: Display) -> None:
    config, workdir = experiment.config, experiment.workdir
    work = {
        stage: sum(
            _epoch_work(experiment, stage, fold) * stage.settings(config).epochs
            for fold, seed in experiment.entrants(stage)
            if not workdir.is_finished(stage.name, member_name(fold, seed))
        )
        for stage in experiment.stages
    }
    clock = Clock(sum(work.values()), sum(map(bool, work.values())))
    monitor = Monitor(display, workdir.folder / "tensorboard", clock, experiment.prepared.simulated)
    with contextlib.closing(monitor):
        for stage in filter(work.get, work):
            members = members_of(experiment, stage)
            waiting = [member for member in members if not member.progress.stopped]
            if not waiting:
                continue
            monitor.begin_stage(
                stage.name, {m: _epoch_work(experiment, stage, m.fold) for m in waiting}
            )
            checkpoints = Checkpoints(workdir.folder / "checkpoints" / stage.name)
            job, keeper = make_job(experiment, stage, members), _Keeper(workdir, stage, monitor)
            engine.train(job, config.engine, checkpoints, keeper)
            monitor.end_stage(members)
