"""Stages whose network sees ordinary padded arrays, `[utterance, time, channel]`."""

import abc
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from aai_jax.config import Config
from aai_jax.kernels.lanes import TILE, Frames
from aai_jax.kernels.noise import Noise
from aai_jax.models import losses
from aai_jax.models.losses import Term
from aai_jax.models.stage import Batch, Encodings, Stage, Weights

Sequences = Float[Array, "_utterance _time _"]
Real = Bool[Array, "_utterance _time 1"]  # False on padding.

NETWORK = "network"  # The part that predicts.


def as_sequences(frames: Array) -> Array:
    return jnp.moveaxis(frames, 2, 0).reshape(frames.shape[2], -1, frames.shape[3])


def as_frames(x: Sequences) -> Frames:
    return jnp.moveaxis(x.reshape(len(x), -1, TILE, x.shape[-1]), 0, 2).astype(jnp.float32)


class PaddedStage(Stage):
    """Its module is called with `inputs` and the noise, and gives standardised trajectories by
    name. "trajectory" is the prediction, and each is trained on its mean squared error."""

    watches = "rmse_mm"

    @property
    def padded(self) -> bool:
        return True

    @property
    def gap(self) -> int:
        return 0

    @abc.abstractmethod
    def module(self, channels: int) -> nn.Module: ...

    def inputs(self, weights: Weights, batch: Batch, encodings: Encodings) -> tuple[Any, ...]:
        speech = batch.speech.astype(batch.lanes.compute.dtype)
        return as_sequences(speech), as_sequences(batch.lanes.real)

    def loss_weights(self, config: Config) -> dict[str, float]:
        return {"trajectory": 1.0}

    def init(self, key: PRNGKeyArray, inherited: Weights, batch: Batch) -> Weights:
        inputs = self.inputs(inherited, batch, self.encode(inherited, batch))
        return {NETWORK: self.module(batch.ema.shape[-1]).init(key, *inputs, None)["params"]}

    def outputs(
        self, weights: Weights, batch: Batch, encodings: Encodings, noise: Noise | None
    ) -> dict[str, Frames]:
        module, inputs = self.module(batch.ema.shape[-1]), self.inputs(weights, batch, encodings)
        found: Any = module.apply({"params": weights[NETWORK]}, *inputs, noise)
        return {name: batch.where_recorded(as_frames(x)) for name, x in found.items()}

    def loss(
        self, weights: Weights, batch: Batch, encodings: Encodings, noise: Noise | None
    ) -> tuple[dict[str, Term], Frames]:
        outputs = self.outputs(weights, batch, encodings, noise)
        terms = {k: losses.squared_error(x, batch.ema, batch.lanes) for k, x in outputs.items()}
        return terms, outputs["trajectory"]

    def predict(self, weights: Weights, batch: Batch) -> Frames:
        return self.outputs(weights, batch, self.encode(weights, batch), None)["trajectory"]
