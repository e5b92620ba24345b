"""Our own model: one stack of convolutions from speech to trajectories. See docs/best.md."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from aai_jax.config import Config, Network, Training
from aai_jax.config.settings import BestNetwork
from aai_jax.kernels.lanes import HOPPER_TAPS, Frames, Lanes
from aai_jax.kernels.noise import Noise, fork
from aai_jax.models import losses
from aai_jax.models.blocks import ConvBlocks, Linear
from aai_jax.models.losses import Term
from aai_jax.models.padded import NETWORK
from aai_jax.models.smoothing import smoothed
from aai_jax.models.stage import Batch, Encodings, Stage, Weights, reads_ssl
from aai_jax.models.warping import warped

LEARNER = "learner"  # The part that Adam moves. NETWORK, which predicts, is its running average.
SMOOTHING_FRAMES = 7
LONGEST_AVERAGE = 1000  # Steps. Until then it spans the last ninth of them.


class _Network(nn.Module):
    sizes: BestNetwork
    channels: int

    @nn.compact
    def __call__(self, speech: Frames, lanes: Lanes, noise: Noise | None) -> Frames:
        x = Linear(self.sizes.width, name="input")(speech.astype(lanes.compute.dtype))
        x = ConvBlocks(Network(taps=HOPPER_TAPS), self.sizes.blocks, name="blocks")(x, lanes, noise)
        x = Linear(self.channels, name="output")(x).astype(jnp.float32)
        return smoothed(x, lanes, SMOOTHING_FRAMES)


@dataclasses.dataclass(frozen=True)
class Best(Stage):
    name: str
    sizes: BestNetwork
    watches = "rmse_mm"
    section = "best"

    @property
    def gap(self) -> int:
        return max(HOPPER_TAPS, SMOOTHING_FRAMES) // 2

    @property
    def cost(self) -> tuple[int, int]:
        return 2 * self.sizes.blocks * HOPPER_TAPS * self.sizes.width**2, 0

    def settings(self, config: Config) -> Training:
        return config.best

    def loss_weights(self, config: Config) -> dict[str, float]:
        return {"trajectory": 1.0, "correlation": config.best.correlation_weight}

    def init(self, key: PRNGKeyArray, inherited: Weights, batch: Batch) -> Weights:
        network = _Network(self.sizes, batch.ema.shape[-1])
        fresh = network.init(key, batch.speech, batch.lanes, None)["params"]
        return {LEARNER: fresh, NETWORK: fresh}

    def after_step(self, before: Weights, after: Weights, steps: Int[Array, ""]) -> Weights:
        share = jnp.maximum(9 / (steps + 10), 1 / LONGEST_AVERAGE)
        parts = before[NETWORK], after[LEARNER]
        return after | {NETWORK: jax.tree.map(lambda old, new: old + share * (new - old), *parts)}

    def predict(self, weights: Weights, batch: Batch, noise: Noise | None = None) -> Frames:
        speech, statistics = batch.speech, weights["statistics"]
        if noise is not None and self.sizes.warp and not reads_ssl(statistics):
            speech = warped(batch, statistics, self.sizes.warp, noise.fork("warp"))
        own = {"params": weights[NETWORK if noise is None else LEARNER]}
        network = _Network(self.sizes, batch.ema.shape[-1])
        predicted: Any = network.apply(own, speech, batch.lanes, fork(noise, "blocks"))
        return predicted

    def loss(
        self, weights: Weights, batch: Batch, encodings: Encodings, noise: Noise | None
    ) -> tuple[dict[str, Term], Frames]:
        predicted = batch.where_recorded(self.predict(weights, batch, noise))
        terms = {
            "trajectory": losses.frame_distance(predicted, batch.ema, batch.lanes, "l1"),
            "correlation": losses.lack_of_correlation(predicted, batch.ema, batch.lanes),
        }
        return terms, predicted
