"""Builds batches on the device, from the corpus that lives there and an index table."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from aai_jax.features.prepared import Prepared
from aai_jax.kernels.lanes import Compute, Grid, Lanes
from aai_jax.models.stage import Batch, standardised
from aai_jax.training.packing import Column

Table = Int[Array, "place 8"]


class DeviceCorpus(NamedTuple):
    frames: Float[Any, "row column"]  # MFCCs and then EMA.
    origins: Float[Any, "utterance channel"]

    @classmethod
    def of(cls, prepared: Prepared, origins: Float[np.ndarray, "utterance channel"]) -> Self:
        """Still on the host, until it is put on a device."""
        return cls(np.asarray(prepared.frames), origins.astype(np.float32))


def raw_batch(corpus: DeviceCorpus, table: Table, grid: Grid, compute: Compute) -> Batch:
    """MFCCs as prepared, and targets in mm."""
    lane, first_tile = table[:, Column.LANE], table[:, Column.FIRST_TILE]
    lanes = Lanes.place(lane, first_tile, table[:, Column.LENGTH], grid, compute)
    frames = lanes.gather(corpus.frames, table[:, Column.FIRST_ROW])
    mfcc, ema = jnp.split(frames, [frames.shape[-1] - corpus.origins.shape[-1]], axis=-1)
    return Batch(lanes, mfcc, ema - lanes.spread(corpus.origins[table[:, Column.UTTERANCE]]))


def assemble(
    corpus: DeviceCorpus,
    table: Table,
    grid: Grid,
    compute: Compute,
    statistics: Mapping[str, Array],
) -> Batch:
    return standardised(*raw_batch(corpus, table, grid, compute), statistics)
