"""A member's batches, epoch by epoch. They depend on its own data and seed, and nothing else."""

import functools

import numpy as np
from jaxtyping import Int

from aai_jax.features.prepared import Prepared
from aai_jax.kernels.lanes import TILE, Grid
from aai_jax.protocol.splits import Fold
from aai_jax.training.packing import (
    WHOLE_UTTERANCE_LANES,
    Column,
    Spans,
    Tables,
    pack,
    padded_packing,
    size_packing,
)


def speech_spans(prepared: Prepared, utterances: Int[np.ndarray, " utterance"]) -> Spans:
    spans = np.zeros((len(utterances), len(Column)), np.int32)
    spans[:, Column.UTTERANCE] = utterances
    spans[:, Column.FIRST_ROW] = prepared.rows[utterances, 1]
    spans[:, Column.LENGTH] = prepared.lengths[utterances]
    spans[:, Column.IDENTITY] = prepared.identities[utterances].view(np.int32)
    return spans


class Planner:
    """With `fixed_edges` each utterance is jittered once, so that its encodings can be kept.

    With `crop`, batches are padded, and training takes at most so many frames of an utterance.
    """

    def __init__(
        self,
        prepared: Prepared,
        fold: Fold,
        *,
        seed: int,
        batch_size: int,
        gap: int,
        jitter: int,
        fixed_edges: bool,
        crop: int | None = None,
    ) -> None:
        self._prepared, self._fold, self._seed = prepared, fold, seed
        self._jitter, self._fixed_edges, self._crop = jitter, fixed_edges, crop
        longest = int(np.ptp(prepared.rows[np.r_[fold.training, fold.validation]], axis=1).max())
        if crop is None:
            self.packing = size_packing(prepared.lengths[fold.training], longest, batch_size, gap)
            self.validation_packing = self.packing
        else:
            self.packing = padded_packing(min(crop, longest), batch_size)
            self.validation_packing = padded_packing(
                longest, min(batch_size, WHOLE_UTTERANCE_LANES)
            )

    def _jittered(self, draw: int) -> Spans:
        """Edges move out into the margin, or in by at most a quarter of the speech."""
        spans = speech_spans(self._prepared, self._fold.training)
        first, start, end, last = self._prepared.rows[self._fold.training].T
        rng = np.random.default_rng([self._seed, 0, draw])
        early, late = rng.integers(-self._jitter, self._jitter + 1, (2, len(spans)))
        quarter = (end - start) // 4
        spans[:, Column.FIRST_ROW] = np.clip(start - early, first, start + quarter)
        spans[:, Column.LENGTH] = (
            np.clip(end + late, end - quarter, last) - spans[:, Column.FIRST_ROW]
        )
        if self._crop:
            spare = (spans[:, Column.LENGTH] - self._crop).clip(0)
            spans[:, Column.FIRST_ROW] += rng.integers(spare + 1)
            spans[:, Column.LENGTH] -= spare
        return spans

    def epoch(self, number: int) -> Tables:
        spans = self._jittered(0 if self._fixed_edges else number)
        return pack(np.random.default_rng([self._seed, 1, number]).permutation(spans), self.packing)

    @functools.cached_property
    def validation(self) -> Tables:
        tables = pack(speech_spans(self._prepared, self._fold.validation), self.validation_packing)
        return np.pad(tables, ((0, 0), (0, self.packing.places - tables.shape[1]), (0, 0)))

    @functools.cached_property
    def everything(self) -> Tables:
        """The batches whose encodings are kept, one after another."""
        return np.concatenate([pack(self._jittered(0), self.packing), self.validation])

    def with_cache_columns(self, tables: Tables, grid: Grid, first_batch: int) -> Tables:
        """Points the tables at the encodings of `everything`, kept from `first_batch` on."""
        batch, place = np.nonzero(self.everything[..., Column.LENGTH])
        kept = self.everything[batch, place]
        lane = (first_batch + batch) * grid.lanes + kept[:, Column.LANE]
        where = np.zeros((len(self._prepared.rows), 2), np.int32)
        where[kept[:, Column.UTTERANCE]] = np.c_[
            (lane * grid.tiles + kept[:, Column.FIRST_TILE]) * TILE,
            (first_batch + batch) * grid.utterances + place,
        ]
        pointed = tables.copy()
        pointed[..., [Column.CACHED_ROW, Column.CACHED_PLACE]] = where[
            tables[..., Column.UTTERANCE]
        ]
        return pointed
