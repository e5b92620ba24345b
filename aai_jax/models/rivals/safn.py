"""SAFN (Wang et al. 2022): decomposed speech gives the lips, and both then give the tongue."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool

from aai_jax.config import Config, Training
from aai_jax.config.settings import SafnNetwork
from aai_jax.kernels.noise import Noise
from aai_jax.models.blocks import Linear
from aai_jax.models.padded import Real, Sequences
from aai_jax.models.rivals.decomposition import OnDecomposition
from aai_jax.models.rivals.layers import two_dense
from aai_jax.models.rivals.recurrence import BiLstm


class Head(nn.Module):
    """BiLSTM layers, and two dense ones."""

    size: int
    layers: int
    channels: int

    @nn.compact
    def __call__(self, x: Sequences, real: Real) -> Sequences:
        x = BiLstm(self.size, self.layers, name="recurrence")(x, real)
        return two_dense(x, 2 * self.size, self.channels, "output")


class _Network(nn.Module):
    sizes: SafnNetwork
    channels: int

    @nn.compact
    def __call__(
        self,
        speech: Sequences,
        real: Real,
        embeddings: Sequences,
        is_tongue: Bool[Array, " _"],
        noise: Noise | None,
    ) -> dict[str, Sequences]:
        sizes = self.sizes
        features = nn.relu(Linear(sizes.features, name="features")(embeddings))
        lips = Head(sizes.lips_width, sizes.layers, self.channels, name="lips")(features, real)
        lips = jnp.where(is_tongue, 0, lips)
        branches = [
            two_dense(x, sizes.features, sizes.branch_width, name)
            for name, x in {"from_features": features, "from_lips": lips}.items()
        ]
        head = Head(sizes.tongue_width, sizes.layers, self.channels, name="tongue")
        return {"trajectory": jnp.where(is_tongue, head(jnp.concatenate(branches, -1), real), lips)}


@dataclasses.dataclass(frozen=True)
class Safn(OnDecomposition):
    sizes: SafnNetwork
    section = "safn"

    @property
    def cost(self) -> tuple[int, int]:
        squares = self.sizes.lips_width**2 + self.sizes.tongue_width**2
        return 24 * self.sizes.layers * squares, self.earlier.cost[0] // 2

    def module(self, channels: int) -> nn.Module:
        return _Network(self.sizes, channels)

    def settings(self, config: Config) -> Training:
        return config.safn
