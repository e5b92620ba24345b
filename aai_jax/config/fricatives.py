"""The settings of fricative inversion. docs/fricatives.md explains them."""

from typing import Annotated, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

from aai_jax.config.settings import Settings

SLOPE_RANGE = (0.7, 1.4)

Slope = Annotated[float, Field(ge=SLOPE_RANGE[0], le=SLOPE_RANGE[1])]
Sizes = Annotated[tuple[Annotated[int, Field(ge=1, le=1200)], ...], Field(min_length=1)]


class Mixture(Settings, frozen=True):
    """The joint Gaussian mixture, and its fit by EM."""

    components: Annotated[int, Field(ge=1, le=256)] = 32
    iterations: PositiveInt = 100
    tolerance: Annotated[float, Field(ge=0)] = 1e-3  # In nats a frame.
    floor: Annotated[float, Field(ge=1e-9)] = 1e-3  # Added to each variance of scaled data.


class FricativeConfig(Settings, frozen=True):
    """The defaults are the paper's."""

    speakers: Annotated[tuple[str, ...], Field(max_length=2)] = ()  # The model is the first one's.
    slopes: dict[str, Slope] = Field(default={"fsew0": 0.94, "msak0": 1.12})
    estimate_slopes: bool = False  # Even where they are stated.
    sweep: tuple[Slope, ...] = tuple(step / 50 for step in range(38, 67))
    atoms: Sizes = (24, 72, 120)
    adjacent_frames: Sizes = (1, 3, 5)
    principal_components: Sizes = (24, 35, 35)
    pairs: Annotated[int, Field(ge=50, le=20_000)] = 2000
    sentence_folds: Annotated[int, Field(ge=2, le=20)] = 5
    running_recordings: PositiveInt = 60
    checks: bool = True
    mixture: Mixture = Mixture()
    seed: NonNegativeInt = 0

    @pydantic.model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if not len(self.atoms) == len(self.adjacent_frames) == len(self.principal_components):
            raise ValueError("atoms, adjacent_frames and principal_components need one length")
        if any(frames % 2 == 0 or frames > 41 for frames in self.adjacent_frames):
            raise ValueError("adjacent_frames must be odd, and at most 41")
        if max(self.principal_components) > 64:
            raise ValueError("principal_components may be at most 64")
        return self
