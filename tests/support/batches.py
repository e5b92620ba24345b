"""Packs lists of arrays into lanes by hand, without the product's planner."""

import jax
import jax.numpy as jnp
import numpy as np

from aai_jax.kernels.lanes import TILE, Compute, Grid, Lanes


class Packed:
    def __init__(self, lengths, lanes=1, compute=None, spare_places=1):
        self.lengths, self.spots, used = lengths, [], [1] * lanes
        for index, length in enumerate(lengths):
            self.spots.append((index % lanes, used[index % lanes]))
            used[index % lanes] += -(-(length + 4) // TILE)
        self.grid = Grid(max(used) + 1, lanes, len(lengths) + spare_places)
        columns = jnp.pad(
            jnp.array([*zip(*self.spots, strict=True), lengths]), ((0, 0), (0, spare_places))
        )
        self.lanes = Lanes.place(*columns, self.grid, compute or Compute())

    def pack(self, arrays, elsewhere=0.0):
        time = np.full(
            (self.grid.tiles * TILE, self.grid.lanes, arrays[0].shape[1]), elsewhere, "f4"
        )
        for array, (lane, tile) in zip(arrays, self.spots, strict=True):
            time[tile * TILE : tile * TILE + len(array), lane] = array
        return jnp.asarray(time.reshape(self.grid.tiles, TILE, *time.shape[1:]))

    def unpack(self, frames):
        time = np.asarray(frames, np.float64).reshape(-1, *frames.shape[2:])
        return [
            time[tile * TILE : tile * TILE + length, lane]
            for length, (lane, tile) in zip(self.lengths, self.spots, strict=True)
        ]


def relative_error(got, wanted):
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    return np.linalg.norm(got - wanted) / max(np.linalg.norm(wanted), 1e-12)


def tree_error(got, wanted):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    flat = (np.concatenate([np.ravel(a) for a in jax.tree.leaves(tree)]) for tree in (got, wanted))
    return relative_error(*flat)
