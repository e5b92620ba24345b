"""SPN (Wang et al. 2023): a stream of speech beside one of the utterance's true phone labels."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from aai_jax.config import Config, Training
from aai_jax.config.settings import SpnNetwork
from aai_jax.features.phones import commonest
from aai_jax.features.prepared import Prepared
from aai_jax.kernels.noise import Noise
from aai_jax.models.blocks import Linear
from aai_jax.models.padded import Real, Sequences, as_sequences
from aai_jax.models.rivals.decomposition import OnDecomposition
from aai_jax.models.rivals.layers import SelfAttention, dropout, layer_norm, max_pool, window
from aai_jax.models.rivals.safn import Head
from aai_jax.models.stage import Batch, Encodings, Weights

PHONES, ATTENTION_WIDTH = 61, 40
CASCADE_TAPS = (1, 3, 5, 7, 9)


class _Network(nn.Module):
    sizes: SpnNetwork
    channels: int

    def _cascade(self, x: Sequences, real: Real) -> list[Sequences]:
        outputs = []
        for taps in CASCADE_TAPS:
            x = Linear(self.sizes.cascade_width, name=f"cascade_{taps}")(window(x, real, taps))
            outputs.append(x := max_pool(nn.leaky_relu(x), real, taps))
        return outputs

    def _attend(self, x: Sequences, real: Real, noise: Noise | None) -> Sequences:
        if x.shape[-1] != ATTENTION_WIDTH:
            x = Linear(ATTENTION_WIDTH, name="attention_input")(x)
        for name in (f"attention_{layer}" for layer in range(self.sizes.attention_layers)):
            y = SelfAttention(self.sizes.heads, self.sizes.head_size, name=name)(x, real)
            x = layer_norm(x + dropout(y, noise, name), f"{name}_norm")
        return x

    def _head(self, x: Sequences, real: Real, name: str) -> Sequences:
        return Head(self.sizes.width, self.sizes.layers, self.channels, name=name)(x, real)

    @nn.compact
    def __call__(
        self,
        speech: Sequences,
        real: Real,
        embeddings: Sequences,
        is_tongue: Bool[Array, " _"],
        phones: Sequences,
        noise: Noise | None,
    ) -> dict[str, Sequences]:
        from_phones = self._head(phones, real, "phones")
        decomposed = Linear(self.sizes.decomposed_width, name="decomposed")(embeddings)
        heard = *self._cascade(speech, real), self._attend(speech, real, noise)
        joined = jnp.concatenate([*heard, phones, decomposed, from_phones], axis=-1)
        fused = nn.leaky_relu(Linear(2 * self.sizes.width, name="fusion")(joined))
        lips = jnp.where(is_tongue, 0, self._head(fused, real, "lips"))
        tongue = self._head(jnp.concatenate([fused, lips], axis=-1), real, "tongue")
        return {"trajectory": jnp.where(is_tongue, tongue, lips), "phone_stream": from_phones}


@dataclasses.dataclass(frozen=True)
class Spn(OnDecomposition):
    sizes: SpnNetwork
    section = "spn"

    @property
    def reads_phones(self) -> bool:
        return True

    @property
    def cost(self) -> tuple[int, int]:
        sizes = self.sizes
        trained = 72 * sizes.layers * sizes.width**2 + sum(CASCADE_TAPS) * sizes.cascade_width**2
        return trained, self.earlier.cost[0] // 2

    def module(self, channels: int) -> nn.Module:
        return _Network(self.sizes, channels)

    def settings(self, config: Config) -> Training:
        return config.spn

    def loss_weights(self, config: Config) -> dict[str, float]:
        return {"trajectory": 2.0, "phone_stream": 1.0}  # The lips' mean and the tongue's, added.

    def constants(self, prepared: Prepared, training: Int[np.ndarray, " _"]) -> Weights:
        assert prepared.phones is not None
        codes = np.concatenate([prepared.phones[a:b] for a, b in prepared.rows[training, ::3]])
        return super().constants(prepared, training) | {"phones": commonest(codes, PHONES)}

    def inputs(self, weights: Weights, batch: Batch, encodings: Encodings) -> tuple[Any, ...]:
        """A phone that training did not know has no unit."""
        assert batch.phones is not None
        speech, *others = super().inputs(weights, batch, encodings)
        one_hot = as_sequences(batch.phones[..., None]) == weights["phones"]
        return speech, *others, one_hot.astype(speech.dtype)
