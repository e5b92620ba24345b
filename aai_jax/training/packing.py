"""Packs utterances into batches of a fixed shape, on the host. The device gets index tables."""

import collections
import dataclasses
import enum
import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from aai_jax.kernels.lanes import HOPPER_LANES, Compute, Grid, tiles_needed

LOOK_AHEAD = 8  # Utterances that may fail to fit before a batch is closed.
FEWEST_FOR_MANY_LANES = 4 * HOPPER_LANES  # Fewer utterances a lane would pack badly.
WHOLE_UTTERANCE_LANES = 16  # Of a padded batch that is not cropped, so that attention fits.


class Column(enum.IntEnum):
    """What a table says of each utterance. A row of zeros is an empty place."""

    UTTERANCE = 0
    FIRST_ROW = 1
    LENGTH = 2
    IDENTITY = 3
    LANE = 4
    FIRST_TILE = 5
    CACHED_ROW = 6
    CACHED_PLACE = 7


Spans = Int[np.ndarray, "utterance 8"]
Tables = Int[np.ndarray, "batch place 8"]


class Packing(NamedTuple):
    """The room in a batch. Each member has its own, so no other data shapes its batches."""

    lanes: int
    depth: int  # Usable tiles in a lane.
    budget: int  # Tiles that a batch may fill.
    places: int
    gap: int
    margin: int  # Empty tiles at both ends, which the Hopper kernels need.


def size_packing(
    lengths: Int[np.ndarray, " utterance"], longest: int, batch_size: int, gap: int
) -> Packing:
    """Room for `batch_size` of these utterances on average, and for one of `longest` frames."""
    many_lanes = batch_size >= FEWEST_FOR_MANY_LANES
    lanes = min(HOPPER_LANES, len(lengths)) if many_lanes else 1
    needs = tiles_needed(lengths, gap)
    budget = math.ceil(needs.mean() * (batch_size + 0.25))
    places = batch_size + batch_size // 4 + 3
    largest = tiles_needed(np.array([longest]), gap).item()
    depth = min(math.ceil(budget / lanes), math.ceil(len(lengths) / lanes) * largest)
    return Packing(lanes, max(depth, largest), budget, places, gap, margin=int(many_lanes))


def padded_packing(longest: int, lanes: int) -> Packing:
    """As `pack` takes the emptiest lane, each utterance gets the lane of its place."""
    depth = tiles_needed(np.array([longest]), 0).item()
    return Packing(lanes, depth, lanes * depth, places=lanes, gap=0, margin=0)


def padded_compute(compute: Compute) -> Compute:
    """A padded batch lacks the margin that the Hopper kernels need."""
    return dataclasses.replace(compute, backend="cuda") if compute.backend == "hopper" else compute


def common_grid(packings: Iterable[Packing]) -> Grid:
    grids = [(p.depth + 2 * p.margin, p.lanes, p.places) for p in packings]
    return Grid(*map(max, zip(*grids, strict=True)))


def _take(queue: collections.deque[int], needs: list[int], packing: Packing) -> list[int]:
    taken = [queue.popleft()]
    passed: list[int] = []
    room = packing.budget - needs[taken[0]]
    while queue and len(passed) < LOOK_AHEAD and len(taken) < packing.places:
        item = queue.popleft()
        if needs[item] <= room:
            room -= needs[item]
            taken.append(item)
        else:
            passed.append(item)
    queue.extendleft(reversed(passed))
    return taken


def _positions(needs: list[int], packing: Packing) -> Iterator[tuple[int, int, int, int, int]]:
    """Longest first, each into the emptiest lane. What does not fit opens the next batch."""
    queue, batch = collections.deque(range(len(needs))), 0
    while queue:
        lanes, place = [(0, lane) for lane in range(packing.lanes)], 0
        for item in sorted(_take(queue, needs, packing), key=needs.__getitem__, reverse=True):
            used, lane = lanes[0]
            if used + needs[item] > packing.depth:
                queue.appendleft(item)
                continue
            heapq.heapreplace(lanes, (used + needs[item], lane))
            yield item, batch, place, lane, used + packing.margin
            place += 1
        batch += 1


def pack(spans: Spans, packing: Packing) -> Tables:
    """Batches that hold every span once, in about the order given."""
    needs = tiles_needed(spans[:, Column.LENGTH], packing.gap).tolist()
    if max(needs, default=0) > packing.depth:
        raise ValueError(f"An utterance needs {max(needs)} tiles; a lane has {packing.depth}.")
    item, batch, place, lane, tile = np.array([*_positions(needs, packing)], int).reshape(-1, 5).T
    tables = np.zeros((batch.max(initial=-1) + 1, packing.places, len(Column)), np.int32)
    tables[batch, place] = spans[item]
    tables[batch, place, Column.LANE], tables[batch, place, Column.FIRST_TILE] = lane, tile
    return tables


def over_shards(
    tables: Int[np.ndarray, "*batch place 8"], packing: Packing, lanes: int
) -> tuple[Int[np.ndarray, "*batch place 8"], int]:
    """The same batches on more lanes, of which each device takes some, and the tiles needed."""
    flat = tables.reshape(-1, *tables.shape[-2:]).copy()
    lengths, batches = flat[..., Column.LENGTH], np.arange(len(flat))
    needs, used = (
        tiles_needed(lengths, packing.gap) * (lengths > 0),
        np.zeros((len(flat), lanes), int),
    )
    for place in np.flatnonzero(needs.any(0)):  # They are in order of length already.
        lane = flat[:, place, Column.LANE] = used.argmin(1)
        flat[:, place, Column.FIRST_TILE] = used[batches, lane] + packing.margin
        used[batches, lane] += needs[:, place]
    return flat.reshape(tables.shape), int(used.max()) + 2 * packing.margin


def occupied(tables: Tables) -> Spans:
    return tables[tables[..., Column.LENGTH] > 0]
