"""The encoders, decoder and inversion networks of DP-VAE (Fig. 1 and 2)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp

from aai_jax.config import Network
from aai_jax.kernels.lanes import Frames, Lanes, PerUtterance
from aai_jax.kernels.noise import Noise, fork
from aai_jax.models.blocks import Bank, ConvBlocks, DenseBlocks, Linear, side_by_side


class Embeddings(NamedTuple):
    content: Frames  # The posterior's mean.
    log_variance: Frames
    speaker: PerUtterance | None = None


class _Trunk(nn.Module):
    """An encoder. Its `input` layer is applied by the caller, along with the other encoder's."""

    network: Network

    def setup(self) -> None:
        self.input = Linear(self.network.width)


class SpeakerEncoder(_Trunk):
    @nn.compact
    def __call__(self, x: Frames, lanes: Lanes, noise: Noise | None) -> PerUtterance:
        sizes = self.network
        x = ConvBlocks(sizes, sizes.blocks, name="blocks")(x, lanes, fork(noise, "blocks"))
        return DenseBlocks(sizes.speaker_blocks, name="dense")(lanes.mean(x), fork(noise, "dense"))


class ContentEncoder(_Trunk):
    @nn.compact
    def __call__(self, x: Frames, lanes: Lanes, noise: Noise | None) -> list[Frames]:
        sizes = self.network
        x = ConvBlocks(sizes, sizes.blocks, normalised=True, name="blocks")(x, lanes, noise)
        heads = [Linear(sizes.content_size, name=name) for name in ("mean", "log_variance")]
        return side_by_side(heads, x)


class Encoder(nn.Module):
    """The bank and the two encoders that read it."""

    network: Network
    with_speaker: bool = True

    @nn.compact
    def __call__(self, x: Frames, lanes: Lanes, noise: Noise | None) -> Embeddings:
        encoders: list[Any] = [ContentEncoder(self.network, name="content")]
        if self.with_speaker:
            encoders.append(SpeakerEncoder(self.network, name="speaker"))
        bank = Bank(self.network, name="bank")(x, lanes)
        inputs = side_by_side([encoder.input for encoder in encoders], bank)
        (mean, log_variance), *speaker = (
            encoder(own, lanes, fork(noise, encoder.name))
            for encoder, own in zip(encoders, inputs, strict=True)
        )
        return Embeddings(mean, log_variance, *speaker)


class Decoder(nn.Module):
    network: Network
    channels: int

    @nn.compact
    def __call__(
        self, content: Frames, speaker: PerUtterance, lanes: Lanes, noise: Noise | None
    ) -> Frames:
        sizes = self.network
        speaker = DenseBlocks(sizes.style_blocks, name="dense")(speaker, fork(noise, "dense"))
        style = Linear(sizes.blocks * 4 * sizes.width, name="style")(speaker)
        style = jnp.moveaxis(style.reshape(-1, sizes.blocks, 2, 2, sizes.width), 0, 3)
        x = Linear(sizes.width, name="input")(content.astype(lanes.compute.dtype))
        blocks = ConvBlocks(sizes, sizes.blocks, residual=sizes.decoder_residual, name="blocks")
        x = blocks(x, lanes, fork(noise, "blocks"), style)
        return Linear(self.channels, name="output")(x).astype(jnp.float32)


# A residual block can only add positive values, so both inversions end in a linear layer.


class ContentInversion(nn.Module):
    network: Network

    @nn.compact
    def __call__(self, content: Frames, lanes: Lanes, noise: Noise | None) -> Frames:
        blocks = ConvBlocks(self.network, self.network.content_inversion_blocks, name="blocks")
        return Linear(content.shape[-1], name="output")(blocks(content, lanes, noise))


class SpeakerInversion(nn.Module):
    network: Network

    @nn.compact
    def __call__(self, speaker: PerUtterance, noise: Noise | None) -> PerUtterance:
        blocks = DenseBlocks(self.network.speaker_inversion_blocks, name="dense")
        return Linear(speaker.shape[-1], name="output")(blocks(speaker, noise))
