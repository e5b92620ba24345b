"""Adapts a trained system to new recordings. A dual path is trained from encoder to decoder."""

import dataclasses

from jaxtyping import Array, Int, PRNGKeyArray

from aai_jax.config import Config, Training
from aai_jax.kernels.lanes import Frames
from aai_jax.kernels.noise import Noise
from aai_jax.models.best import LEARNER
from aai_jax.models.losses import Term
from aai_jax.models.padded import NETWORK
from aai_jax.models.stage import Batch, Encodings, Stage, Weights

# The encoder too, since a new lab differs most in how it sounds.
PARTS = ("acoustic_encoder", "content_inversion", "speaker_inversion", "articulatory_decoder")
WHOLE = (NETWORK, LEARNER)  # Of the other stages.


@dataclasses.dataclass(frozen=True)
class FineTuning(Stage):
    base: Stage
    name: str = "fine-tuning"
    watches = "rmse_mm"

    @property
    def padded(self) -> bool:
        return self.base.padded

    @property
    def reads_phones(self) -> bool:
        return self.base.reads_phones

    @property
    def gap(self) -> int:
        return self.base.gap

    @property
    def cost(self) -> tuple[int, int]:
        trained, frozen = self.base.cost
        return trained + frozen // 2, 0

    def settings(self, config: Config) -> Training:
        return config.dual_path

    def loss_weights(self, config: Config) -> dict[str, float]:
        return {"trajectory": 1.0}

    def init(self, key: PRNGKeyArray, inherited: Weights, batch: Batch) -> Weights:
        return {part: inherited[part] for part in PARTS + WHOLE if part in inherited}

    def after_step(self, before: Weights, after: Weights, steps: Int[Array, ""]) -> Weights:
        return self.base.after_step(before, after, steps)

    def loss(
        self, weights: Weights, batch: Batch, encodings: Encodings, noise: Noise | None
    ) -> tuple[dict[str, Term], Frames]:
        terms, decoded = self.base.loss(weights, batch, self.base.encode(weights, batch), noise)
        return {"trajectory": terms["trajectory"]}, decoded
