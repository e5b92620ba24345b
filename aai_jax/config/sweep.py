"""The settings of a hyperparameter sweep. docs/sweeps.md explains them."""

import math
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt

from aai_jax.config.settings import Config, Settings, Weight

SWEPT_SECTIONS = (
    "network",
    "vae",
    "dual_path",
    "bilstm",
    "decomposition",
    "safn",
    "spn",
    "mcad",
    "best",
    "added",
)
MOST_TRIALS = 10_000


class Parameter(Settings, frozen=True):
    """A config field, with the `values` to choose from or a range from `low` to `high`."""

    name: str
    values: tuple[bool | int | float | str, ...] = ()
    low: float | None = None
    high: float | None = None
    log: bool = False

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if self.name.partition(".")[0] not in SWEPT_SECTIONS:
            raise ValueError(f"{self.name} is not in {', '.join(SWEPT_SECTIONS)}, which are swept")
        ends = [end for end in (self.low, self.high) if end is not None]
        if len(ends) != (0 if self.values else 2):
            raise ValueError(f"{self.name} needs either values, or low and high")
        if ends and not (0 if self.log else -math.inf) < ends[0] < ends[1]:
            raise ValueError(f"{self.name} needs low under high, and over 0 with log")
        if len(set(self.values)) < len(self.values):
            raise ValueError(f"{self.name} lists a value twice")
        return self


class SweepConfig(Settings, frozen=True):
    base: Config = Config()  # What a trial does not change. Its `system` is the one tuned.
    space: tuple[Parameter, ...] = ()
    search: Literal["grid", "random", "tpe"] = "tpe"
    trials: Annotated[int, Field(ge=1, le=MOST_TRIALS)] = 16  # For each fold.
    round_size: Annotated[int, Field(ge=1, le=MOST_TRIALS)] = 4
    prune: bool = True
    validation: Literal["sentences", "speaker"] = "sentences"
    folds: tuple[str, ...] = ()  # Held-out speakers; empty means all.
    minutes: Weight = 0.0  # The time budget; 0 means none.
    seed: NonNegativeInt = 0  # Of the proposals.

    @pydantic.model_validator(mode="after")
    def _searchable(self) -> Self:
        names = [parameter.name for parameter in self.space]
        if len(set(names)) < len(names):
            raise ValueError("space names a field twice")
        if self.search == "grid":
            sizes = [len(parameter.values) for parameter in self.space]
            if not 0 < math.prod(sizes) <= MOST_TRIALS:
                raise ValueError(
                    f"a grid needs values for every parameter, and at most {MOST_TRIALS} points"
                )
        return self
