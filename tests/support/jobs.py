"""Runs the engine directly, on a made-up corpus."""

import json

import jax
import numpy as np

from aai_jax import store
from aai_jax.config import Engine
from aai_jax.features.targets import find_origins, fold_statistics
from aai_jax.kernels.lanes import Compute
from aai_jax.protocol.splits import make_folds
from aai_jax.training import engine
from aai_jax.training.checkpoints import Checkpoints
from aai_jax.training.job import Job
from aai_jax.training.member import Member
from aai_jax.training.slots import Slots
from tests.support.batches import tree_error
from tests.support.corpora import TINY


class Deaf:
    def advanced(self, epochs): ...

    def epoch_ended(self, member): ...

    def saved(self): ...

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


def train(job, folder, listener=None, deadline=np.inf, **settings):
    checkpoints = Checkpoints(folder / "checkpoints")
    engine.train(job, Engine(**settings), checkpoints, listener or Deaf(), deadline)
    return job.members


def states_after(job, capacity, step_counts):
    slots = Slots(job, capacity)
    slots.seat(job.members)
    plans = {
        slot: slots.addressed(slot, m, np.concatenate([job.planners[m].epoch(e) for e in range(3)]))
        for slot, m in slots.members.items()
    }
    for first, last in zip((0, *step_counts), step_counts, strict=False):
        slots.train(slots.chunk({slot: tables[first:last] for slot, tables in plans.items()}))
        slots.download()
        yield [member.state for member in job.members]


def assert_agree_after_steps(got, wanted, tolerance):
    """Now and then rounding flips one ReLU, and that member's weights then part by about 1e-3."""
    errors = list(map(tree_error, got, wanted))
    assert min(errors) < tolerance
    assert max(errors) < 1e-2


def stored(path):
    """A file of weights, without the clock time in its progress."""
    arrays = store.read_arrays(path)
    if "progress" in arrays:
        arrays["progress"] = json.dumps(json.loads(arrays["progress"].item()) | {"seconds": 0})
    return arrays


def identical(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))
