"""Scores a system on held-out speakers, utterance by utterance."""

import functools
import timeit
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from aai_jax.evaluation.parameters import Watched
from aai_jax.features.prepared import Prepared
from aai_jax.features.targets import Origins
from aai_jax.kernels.lanes import Compute, Grid
from aai_jax.models import floors
from aai_jax.models.stage import Weights, in_millimetres
from aai_jax.models.systems import System
from aai_jax.protocol import metrics
from aai_jax.protocol.channels import FRAME_RATE
from aai_jax.protocol.splits import Fold
from aai_jax.training.batches import DeviceCorpus, Table, assemble, raw_batch
from aai_jax.training.packing import (
    Column,
    Tables,
    common_grid,
    occupied,
    pack,
    padded_compute,
    padded_packing,
    size_packing,
)
from aai_jax.training.planner import speech_spans

BATCH_SIZE = 12  # One lane, which wastes little on a small test set.
MEASURES = ("rmse_mm", "absolute_rmse_mm", "pcc")

Indices = Int[np.ndarray, " utterance"]
Scores = Float[np.ndarray, "utterance 3 channel"]  # The middle axis follows MEASURES.


class Layout(NamedTuple):
    grid: Grid
    compute: Compute


@functools.partial(jax.jit, static_argnums=(0, 1))
def _score_batch(
    system: System,
    layout: Layout,
    weights: Weights,
    corpus: DeviceCorpus,
    postures: Float[Array, "_ channel"],
    table: Table,
) -> tuple[Float[Array, "place 3 channel"], int]:
    """And how many parameters predicted, which only tracing shows."""
    statistics, watched = weights["statistics"], Watched(weights)
    corpus = corpus if system.reads_phones else corpus._replace(phones=None)
    batch = assemble(corpus, table, *layout, statistics)
    lanes, measured = batch.lanes, in_millimetres(batch.ema, statistics)
    if not system.oracle:
        batch = batch._replace(ema=0 * batch.ema)
    predicted = in_millimetres(system.predict(watched, batch), statistics)
    misplaced = lanes.spread(statistics["posture"] - postures[table[:, Column.UTTERANCE]])
    scores = (
        metrics.rmse(predicted, measured, lanes),
        metrics.rmse(predicted + misplaced, measured, lanes),
        metrics.pcc(predicted, measured, lanes),
    )
    recorded = True if batch.present is None else batch.present[:, None]
    return jnp.where(recorded, jnp.stack(scores, axis=1), jnp.nan), watched.parameters()


@functools.partial(jax.jit, static_argnums=(0, 1))
def _gram_of_batch(system: System, layout: Layout, corpus: DeviceCorpus, table: Table) -> Array:
    assert system.regression is not None
    return floors.ridge_gram(raw_batch(corpus, table, *layout, ssl=system.ssl), system.regression)


class Scorer:
    """Passes over parts of a corpus that it keeps on the device."""

    def __init__(self, prepared: Prepared, origins: Origins, compute: Compute) -> None:
        self._prepared, self._compute = prepared, compute
        corpus = DeviceCorpus.of(prepared, origins.target, phones=True)
        postures = (origins.target - origins.jaw).astype(np.float32)
        self._corpus, self._postures = jax.device_put((corpus, postures))

    def _batches(
        self, utterances: Indices, gap: int, padded: bool = False
    ) -> tuple[Layout, Tables]:
        lengths, compute = self._prepared.lengths, self._compute
        packing = size_packing(lengths, int(lengths.max()), BATCH_SIZE, gap)
        if padded:
            packing = padded_packing(int(lengths.max()), BATCH_SIZE)
            compute = padded_compute(compute)
        tables = pack(speech_spans(self._prepared, utterances), packing)
        return Layout(common_grid([packing]), compute), tables

    def scores(self, system: System, weights: Weights, utterances: Indices) -> Scores:
        """In the order of the corpus. NaN for a channel that was not recorded."""
        layout, tables = self._batches(utterances, system.gap, system.padded)
        fixed = system, layout, jax.device_put(weights), self._corpus, self._postures
        by_place = np.stack(jax.device_get([_score_batch(*fixed, table)[0] for table in tables]))
        order = occupied(tables)[:, Column.UTTERANCE].argsort()
        return by_place[tables[..., Column.LENGTH] > 0][order]

    def costs(self, system: System, weights: Weights, utterances: Indices) -> dict[str, float]:
        """Its parameters, and seconds of speech scored in a second, in the quickest of 3 passes."""
        layout, tables = self._batches(utterances, system.gap, system.padded)
        fixed = system, layout, jax.device_put(weights), self._corpus, self._postures, tables[0]

        def parameters() -> int:
            return int(jax.block_until_ready(_score_batch(*fixed))[1])

        speech = float(tables[0, :, Column.LENGTH].sum()) / FRAME_RATE
        seconds = min(timeit.repeat(parameters, number=1, repeat=3))
        return {"parameters": parameters(), "times_real_time": speech / seconds}

    def of_fold(self, system: System, weights: Weights, fold: Fold) -> Scores:
        """Of the whole corpus: NaN but for the fold's test set and the channels that it learnt."""
        present = self._prepared.present
        scores = np.full((len(present), len(MEASURES), present.shape[1]), np.nan)
        own = self.scores(system, weights, fold.test)
        scores[fold.test] = np.where(present[fold.training].any(0) & ~np.isinf(own), own, np.nan)
        return scores

    def ridge_gram(self, system: System, utterances: Indices) -> floors.Gram:
        layout, tables = self._batches(utterances, system.gap)
        grams = (_gram_of_batch(system, layout, self._corpus, table) for table in tables)
        return functools.reduce(np.add, (np.asarray(gram, np.float64) for gram in grams))
