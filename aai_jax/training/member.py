"""A member is one model being trained: a fold, a seed and hyperparameters."""

import dataclasses
import urllib.parse

import numpy as np

from aai_jax.config import Training
from aai_jax.models.stage import Weights
from aai_jax.protocol.splits import Fold
from aai_jax.training.schedule import Progress
from aai_jax.training.step import Knobs, State


def fold_name(fold: Fold) -> str:
    """Safe as a file name."""
    if fold.held_out is None:
        return "all"
    return f"without-{urllib.parse.quote(fold.held_out, '', errors='surrogateescape')}"


def member_name(fold: Fold, seed: int, variant: str = "") -> str:
    return f"{fold_name(fold)}-seed{seed}" + (variant and f"-{variant}")


@dataclasses.dataclass(eq=False)
class Member:
    fold: Fold
    seed: int
    settings: Training
    loss_weights: dict[str, float]
    inherited: Weights  # The fold's statistics, and what earlier stages trained.
    progress: Progress = dataclasses.field(default_factory=Progress)
    # On the host. While the member is in a slot, they are as of the last `Slots.download`.
    state: State | None = None
    best: Weights | None = None
    variant: str = ""  # Tells apart members of one fold and seed, in a sweep.

    @property
    def name(self) -> str:
        return member_name(self.fold, self.seed, self.variant)

    def knobs(self, key: int) -> Knobs:
        settings = self.settings
        decoupled = settings.decoupled_weight_decay
        return Knobs(
            key=np.uint32(key),
            learning_rate=np.float32(settings.learning_rate * self.progress.rate_factor),
            dropout=np.float32(settings.dropout),
            weight_decay=np.float32(0 if decoupled else settings.weight_decay),
            decoupled_weight_decay=np.float32(settings.weight_decay if decoupled else 0),
            loss_weights={name: np.float32(value) for name, value in self.loss_weights.items()},
        )
