"""A model of one's own: a convolution, a bidirectional GRU and attention."""

import flax.linen as nn
import jax

from aai_jax.models.added import register


@register("GRU")
class Gru(nn.Module):
    channels: int  # Set to the corpus's.
    width: int = 48

    @nn.compact
    def __call__(self, speech: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        # speech is [utterance, time, feature], and zero where mask [utterance, time] is False.
        x = nn.relu(nn.Conv(self.width, kernel_size=5)(speech))
        x = nn.Dropout(0.1, deterministic=not train)(x)
        forward, backward = (nn.RNN(nn.GRUCell(self.width)) for _ in range(2))
        x = nn.Bidirectional(forward, backward)(x, seq_lengths=mask.sum(1))
        x += nn.MultiHeadAttention(num_heads=2)(nn.LayerNorm()(x), mask=mask[:, None, None])
        return nn.Dense(self.channels)(x)
