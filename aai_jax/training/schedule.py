"""One member's progress: reduce-on-plateau, early stopping and its learning curves."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Literal

from aai_jax.config import Training


@dataclasses.dataclass
class Progress:
    """Plain values, so that it is stored as JSON."""

    batch: int = 0  # The next one of the current epoch.
    sums: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # Total and count.
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    rate_factor: float = 1.0
    best_score: float | None = None
    best_epoch: int = 0  # Counted from 1; 0 means that there are no weights to keep.
    stopped: Literal["epochs", "patience", "diverged", "pruned"] | None = None
    # Its share of the clock time of steps and validation, among the members trained with it.
    seconds: float = dataclasses.field(default=0.0, compare=False)

    @property
    def epochs(self) -> int:
        return len(self.history)

    def add_step(self, terms: Mapping[str, tuple[float, float]]) -> None:
        self.batch += 1
        if not all(math.isfinite(total) for total, _ in terms.values()):
            self.stopped = "diverged"
            return
        for name, (total, count) in terms.items():
            sums = self.sums.setdefault(name, [0.0, 0.0])
            sums[:] = sums[0] + total, sums[1] + count

    def end_epoch(self, validation: Mapping[str, float], watched: str, settings: Training) -> bool:
        """Says whether the weights are now the best. With no validation the last ones are."""
        if not all(map(math.isfinite, validation.values())):
            self.stopped = "diverged"
            return False
        self.history.append(
            {f"training/{name}": total / count for name, (total, count) in self.sums.items()}
            | {f"validation/{name}": value for name, value in validation.items()}
            | {"learning_rate": settings.learning_rate * self.rate_factor}
        )
        self.batch, self.sums = 0, {}
        score = validation.get(watched)
        if score is None or self.best_score is None or score < self.best_score:
            self.best_score, self.best_epoch = score, self.epochs
        waited = self.epochs - self.best_epoch
        if waited and waited % settings.plateau_epochs == 0:
            self.rate_factor *= settings.plateau_factor
        if waited >= settings.patience_epochs:
            self.stopped = "patience"
        elif self.epochs >= settings.epochs:
            self.stopped = "epochs"
        return not waited
