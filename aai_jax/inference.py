"""From speech to trajectories, with a stored model."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from aai_jax import store
from aai_jax.corpus.utterance import Phone
from aai_jax.errors import InputError
from aai_jax.features.front_end import analyse
from aai_jax.kernels.backend import choose_compute
from aai_jax.kernels.lanes import TILE, Frames, Grid, Lanes
from aai_jax.models.stage import Weights, in_millimetres, standardised
from aai_jax.models.systems import System, registered_systems
from aai_jax.protocol.channels import FRAME_RATE

SHORTEST_PROGRAM_FRAMES = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Trajectories:
    """Positions in mm. Outside the speech `valid` is False, and its first or last frame is held."""

    times: Float[np.ndarray, " frame"]
    channels: tuple[str, ...]
    positions: Float[np.ndarray, "frame channel"]
    valid: Bool[np.ndarray, " frame"]
    spread: Float[np.ndarray, "frame channel"] | None = None


@functools.partial(jax.jit, static_argnums=0)
def _predict(system: System, weights: Weights, mfcc: Frames, length: Int[Array, ""]) -> Frames:
    start, statistics = jnp.zeros(1, int), weights["statistics"]
    lanes = Lanes.place(
        start, start, length[None], Grid(len(mfcc), 1, 1), choose_compute("float32")
    )
    no_ema = jnp.zeros((*mfcc.shape[:3], len(statistics["target_mean"])))
    predicted = system.predict(weights, standardised(lanes, mfcc, no_ema, statistics))
    return in_millimetres(predicted, statistics)


class Model:
    """A trained system. `description` says what it is and what it was trained on."""

    def __init__(self, folder: Path) -> None:
        self.description = store.read_description(folder)
        self._folder = folder
        systems = registered_systems(self.description.network)
        if self.description.system not in systems:
            raise InputError(
                f"{folder} holds the unknown system {self.description.system}. Upgrade aai-jax."
            )
        self._system = systems[self.description.system]
        self._weights = self._read(self.description.weights)

    def _read(self, name: str) -> Weights:
        return jax.device_put(store.read_arrays(self._folder / name))

    @functools.cached_property
    def _fold_weights(self) -> list[Weights]:
        return [self._read(name) for name in self.description.folds.values()]

    def _targets(
        self, weights: Weights, mfcc: Float[np.ndarray, "frame coefficient"]
    ) -> Float[np.ndarray, "frame channel"]:
        # Padding to a power of two lets a few compiled programs serve every length.
        frames = max(SHORTEST_PROGRAM_FRAMES, 1 << (len(mfcc) - 1).bit_length())
        tiles = np.pad(mfcc, ((0, frames - len(mfcc)), (0, 0))).reshape(frames // TILE, TILE, 1, -1)
        predicted = _predict(self._system, weights, tiles, np.int32(len(mfcc)))
        return np.asarray(predicted).reshape(frames, -1)[: len(mfcc)]

    def invert(
        self,
        audio: ArrayLike,
        sample_rate: float,
        phones: Sequence[Phone] | None = None,
        *,
        spread: bool = False,
    ) -> Trajectories:
        """Inverts one utterance. `phones` is read only by systems that list it in their inputs.

        With `spread`, also gives the standard deviation between the folds' models.
        """
        mfcc, start, end = analyse(audio, sample_rate, self.description.front_end)
        frames = np.arange(len(mfcc))
        nearest = frames.clip(start, end - 1) - start
        positions = self._targets(self._weights, mfcc[start:end])[nearest]
        if self.description.data.add_posture:
            positions += np.asarray(self._weights["statistics"]["posture"])
        deviation = None
        if spread:
            if len(self._fold_weights) < 2:
                raise InputError(f"{self._folder} has under two folds, so it gives no spread.")
            by_fold = [self._targets(weights, mfcc[start:end]) for weights in self._fold_weights]
            deviation = np.std(by_fold, axis=0)[nearest]
        valid = (frames >= start) & (frames < end)
        channels = self.description.channels
        return Trajectories(frames / FRAME_RATE, channels, positions, valid, deviation)


def load_model(folder: str | os.PathLike[str]) -> Model:
    """Opens the `model` folder of a run."""
    model = Model(Path(folder).expanduser().absolute())
    if model.description.simulated:
        warnings.warn(
            f"{folder} was trained on simulated speech, and says little about real speakers.",
            stacklevel=2,
        )
    return model
