"""The AdaIN-VC that SAFN and SPN share, and the stages that read its frozen embeddings."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from aai_jax.config import Config, Network, Training
from aai_jax.config.settings import DecompositionNetwork
from aai_jax.features.prepared import Prepared
from aai_jax.kernels.lanes import Frames, Lanes
from aai_jax.kernels.noise import Noise, fork
from aai_jax.models.blocks import Bank
from aai_jax.models.dp_vae import Vae
from aai_jax.models.networks import ContentEncoder, Decoder, Embeddings, Encoder, SpeakerEncoder
from aai_jax.models.padded import PaddedStage, as_sequences
from aai_jax.models.stage import Batch, Encodings, Stage, Weights
from aai_jax.protocol.channels import tongue_columns


class _ShallowEncoder(Encoder):
    """Its content path has one block."""

    @nn.compact
    def __call__(self, x: Frames, lanes: Lanes, noise: Noise | None) -> Embeddings:
        content = ContentEncoder(self.network.model_copy(update={"blocks": 1}), name="content")
        speaker = SpeakerEncoder(self.network, name="speaker")
        bank = Bank(self.network, name="bank")(x, lanes)
        mean, log_variance = content(content.input(bank), lanes, fork(noise, "content"))
        return Embeddings(
            mean, log_variance, speaker(speaker.input(bank), lanes, fork(noise, "speaker"))
        )


@dataclasses.dataclass(frozen=True)
class Decomposition(Vae):
    section = "decomposition"

    @property
    def encoder(self) -> Encoder:
        return _ShallowEncoder(self.network, name="decomposition_encoder")

    def decoder(self, batch: Batch) -> Decoder:
        """AdaIN-VC's has one convolution a block here, and ours has two."""
        halved = self.network.model_copy(update={"blocks": -(-self.network.blocks // 2)})
        return Decoder(halved, batch.speech.shape[-1], name="decomposition_decoder")

    def settings(self, config: Config) -> Training:
        return config.decomposition

    def reads(self, field: str) -> bool:
        return not field.removeprefix("network.").startswith(("safn.", "spn."))

    def loss_weights(self, config: Config) -> dict[str, float]:
        return {"reconstruction": 1.0, "kl": config.decomposition.kl_weight}


@functools.cache
def decomposition(sizes: DecompositionNetwork) -> Decomposition:
    widths: dict[str, Any] = dict.fromkeys(("width", "bank_width", "content_size"), sizes.width)
    network = Network(blocks=sizes.blocks, bank_taps=sizes.bank_taps, **widths)
    return Decomposition("AdaIN-VC", network, "acoustic")


@dataclasses.dataclass(frozen=True)
class OnDecomposition(PaddedStage):
    """Its module also gets both embeddings side by side, and which channels are the tongue's."""

    name: str
    earlier: Decomposition

    @property
    def starts_from(self) -> tuple[Stage, ...]:
        return (self.earlier,)

    def constants(self, prepared: Prepared, training: Int[np.ndarray, " _"]) -> Weights:
        channels = prepared.channels
        return {"tongue": np.isin(range(len(channels)), tongue_columns(channels))}

    def encode(self, weights: Weights, batch: Batch) -> Encodings:
        heard = self.earlier.embed(weights, batch)
        return {"content": heard.content, "speaker": heard.speaker}

    def inputs(self, weights: Weights, batch: Batch, encodings: Encodings) -> tuple[Any, ...]:
        speech, real = super().inputs(weights, batch, encodings)
        content = as_sequences(encodings["content"])
        speaker = jnp.broadcast_to(encodings["speaker"][:, None], content.shape)
        embeddings = jnp.concatenate([content, speaker], axis=-1, dtype=speech.dtype)
        return speech, real, embeddings, weights["tongue"]
