"""What the checks are given, and what they find."""

import dataclasses
import functools
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from aai_jax.features.prepared import Prepared
from aai_jax.protocol.channels import channels_of, sensors_of

Check = Literal[
    "units", "mirrored", "swapped", "layout", "tilt", "head", "drift", "offset",
    "flat", "detached", "jumps", "gaps", "no-speech", "clipped", "prompts", "losses",
]  # fmt: skip

SAMPLED_UTTERANCES = 300


class Fault(NamedTuple):
    """Of a speaker it is a sentence with its cure; of an utterance, a reason to leave it out."""

    check: Check
    text: str
    grave: bool = True  # Training stops, or leaves the utterance out. Otherwise it warns.


class Finding(NamedTuple):
    who: str
    fault: Fault


@dataclasses.dataclass(frozen=True, eq=False)
class Sitting:
    """One speaker's utterances with one gluing of the sensors, in order of name."""

    prepared: Prepared
    speaker: str
    session: str
    utterances: Int[np.ndarray, " utterance"]

    @property
    def title(self) -> str:
        return f"{self.speaker} ({self.session})" if self.session else self.speaker

    @property
    def names(self) -> list[str]:
        return self.prepared.names[self.utterances].tolist()

    @functools.cached_property
    def sensors(self) -> tuple[str, ...]:
        """Those with both midsagittal axes in every utterance."""
        had = np.array(self.prepared.channels)[self.prepared.present[self.utterances].all(axis=0)]
        return tuple(s for s in sensors_of(had.tolist()) if {*channels_of([s])} <= {*had})

    @functools.cached_property
    def columns(self) -> Int[np.ndarray, "sensor 2"]:
        found = [self.prepared.channels.index(name) for name in channels_of(self.sensors)]
        return np.array(found, int).reshape(-1, 2)

    @functools.cached_property
    def means(self) -> Float[np.ndarray, "utterance sensor 2"]:
        return self.prepared.moments[self.utterances, 0][
            :, self.prepared.coefficients + self.columns
        ]

    @functools.cached_property
    def movement(self) -> Float[np.ndarray, "utterance sensor"]:
        """The root mean square distance from the utterance's mean."""
        variances = self.prepared.moments[self.utterances, 1, self.prepared.coefficients :]
        return np.sqrt(variances[:, self.columns].sum(axis=-1))

    def detail(self, name: str) -> Float[np.ndarray, "utterance ..."]:
        return self.prepared.details[name][self.utterances]

    @property
    def sample(self) -> Int[np.ndarray, " _"]:
        """Enough utterances for a picture or a covariance, from first to last."""
        return self.utterances[:: -(-len(self.utterances) // SAMPLED_UTTERANCES)]

    @functools.cached_property
    def cloud(self) -> Float[np.ndarray, "frame sensor 2"]:
        columns, frames = self.prepared.coefficients + self.columns, self.prepared.frames
        spans = self.prepared.rows[self.sample, 1:3]
        return np.concatenate([frames[start:end][:, columns] for start, end in spans])
