"""The stages of DP-VAE (Fang): two VAEs, and then the dual path between their embeddings."""

import dataclasses
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from aai_jax.config import Config, Network, Training
from aai_jax.kernels.lanes import Frames, PerUtterance
from aai_jax.kernels.noise import Noise, fork
from aai_jax.models import losses
from aai_jax.models.losses import Term
from aai_jax.models.networks import ContentInversion, Decoder, Encoder, SpeakerInversion
from aai_jax.models.stage import Batch, Encodings, Stage, Weights


def _call(module: nn.Module, weights: Weights, *arguments: Any) -> Any:
    return module.apply({"params": weights[str(module.name)]}, *arguments)


def _fresh(module: nn.Module, key: PRNGKeyArray, *arguments: Any) -> Weights:
    return {str(module.name): module.init(key, *arguments, None)["params"]}


def _blank_embeddings(network: Network, batch: Batch) -> tuple[Frames, PerUtterance]:
    content = jnp.zeros((*batch.speech.shape[:3], network.content_size))
    return content, jnp.zeros((len(batch.lanes.lengths), network.width))


def _reach(network: Network) -> int:
    return max(network.taps, *network.bank_taps) // 2


def _block_cost(network: Network) -> int:
    return 2 * network.taps * network.width**2


@dataclasses.dataclass(frozen=True)
class Vae(Stage):
    """The ac-VAE or ar-VAE (Eq. 3-5). With `acoustic_speaker`, the ar-VAE of Fig. 3."""

    name: str
    network: Network
    domain: Literal["acoustic", "articulatory"]
    acoustic_speaker: bool = False
    watches = "loss"

    @property
    def starts_from(self) -> tuple[Stage, ...]:
        return (acoustic_vae(self.network),) if self.acoustic_speaker else ()

    @property
    def listens(self) -> bool:
        return self.domain == "acoustic" or self.acoustic_speaker

    @property
    def gap(self) -> int:
        return _reach(self.network)

    @property
    def cost(self) -> tuple[int, int]:
        stack = self.network.blocks * _block_cost(self.network)
        return (2 * stack, stack) if self.acoustic_speaker else (3 * stack, 0)

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.network, not self.acoustic_speaker, name=f"{self.domain}_encoder")

    def decoder(self, batch: Batch) -> Decoder:
        return Decoder(self.network, self.features(batch).shape[-1], name=f"{self.domain}_decoder")

    def features(self, batch: Batch) -> Frames:
        return batch.speech if self.domain == "acoustic" else batch.ema

    def embed(self, weights: Weights, batch: Batch, noise: Noise | None = None) -> Any:
        return _call(self.encoder, weights, self.features(batch), batch.lanes, noise)

    def settings(self, config: Config) -> Training:
        return config.vae

    def reads(self, field: str) -> bool:
        return not field.startswith("dual_path.") and "_inversion_" not in field

    def loss_weights(self, config: Config) -> dict[str, float]:
        return {"reconstruction": 1.0, "kl": config.vae.kl_weight}

    def init(self, key: PRNGKeyArray, inherited: Weights, batch: Batch) -> Weights:
        first, second = jax.random.split(key)
        embeddings = _blank_embeddings(self.network, batch)
        encoder = _fresh(self.encoder, first, self.features(batch), batch.lanes)
        return encoder | _fresh(self.decoder(batch), second, *embeddings, batch.lanes)

    def encode(self, weights: Weights, batch: Batch) -> Encodings:
        if not self.acoustic_speaker:
            return {}
        return {"speaker": acoustic_vae(self.network).embed(weights, batch).speaker}

    def loss(
        self, weights: Weights, batch: Batch, encodings: Encodings, noise: Noise | None
    ) -> tuple[dict[str, Term], Frames]:
        lanes = batch.lanes
        mean, log_variance, speaker = self.embed(weights, batch, fork(noise, "encoder"))
        content = mean
        if noise is not None:
            deviation = jnp.exp(log_variance.astype(jnp.float32) / 2)
            content = mean + deviation * noise.fork("sample").normal(lanes, mean.shape[-1])
        speaker = encodings.get("speaker", speaker)
        decoded = _call(
            self.decoder(batch), weights, content, speaker, lanes, fork(noise, "decoder")
        )
        if self.domain == "articulatory":
            decoded = batch.where_recorded(decoded)
        error = losses.frame_distance(decoded, self.features(batch), lanes, self.network.distance)
        kl = losses.kl_divergence(mean, log_variance, lanes)
        return {"reconstruction": error, "kl": kl}, decoded


def acoustic_vae(network: Network) -> Vae:
    return Vae("ac-VAE", network, "acoustic")


@dataclasses.dataclass(frozen=True)
class DualPath(Stage):
    """Inverts content and speaker apart, and decodes them with the ar-VAE's decoder (Eq. 6-9)."""

    name: str
    network: Network
    tune_decoder: bool = True
    acoustic_speaker: bool = False
    watches = "rmse_mm"
    embeds = True

    @property
    def articulatory_vae(self) -> Vae:
        name = "ar-VAE_acspkEmb" if self.acoustic_speaker else "ar-VAE"
        return Vae(name, self.network, "articulatory", self.acoustic_speaker)

    @property
    def starts_from(self) -> tuple[Stage, ...]:
        return acoustic_vae(self.network), self.articulatory_vae

    @property
    def gap(self) -> int:
        return _reach(self.network)

    @property
    def cost(self) -> tuple[int, int]:
        sizes, block = self.network, _block_cost(self.network)
        return (sizes.content_inversion_blocks + sizes.blocks) * block, 4 * sizes.blocks * block

    @property
    def content_inversion(self) -> ContentInversion:
        return ContentInversion(self.network, name="content_inversion")

    @property
    def speaker_inversion(self) -> SpeakerInversion:
        return SpeakerInversion(self.network, name="speaker_inversion")

    def settings(self, config: Config) -> Training:
        return config.dual_path

    def loss_weights(self, config: Config) -> dict[str, float]:
        speaker = {} if self.acoustic_speaker else {"speaker": config.dual_path.speaker_weight}
        return {"content": config.dual_path.content_weight, **speaker, "trajectory": 1.0}

    def init(self, key: PRNGKeyArray, inherited: Weights, batch: Batch) -> Weights:
        first, second = jax.random.split(key)
        content, speaker = _blank_embeddings(self.network, batch)
        trained = _fresh(self.content_inversion, first, content, batch.lanes)
        if not self.acoustic_speaker:
            trained |= _fresh(self.speaker_inversion, second, speaker)
        if self.tune_decoder:
            trained["articulatory_decoder"] = inherited["articulatory_decoder"]
        return trained

    def _heard(self, weights: Weights, batch: Batch) -> Encodings:
        heard = acoustic_vae(self.network).embed(weights, batch)
        return {"content": heard.content, "speaker": heard.speaker}

    def encode(self, weights: Weights, batch: Batch) -> Encodings:
        measured = self.articulatory_vae.embed(weights, batch)
        speaker = {} if self.acoustic_speaker else {"true_speaker": measured.speaker}
        return {**self._heard(weights, batch), "true_content": measured.content, **speaker}

    def _invert(
        self, weights: Weights, batch: Batch, encodings: Encodings, noise: Noise | None
    ) -> Encodings:
        content, speaker = encodings["content"], encodings["speaker"]
        content = _call(
            self.content_inversion, weights, content, batch.lanes, fork(noise, "content")
        )
        if not self.acoustic_speaker:
            speaker = _call(self.speaker_inversion, weights, speaker, fork(noise, "speaker"))
        return {"content": content, "speaker": speaker}

    def _decode(
        self, weights: Weights, batch: Batch, inverted: Encodings, noise: Noise | None
    ) -> Frames:
        decoder = self.articulatory_vae.decoder(batch)
        return _call(decoder, weights, inverted["content"], inverted["speaker"], batch.lanes, noise)

    def loss(
        self, weights: Weights, batch: Batch, encodings: Encodings, noise: Noise | None
    ) -> tuple[dict[str, Term], Frames]:
        how = batch.lanes, self.network.distance
        inverted = self._invert(weights, batch, encodings, noise)
        decoded = self._decode(weights, batch, inverted, fork(noise, "decoder"))
        decoded = batch.where_recorded(decoded)
        terms = {
            "content": losses.frame_distance(inverted["content"], encodings["true_content"], *how),
            "trajectory": losses.frame_distance(decoded, batch.ema, *how),
        }
        if not self.acoustic_speaker:
            speakers = inverted["speaker"], encodings["true_speaker"]
            terms["speaker"] = losses.utterance_distance(*speakers, *how)
        return terms, decoded

    def predict(self, weights: Weights, batch: Batch, oracle: tuple[str, ...] = ()) -> Frames:
        """Standardised trajectories. The embeddings named in `oracle` come from the real EMA."""
        encodings = (self.encode if oracle else self._heard)(weights, batch)
        inverted = self._invert(weights, batch, encodings, None)
        measured = {name: encodings[f"true_{name}"] for name in oracle}
        return self._decode(weights, batch, inverted | measured, None)
