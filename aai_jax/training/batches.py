"""Builds batches on the device, from the corpus that lives there and an index table."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float16, Int

from aai_jax.features.prepared import Prepared
from aai_jax.features.speech_model import at_frames
from aai_jax.kernels.lanes import TILE, Compute, Frames, Grid, Lanes
from aai_jax.models.stage import Batch, reads_ssl, standardised
from aai_jax.training.packing import Column

Table = Int[Array, "place 8"]


class SslRows(NamedTuple):
    """Self-supervised features stay at their own rate, and each batch interpolates its own."""

    layers: tuple[Float16[Any, "row width"], ...]
    shifts: Int[Any, " utterance"]  # From a row of the corpus's frames to a frame of these.

    def gather(self, lanes: Lanes, table: Table) -> Frames:
        first = table[:, Column.FIRST_ROW] + self.shifts[table[:, Column.UTTERANCE]]
        frames = (first[lanes.owner] + lanes.rank * TILE)[:, None] + jnp.arange(TILE)[:, None]
        return jnp.concatenate([at_frames(layer, frames) for layer in self.layers], axis=-1)


class DeviceCorpus(NamedTuple):
    frames: Float[Any, "row column"]  # MFCCs and then EMA.
    origins: Float[Any, "utterance channel"]
    present: Bool[Any, "utterance channel"] | None = None  # None if no channel is absent.
    ssl: SslRows | None = None
    phones: Float[Any, "row 1"] | None = None

    @classmethod
    def of(
        cls,
        prepared: Prepared,
        origins: Float[np.ndarray, "utterance channel"],
        *,
        ssl: bool = True,
        phones: bool = False,
    ) -> Self:
        """Still on the host, until it is put on a device."""
        present = None if prepared.present.all() else prepared.present
        rows = None
        if ssl and prepared.ssl:
            shifts = (2 * prepared.ssl.first_rows - prepared.rows[:, 0]).astype(np.int32)
            rows = SslRows(tuple(map(np.asarray, prepared.ssl.layers)), shifts)
        codes = None
        if phones and prepared.phones is not None:
            codes = prepared.phones[:, None].astype(np.float32)
        return cls(np.asarray(prepared.frames), origins.astype(np.float32), present, rows, codes)


def raw_batch(
    corpus: DeviceCorpus, table: Table, grid: Grid, compute: Compute, *, ssl: bool = False
) -> Batch:
    """Features as prepared, and targets in mm."""
    lane, first_tile = table[:, Column.LANE], table[:, Column.FIRST_TILE]
    lanes = Lanes.place(lane, first_tile, table[:, Column.LENGTH], grid, compute)
    frames = lanes.gather(corpus.frames, table[:, Column.FIRST_ROW])
    speech, ema = jnp.split(frames, [frames.shape[-1] - corpus.origins.shape[-1]], axis=-1)
    if ssl:
        assert corpus.ssl is not None
        speech = corpus.ssl.gather(lanes, table)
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
    raw = raw_batch(corpus, table, grid, compute, ssl=reads_ssl(statistics))
    batch = standardised(raw.lanes, raw.speech, raw.ema, statistics, raw.present)
    if corpus.phones is None:
        return batch
    codes = raw.lanes.gather(corpus.phones, table[:, Column.FIRST_ROW])
    return batch._replace(phones=codes[..., 0].astype(jnp.int32))
