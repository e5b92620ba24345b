"""The paper's two ways of choosing atoms, each trained for every channel and input size."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float

from aai_jax.config.fricatives import FricativeConfig
from aai_jax.fricatives.atoms import adjacent_atoms
from aai_jax.fricatives.mapping import Mapping, fit_mapping, most_relevant, relevance
from aai_jax.fricatives.speaker import Speaker
from aai_jax.protocol.channels import sensor_and_axis

Choice = Literal["relevant", "adjacent"]
# By channel, over the frames for which its sensor is critical.
Estimates = dict[str, Float[np.ndarray, "size 2 _"]]


@dataclasses.dataclass(frozen=True, eq=False)
class Trained:
    mappings: dict[str, list[Mapping]]  # By channel, one for each size.
    relevance: dict[str, Float[np.ndarray, " atom"]]  # Empty for adjacent atoms.


@dataclasses.dataclass(frozen=True)
class Systems:
    """Trains and applies mappings side by side, as one alone leaves cores idle."""

    config: FricativeConfig
    sensors: Sequence[str]
    pool: Executor

    def train(
        self,
        speaker: Speaker,
        choice: Choice,
        slope: float,
        allowed: Bool[np.ndarray, " frame"] | None = None,
    ) -> Trained:
        """It reads the speaker's `allowed` frames, or else all of them."""
        config, everywhere, fits = self.config, speaker.contexts(slope), {}
        maps: dict[str, np.ndarray] = {}
        for sensor in self.sensors:
            frames = speaker.frames_of(sensor)
            frames = frames if allowed is None else frames[allowed[frames]]
            contexts, targets = everywhere.of(frames), speaker.targets[sensor][frames]
            channels = f"{sensor}_x", f"{sensor}_z"
            if choice == "relevant":
                maps |= dict(
                    zip(channels, relevance(contexts, targets, config.pairs).T, strict=True)
                )
            for channel, target in zip(channels, targets.T, strict=True):
                inputs = (
                    [most_relevant(maps[channel], count) for count in config.atoms]
                    if choice == "relevant"
                    else list(map(adjacent_atoms, config.adjacent_frames))
                )
                fits[channel] = [
                    self.pool.submit(
                        fit_mapping, contexts, target, *size, config.mixture, config.seed
                    )
                    for size in zip(inputs, config.principal_components, strict=True)
                ]
        return Trained({name: [fit.result() for fit in own] for name, own in fits.items()}, maps)

    def apply(
        self,
        trained: Trained,
        speaker: Speaker,
        slope: float,
        allowed: Bool[np.ndarray, " frame"] | None = None,
    ) -> Estimates:
        everywhere, jobs = speaker.contexts(slope), {}
        for channel, mappings in trained.mappings.items():
            frames = speaker.frames_of(sensor_and_axis(channel)[0])
            contexts = everywhere.of(frames if allowed is None else frames[allowed[frames]])
            jobs[channel] = [self.pool.submit(mapping.estimate, contexts) for mapping in mappings]
        return {name: np.stack([job.result() for job in own]) for name, own in jobs.items()}
