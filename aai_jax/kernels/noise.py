"""Dropout masks and latent noise from a counter hash.

A value depends on the member, stage, step, layer and utterance, and on the frame and channel
within the utterance. It does not depend on where the utterance was packed. Masks cost a few
integer operations, so the backward pass makes them again and stores none.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, UInt32

from aai_jax.kernels.lanes import TILE, Frames, Lanes, PerUtterance
from aai_jax.protocol.splits import stable_hash

Bits = UInt32[Array, "..."]


def mix(key: Bits, counter: Bits) -> Bits:
    """Well mixed in its high bits. The key enters twice, or two keys would give shifted copies."""
    bits = counter * np.uint32(0x9E3779B1) + key
    bits = ((bits ^ (bits >> 15)) * np.uint32(0x85EBCA6B)) ^ key
    return (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)


def derive(key: Bits, number: jax.typing.ArrayLike) -> Bits:
    """A new key, well mixed in all its bits."""
    bits = mix(key, jnp.asarray(number).astype(jnp.uint32))
    return bits ^ (bits >> 16)


def tile_counter(channels: int) -> UInt32[Array, "16 1 channel"]:
    return jnp.arange(TILE * channels, dtype=jnp.uint32).reshape(TILE, 1, channels)


def survives(key: Bits, counter: Bits, rank: Array, threshold: Bits) -> Bool[Array, "..."]:
    """Multiply-shift hashing: the place within a tile is mixed once for the whole utterance, and
    each tile then costs one multiplication, by a factor of its own."""
    odd = np.uint32(1)
    return (mix(key, counter) | odd) * (derive(key, -1 - rank) | odd) >= threshold


class Noise(struct.PyTreeNode):
    """The randomness of one training step. Modules take None in its place outside training."""

    keys: UInt32[Array, " utterance"]
    dropout: Float[Array, ""]

    def fork(self, label: str | int | Array) -> "Noise":
        number = np.uint32(stable_hash(label)) if isinstance(label, str) else label
        return self.replace(keys=derive(self.keys, number))

    @property
    def threshold(self) -> UInt32[Array, "*member"]:
        return (self.dropout * 2.0**32).astype(jnp.uint32)

    @property
    def boost(self) -> Float[Array, "*member"]:
        return 1 / (1 - self.dropout)

    def drop(self, values: PerUtterance) -> PerUtterance:
        counter = jnp.arange(values.shape[1], dtype=jnp.uint32)
        return jnp.where(mix(self.keys[:, None], counter) >= self.threshold, values * self.boost, 0)

    def normal(self, lanes: Lanes, channels: int) -> Frames:
        tile_keys = derive(self.keys[lanes.owner], lanes.rank)
        bits = mix(tile_keys[:, None, :, None], tile_counter(channels))
        uniform = ((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-22 - 1  # Never -1 or 1.
        return 2**0.5 * jax.lax.erf_inv(uniform)


def fork(noise: Noise | None, label: str | int | Array) -> Noise | None:
    return None if noise is None else noise.fork(label)
