"""Builds batches on the device, from the corpus that lives there and an index table."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from aai_jax.features.prepared import Prepared
from aai_jax.kernels.lanes import Compute, Grid, Lanes
from aai_jax.models.stage import Batch, standardised
from aai_jax.training.packing import Column

Table = Int[Array, "place 8"]


class DeviceCorpus(NamedTuple):
    frames: Float[Any, "row column"]  # MFCCs and then EMA.
    origins: Float[Any, "utterance channel"]
    present: Bool[Any, "utterance channel"] | None = None  # None if no channel is absent.

    @classmethod
    def of(cls, prepared: Prepared, origins: Float[np.ndarray, "utterance channel"]) -> Self:
        """Still on the host, until it is put on a device."""
        present = None if prepared.present.all() else prepared.present
        return cls(np.asarray(prepared.frames), origins.astype(np.float32), present)


def raw_batch(corpus: DeviceCorpus, table: Table, grid: Grid, compute: Compute) -> Batch:
    """Features as prepared, and targets in mm."""
    lane, first_tile = table[:, Column.LANE], table[:, Column.FIRST_TILE]
    lanes = Lanes.place(lane, first_tile, table[:, Column.LENGTH], grid, compute)
    frames = lanes.gather(corpus.frames, table[:, Column.FIRST_ROW])
    speech, ema = jnp.split(frames, [frames.shape[-1] - corpus.origins.shape[-1]], axis=-1)
    utterances = table[:, Column.UTTERANCE]
    present = None if corpus.present is None else corpus.present[utterances]
    return Batch(lanes, speech, ema - lanes.spread(corpus.origins[utterances]), present)


def assemble(
    corpus: DeviceCorpus,
    table: Table,
    grid: Grid,
    compute: Compute,
    statistics: Mapping[str, Array],
) -> Batch:
    lanes, speech, targets, present = raw_batch(corpus, table, grid, compute)
    return standardised(lanes, speech, targets, statistics, present)
