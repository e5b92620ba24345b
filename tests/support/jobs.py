"""Runs the engine directly, on a made-up corpus."""

import jax
import numpy as np

from aai_jax.config import Engine
from aai_jax.features.targets import find_origins, fold_statistics
from aai_jax.kernels.lanes import Compute
from aai_jax.protocol.splits import make_folds
from aai_jax.training import engine
from aai_jax.training.checkpoints import Checkpoints
from aai_jax.training.job import Job
from aai_jax.training.member import Member
from tests.support.corpora import TINY


class Deaf:
    def advanced(self, epochs): ...

    def epoch_ended(self, member): ...

    def finished(self, member): ...


def make_job(
    prepared, stage, held_out=("F01", "F02", "M01"), config=TINY, compute=None, **settings
):
    """Earlier stages are left as they start."""
    origins = find_origins(prepared, config.data)
    folds = {f.held_out: f for f in make_folds(prepared.speakers, prepared.sentences, 0.1)}
    inherited = {}
    for earlier in stage.starts_from:
        job = make_job(prepared, earlier, ["F02"], config)
        job.start(member := job.members[0])
        inherited |= member.inherited | member.best
    members = [
        Member(
            folds[speaker],
            0,
            stage.settings(config).model_copy(update=settings),
            stage.loss_weights(config),
            inherited | {"statistics": fold_statistics(prepared, origins, folds[speaker].training)},
        )
        for speaker in held_out
    ]
    return Job(stage, members, prepared, origins.target, compute=compute or Compute(), jitter=20)


def train(job, folder, listener=None, **settings):
    engine.train(job, Engine(**settings), Checkpoints(folder / "checkpoints"), listener or Deaf())
    return job.members


def identical(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))
