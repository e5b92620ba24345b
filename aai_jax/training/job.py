"""A stage's work for a list of members: their batches, shapes and need of memory."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from aai_jax.config import PaddedTraining
from aai_jax.features.prepared import Prepared
from aai_jax.kernels.lanes import Compute, Grid
from aai_jax.models.stage import Stage, Weights, reads_ssl
from aai_jax.protocol.splits import stable_hash
from aai_jax.training.batches import DeviceCorpus
from aai_jax.training.capacity import Needs, tree_bytes
from aai_jax.training.member import Member
from aai_jax.training.packing import Column, common_grid, padded_compute
from aai_jax.training.planner import Planner
from aai_jax.training.step import Cache, Knobs, Shared, State, Step

WEIGHT_COPIES = 8  # Trained, best, two moments, the gradient, and some for updating them.


def _shapes(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


def _crop(member: Member) -> int:
    own = member.settings
    return (own if isinstance(own, PaddedTraining) else PaddedTraining()).crop_frames


@functools.partial(jax.jit, static_argnums=(0, 1))
def _init(step: Step, corpus: DeviceCorpus, key: jax.Array, inherited: Weights) -> Weights:
    blank = jax.tree.map(jnp.zeros_like, corpus)
    return step.init(jax.random.key(key), inherited, blank)


class Job:
    """Give it finished members too: shapes, and so rounding, then stay the same on resuming."""

    def __init__(
        self,
        stage: Stage,
        members: Sequence[Member],
        prepared: Prepared,
        origins: Float[np.ndarray, "utterance channel"],
        *,
        compute: Compute,
        jitter: int,
    ) -> None:
        self.stage, self.members = stage, members
        ssl = reads_ssl(members[0].inherited["statistics"])
        self.corpus = DeviceCorpus.of(prepared, origins, ssl=ssl, phones=stage.reads_phones)
        self.keys = {m: stable_hash(stage.name, m.fold.held_out, m.seed) for m in members}
        self.planners = {
            member: Planner(
                prepared,
                member.fold,
                seed=self.keys[member],
                batch_size=member.settings.batch_size,
                gap=stage.gap,
                jitter=jitter,
                fixed_edges=bool(stage.starts_from),
                crop=_crop(member) if stage.padded else None,
            )
            for member in members
        }
        training = [planner.packing for planner in self.planners.values()]
        grid = common_grid([*training, *(p.validation_packing for p in self.planners.values())])
        self.step = Step(stage, grid, padded_compute(compute) if stage.padded else compute)
        self.training_tiles = common_grid(training).tiles  # Crops need fewer than validation.
        self._table = jax.ShapeDtypeStruct((self.step.grid.utterances, len(Column)), np.int32)

    def knobs(self, member: Member) -> Knobs:
        knobs = member.knobs(self.keys[member])
        idle = self.stage.idle_terms(member.settings, member.progress.epochs)
        return knobs._replace(loss_weights=knobs.loss_weights | dict.fromkeys(idle, np.float32(0)))

    def _init_arguments(self, member: Member) -> tuple[Any, ...]:
        """No weight depends on the batch or the route, and the CPU's is the quickest to trace."""
        step = Step(self.stage, Grid(1, 1, 1), Compute())
        return step, _shapes(self.corpus), np.uint32(self.keys[member]), member.inherited

    def start(self, member: Member) -> None:
        """Gives the member its first weights, unless it has some."""
        if member.state is None:
            member.best = jax.device_get(_init(*self._init_arguments(member)))
            zeros = jax.tree.map(np.zeros_like, member.best)
            member.state = State(member.best, zeros, zeros, np.zeros((), np.int32))

    @functools.cached_property
    def trained(self) -> Weights:
        """The shapes of a member's."""
        return _init.eval_shape(*self._init_arguments(self.members[0]))

    @functools.cached_property
    def encodings(self) -> Cache:
        """The shapes of one batch's."""
        return jax.eval_shape(self.step.encode, self.corpus, self.members[0].inherited, self._table)

    @functools.cached_property
    def cached_batches(self) -> int:
        return max(len(planner.everything) for planner in self.planners.values())

    @functools.cached_property
    def validation_batches(self) -> int:
        return max(len(planner.validation) for planner in self.planners.values())

    def needs(self, *, cache: bool) -> Needs:
        """An upper estimate: what the backward pass keeps, before the compiler fuses any away."""
        member, compute = self.members[0], Compute(self.step.compute.dtype)
        grid = self.step.one_pass.grid._replace(tiles=self.training_tiles)
        step = dataclasses.replace(self.step, grid=grid, compute=compute)  # Quicker to trace.

        def kept(trained: Weights, *others: Any) -> Any:
            return jax.vjp(lambda own: step.loss(own, *others), trained, has_aux=True)[1]

        trained, shared = self.trained, Shared(self.corpus, self.encodings)
        arguments = trained, member.inherited, self.knobs(member), shared, self._table
        activations = tree_bytes(jax.eval_shape(kept, *arguments))
        weights = WEIGHT_COPIES * tree_bytes(trained) + tree_bytes(member.inherited)
        batch = tree_bytes(self.encodings) if cache else 0
        return Needs(
            tree_bytes(self.corpus), activations + weights, batch and batch * self.cached_batches
        )
