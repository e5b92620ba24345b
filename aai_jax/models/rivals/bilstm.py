"""Parrot et al.'s BiLSTM, whose output passes a fixed low-pass filter."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aai_jax.config import Config, Training
from aai_jax.config.settings import BiLstmNetwork
from aai_jax.kernels.lanes import Frames
from aai_jax.kernels.noise import Noise
from aai_jax.models import losses
from aai_jax.models.blocks import Linear
from aai_jax.models.losses import Term
from aai_jax.models.padded import PaddedStage, Real, Sequences
from aai_jax.models.rivals.layers import window
from aai_jax.models.rivals.recurrence import BiLstm
from aai_jax.models.stage import Batch, Encodings, Weights
from aai_jax.protocol.channels import FRAME_RATE

CUT_OFF_HZ, FILTER_TAPS = 10, 51


def low_pass(x: Sequences, real: Real) -> Sequences:
    """A Hann-windowed sinc of unit sum, as one product with a banded matrix."""
    reach = FILTER_TAPS // 2
    taps = np.sinc(2 * CUT_OFF_HZ / FRAME_RATE * np.arange(-reach, reach + 1))
    taps *= np.hanning(FILTER_TAPS)
    offsets = jnp.arange(x.shape[1]) - jnp.arange(x.shape[1])[:, None]
    band = jnp.asarray(taps / taps.sum(), jnp.float32)[(offsets + reach).clip(0, 2 * reach)]
    x = jnp.where(real, x.astype(jnp.float32), 0)  # The window ends in zeros, and so the band does.
    return jnp.einsum("ts,usc->utc", band, x, precision=jax.lax.Precision.HIGHEST)


class _Network(nn.Module):
    sizes: BiLstmNetwork
    channels: int

    @nn.compact
    def __call__(self, speech: Sequences, real: Real, noise: Noise | None) -> dict[str, Sequences]:
        x = window(speech, real, self.sizes.taps)
        for name in ("first", "second"):
            x = nn.relu(Linear(self.sizes.width, name=name)(x))
        for layer in range(self.sizes.layers):
            x = nn.relu(BiLstm(self.sizes.width, name=f"recurrence_{layer}")(x, real))
        return {"trajectory": low_pass(Linear(self.channels, name="output")(x), real)}


@dataclasses.dataclass(frozen=True)
class LowPassBiLstm(PaddedStage):
    name: str
    sizes: BiLstmNetwork
    section = "bilstm"

    @property
    def cost(self) -> tuple[int, int]:
        return 24 * self.sizes.layers * self.sizes.width**2, 0

    def module(self, channels: int) -> nn.Module:
        return _Network(self.sizes, channels)

    def settings(self, config: Config) -> Training:
        return config.bilstm

    def loss_weights(self, config: Config) -> dict[str, float]:
        return {"trajectory": 0.1, "correlation": config.bilstm.correlation_weight}

    def loss(
        self, weights: Weights, batch: Batch, encodings: Encodings, noise: Noise | None
    ) -> tuple[dict[str, Term], Frames]:
        """Both terms are sums over an utterance's channels, and the error over its frames too."""
        terms, output = super().loss(weights, batch, encodings, noise)
        correlation = losses.lack_of_correlation(output, batch.ema, batch.lanes)
        error = Term(terms["trajectory"].total * output.shape[-1], correlation.weight)
        return {"trajectory": error, "correlation": correlation}, output
