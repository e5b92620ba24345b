"""One member's step and validation, as pure functions. The programs map them over slots."""

import dataclasses
import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from aai_jax.kernels.lanes import Compute, Grid, lane_after_lane
from aai_jax.kernels.noise import Noise, derive
from aai_jax.models.losses import Term
from aai_jax.models.stage import Batch, Encodings, Stage, Update, Weights, in_millimetres
from aai_jax.protocol import metrics
from aai_jax.training.batches import DeviceCorpus, Table, assemble
from aai_jax.training.packing import WHOLE_UTTERANCE_LANES, Column

Scalar = Float[Array, ""]
Sums = dict[str, tuple[Scalar, Scalar]]

DATA = "data"  # The mesh's axis over which a batch is shared out.


class State(NamedTuple):
    """What a step changes: the trained parts, and Adam's moments and count of steps."""

    trained: Weights
    first_moment: Weights
    second_moment: Weights
    steps: Any


class Knobs(NamedTuple):
    """Values that differ between members. They are inputs, so a change compiles nothing."""

    key: Any
    learning_rate: Any
    dropout: Any
    weight_decay: Any
    decoupled_weight_decay: Any
    loss_weights: dict[str, Any]


class Cache(NamedTuple):
    """Encodings of every slot's utterances, as rows that the tables point to."""

    frames: Encodings
    utterances: Encodings

    @classmethod
    def of_batch(cls, encodings: Encodings) -> "Cache":
        return cls(
            {name: lane_after_lane(value) for name, value in encodings.items() if value.ndim > 2},
            {name: value for name, value in encodings.items() if value.ndim == 2},
        )


class Shared(NamedTuple):
    """What all slots of a device read."""

    corpus: DeviceCorpus
    cache: Cache | None  # Without one, the frozen parts run in every step.


def _part(table: Table, index: Array, lanes: int) -> Table:
    """The utterances of one group of lanes, as a batch of their own."""
    group, lane = jnp.divmod(table[:, Column.LANE], lanes)
    return jnp.where(group[:, None] == index, table.at[:, Column.LANE].set(lane), 0)


def _own(update: Update, weights: Weights) -> Weights:
    return {part: weights[part] for part in update.parts or weights}


def _adam(update: Update, state: State, gradient: Weights, knobs: Knobs) -> State:
    """The new state of the update's parts."""
    trained, gradient, *moments = (_own(update, own) for own in (state[0], gradient, *state[1:3]))
    gradient = optax.tree.add_scale(gradient, knobs.weight_decay, trained)
    before = optax.ScaleByAdamState(state.steps, *moments)
    change, (steps, first, second) = optax.scale_by_adam(*update.betas).update(gradient, before)
    decay = knobs.decoupled_weight_decay + update.weight_decay
    change = optax.tree.add_scale(change, decay, trained)
    return State(optax.tree.add_scale(trained, -knobs.learning_rate, change), first, second, steps)


@dataclasses.dataclass(frozen=True)
class Step:
    stage: Stage
    grid: Grid
    compute: Compute
    sharded: bool = False  # The table then has `grid.lanes` for each device along DATA.

    def batch(self, corpus: DeviceCorpus, frozen: Weights, table: Table) -> Batch:
        return assemble(corpus, table, self.grid, self.compute, frozen["statistics"])

    def init(self, key: PRNGKeyArray, inherited: Weights, corpus: DeviceCorpus) -> Weights:
        nothing = jnp.zeros((self.grid.utterances, len(Column)), jnp.int32)
        return self.stage.init(key, inherited, self.batch(corpus, inherited, nothing))

    def encode(self, corpus: DeviceCorpus, frozen: Weights, table: Table) -> Cache:
        return Cache.of_batch(self.stage.encode(frozen, self.batch(corpus, frozen, table)))

    def _inputs(self, shared: Shared, frozen: Weights, table: Table) -> tuple[Batch, Encodings]:
        batch = self.batch(shared.corpus, frozen, table)
        if shared.cache is None:
            return batch, self.stage.encode(frozen, batch)
        frames, utterances = shared.cache
        row, place = table[:, Column.CACHED_ROW], table[:, Column.CACHED_PLACE]
        encodings = {name: batch.lanes.gather(rows, row) for name, rows in frames.items()}
        return batch, encodings | {name: rows[place] for name, rows in utterances.items()}

    def losses(
        self,
        trained: Weights,
        frozen: Weights,
        knobs: Knobs,
        shared: Shared,
        table: Table,
        counts: dict[str, Scalar] | None = None,
    ) -> tuple[list[Scalar], Sums]:
        """One for each update. For part of a batch, `counts` are the whole's, to divide by."""
        noise = Noise(derive(knobs.key, table[:, Column.IDENTITY]), knobs.dropout)
        terms, _ = self.stage.loss(frozen | trained, *self._inputs(shared, frozen, table), noise)
        sums = {name: (term.total.sum(), term.weight.sum()) for name, term in terms.items()}
        weighted = {
            name: weight * sums[name][0] / jnp.maximum(counts[name] if counts else sums[name][1], 1)
            for name, weight in knobs.loss_weights.items()
        }
        chosen = ([weighted[name] for name in u.terms or weighted] for u in self.stage.updates)
        return [jnp.stack(own).sum() for own in chosen], sums

    def loss(self, *arguments: Any) -> tuple[Scalar, Sums]:
        """The first update's."""
        losses, sums = self.losses(*arguments)
        return losses[0], sums

    def _differentiate(self, trained: Weights, *others: Any) -> tuple[Weights, Sums]:
        """Each part's gradient is that of its own update's loss."""
        losses, pull_back, sums = jax.vjp(lambda w: self.losses(w, *others), trained, has_aux=True)
        gradient: Weights = {}
        for update, seeds in zip(self.stage.updates, np.eye(len(losses), dtype="f4"), strict=True):
            gradient |= _own(update, *pull_back(list(seeds)))
        return gradient, sums

    @property
    def one_pass(self) -> "Step":
        """What is differentiated at once. A CPU takes a lane at a time, which fits its caches,
        but a recurrence needs all lanes for its products to pay."""
        lanes = 1 if self.compute.backend == "cpu" and not self.stage.padded else self.grid.lanes
        return dataclasses.replace(self, grid=self.grid._replace(lanes=lanes))

    def gradient(
        self, trained: Weights, frozen: Weights, knobs: Knobs, shared: Shared, table: Table
    ) -> tuple[Weights, Sums]:
        of_part = functools.partial(self.one_pass._differentiate, trained, frozen, knobs, shared)
        if self.one_pass == self and not self.sharded:
            return of_part(table)
        axes = (DATA,) * self.sharded
        if self.sharded:
            table = _part(table, jax.lax.axis_index(DATA), self.grid.lanes)
        _, sums = self.loss(trained, frozen, knobs, shared, table)  # Only its counts get computed.
        counts = jax.lax.psum({name: count for name, (_, count) in sums.items()}, axes)
        if self.one_pass == self:
            return jax.lax.psum(of_part(table, counts), axes)

        def add_lane(lane: Array, total: tuple[Weights, Sums]) -> tuple[Weights, Sums]:
            return optax.tree.add(total, of_part(_part(table, lane, 1), counts))

        nothing = optax.tree.zeros_like((trained, sums))
        return jax.lax.psum(jax.lax.fori_loop(0, self.grid.lanes, add_lane, nothing), axes)

    def update(
        self, state: State, frozen: Weights, knobs: Knobs, shared: Shared, table: Table
    ) -> tuple[State, Sums]:
        knobs = knobs._replace(key=derive(knobs.key, state.steps))
        gradient, sums = self.gradient(state.trained, frozen, knobs, shared, table)
        parts = (_adam(update, state, gradient, knobs) for update in self.stage.updates)
        *trees, steps = zip(*parts, strict=True)
        trained, first, second = (functools.reduce(operator.or_, own) for own in trees)
        trained = self.stage.after_step(state.trained, trained, steps[0])
        return State(trained, first, second, steps[0]), sums

    def validate(
        self, trained: Weights, frozen: Weights, shared: Shared, table: Table
    ) -> dict[str, Term]:
        """Each utterance's loss terms without noise, and its scores if the stage watches them."""
        if self.stage.padded and len(table) > (lanes := WHOLE_UTTERANCE_LANES):
            narrow = dataclasses.replace(self, grid=Grid(self.grid.tiles, lanes, lanes))
            return narrow.validate(trained, frozen, shared, table[:lanes])
        batch, encodings = self._inputs(shared, frozen, table)
        terms, output = self.stage.loss(frozen | trained, batch, encodings, None)
        if self.stage.watches == "loss":
            return terms
        predicted, measured = (in_millimetres(x, frozen["statistics"]) for x in (output, batch.ema))
        real = (batch.lanes.lengths > 0).astype(jnp.float32)
        rmse, pcc = (f(predicted, measured, batch.lanes) for f in (metrics.rmse, metrics.pcc))
        scores = {
            "rmse_mm": batch.channel_mean(rmse),
            "pcc": jnp.nan_to_num(jnp.nanmean(pcc, axis=-1)),
        }
        return terms | {name: Term(score, real) for name, score in scores.items()}
