"""The stored model of fricative inversion: from speech and its phones to lip and tongue tip."""

import itertools
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from jaxtyping import Int
from numpy.typing import ArrayLike

from aai_jax import __version__, files, store
from aai_jax.config import FrontEnd
from aai_jax.config.fricatives import SLOPE_RANGE, FricativeConfig
from aai_jax.corpus.labels import read_labels
from aai_jax.corpus.utterance import Phone
from aai_jax.errors import InputError
from aai_jax.features.bandwidth import bandwidth_hz
from aai_jax.features.cepstra import HOP, SAMPLE_RATE, Audio, cepstra
from aai_jax.features.examples import LONGEST_MISMATCH_FRAMES
from aai_jax.features.front_end import levelled
from aai_jax.fricatives import slopes
from aai_jax.fricatives.atoms import ANALYSIS, Contexts, in_context, log_mel, power_spectra
from aai_jax.fricatives.mapping import Mapping, pooled
from aai_jax.fricatives.mixture import Mixture
from aai_jax.fricatives.phones import CRITICAL, NOT_FRICATIVE, fricative_of_frames
from aai_jax.fricatives.study import Proposed
from aai_jax.inference.audio import decode
from aai_jax.inference.model import LEAST_BANDWIDTH_SHARE, naming
from aai_jax.inference.trajectories import Trajectories
from aai_jax.protocol.channels import FRAME_RATE, sensor_and_axis

FORMAT_VERSION = 1
BANDWIDTH_FRAMES = 3000

Source = ArrayLike | str | os.PathLike[str]
Labels = Sequence[Phone] | str | os.PathLike[str]


class Description(pydantic.BaseModel, frozen=True):
    """The content of model.json. docs/fricatives.md explains it."""

    system: Literal["IA-1"] = "IA-1"
    channels: tuple[str, ...]
    inputs: tuple[str, ...] = ("log_mel", "phones")
    slope: float
    anchor: str
    training: dict[str, Any]
    training_speakers: tuple[str, ...]
    simulated: bool
    written_by: str
    weights: str = "weights.npz"


def write_model(
    folder: Path, proposed: Proposed, config: FricativeConfig, *, simulated: bool
) -> None:
    speaker, mappings = proposed.speaker, proposed.trained.mappings
    description = Description(
        channels=tuple(mappings),
        slope=proposed.slope,
        anchor=speaker.anchor,
        training=config.model_dump(mode="json"),
        training_speakers=(speaker.name,),
        simulated=simulated,
        written_by=f"aai-jax {__version__}",
    )
    arrays: dict[str, Any] = {"voice": proposed.voice._asdict()}
    for channel, own in mappings.items():
        sensor, axis = sensor_and_axis(channel)
        sizes = {str(n): m._asdict() | {"mixture": m.mixture._asdict()} for n, m in enumerate(own)}
        arrays[channel] = {"posture": speaker.postures[sensor]["xz".index(axis)], "sizes": sizes}
    with files.atomically(folder) as partial:
        store.write_arrays(partial / description.weights, arrays)
        content = description.model_dump(mode="json")
        files.write_json(partial / store.DESCRIPTION, FORMAT_VERSION, content)


def _decoded(audio: Source, sample_rate: float | None, channel: int | None, force: bool) -> Audio:
    source = Path(audio).expanduser() if isinstance(audio, str | os.PathLike) else audio
    with naming(source), decode(source, sample_rate, channel, force) as sound:
        return levelled(sound[:], SAMPLE_RATE, ANALYSIS.f_max)


def _labels(phones: Labels | None, frames: int) -> list[Phone]:
    if phones is None:
        raise InputError(
            "This model gives positions inside fricatives only. Give the recording's phones, as a "
            ".lab file or a TextGrid."
        )
    source = "the phones"
    if isinstance(phones, str | os.PathLike):
        source, phones = f"the phones in {phones}", read_labels(Path(phones).expanduser())
    spoken = [phone for phone in itertools.starmap(Phone, phones) if phone.is_speech]
    end = max((phone.end for phone in spoken), default=0)
    if end * FRAME_RATE > frames + LONGEST_MISMATCH_FRAMES:
        raise InputError(
            f"{source} end at {end:.2f} s, but the audio at {frames / FRAME_RATE:.2f} s; "
            "give this recording's labels, in seconds"
        )
    if (fricative_of_frames(spoken, frames) == NOT_FRICATIVE).all():
        warnings.warn(
            f"There is no fricative among {source}, so no frame has a value.", stacklevel=3
        )
    return spoken


def _require_bandwidth(samples: Audio, fricative_frames: Int[np.ndarray, " _"]) -> None:
    """Audio from a telephone has lost what tells fricatives apart, at whatever rate it is kept."""
    if not len(fricative_frames):
        return
    start = max(0, fricative_frames[0] - BANDWIDTH_FRAMES // 2) * HOP
    mfcc = cepstra(samples[start : start + BANDWIDTH_FRAMES * HOP], FrontEnd())
    if (heard := bandwidth_hz(mfcc, FrontEnd())) < LEAST_BANDWIDTH_SHARE * FrontEnd().f_max:
        raise InputError(
            f"the speech reaches only about {heard / 1000:.1f} kHz, and the model reads up to 8; "
            "use a recording made at 16 kHz or more, or go on with --force or force=True"
        )


class FricativeModel:
    """IA-1. `description` says what it was trained on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        content = files.read_json(folder / store.DESCRIPTION, FORMAT_VERSION)
        try:
            self.description = Description.model_validate(content)
            arrays = store.read_arrays(folder / self.description.weights)
            self._voice = Mixture(**arrays["voice"])
            self._postures = [arrays[name]["posture"] for name in self.description.channels]
            self._mappings = [
                [Mapping(**m | {"mixture": Mixture(**m["mixture"])}) for m in own["sizes"].values()]
                for own in map(arrays.__getitem__, self.description.channels)
            ]
        except (pydantic.ValidationError, KeyError, TypeError) as error:
            raise InputError(f"{folder} is not a whole model. Restore it from a copy.") from error

    def estimate_slope(
        self,
        recordings: Iterable[Source],
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
    ) -> float:
        """One talker's warp, from several of their files or arrays."""
        if isinstance(recordings, str | os.PathLike | np.ndarray):
            recordings = [recordings]
        decoded = (_decoded(audio, sample_rate, channel, False) for audio in recordings)
        if not (speech := [slopes.speech_sample(power_spectra(samples)) for samples in decoded]):
            raise InputError("There are no recordings to estimate a slope from. Give one or more.")
        return slopes.estimate_slope(self._voice, np.concatenate(speech))

    def invert(
        self,
        audio: Source,
        sample_rate: float | None = None,
        phones: Labels | None = None,
        *,
        channel: int | None = None,
        rate: float = FRAME_RATE,
        spread: bool = False,
        force: bool = False,
        slope: float | None = None,
    ) -> Trajectories:
        """A channel is NaN outside the fricatives for which its sensor is critical.

        `spread` is the conditional standard deviation. Without `slope`, it is estimated from
        this audio.
        """
        if slope is not None and not SLOPE_RANGE[0] <= slope <= SLOPE_RANGE[1]:
            raise InputError(
                f"The slope is {slope}. Give one from {SLOPE_RANGE[0]} to {SLOPE_RANGE[1]}."
            )
        samples, channels = _decoded(audio, sample_rate, channel, force), self.description.channels
        spectra = power_spectra(samples)
        fricatives = fricative_of_frames(_labels(phones, len(spectra)), len(spectra))
        if not force:
            _require_bandwidth(samples, np.flatnonzero(fricatives != NOT_FRICATIVE))
        slope = slope or slopes.estimate_slope(self._voice, slopes.speech_sample(spectra))
        energies = log_mel(spectra, slope)
        estimates = np.full((2, len(spectra), len(channels)), np.nan, np.float32)
        for column, name in enumerate(channels):
            frames = np.flatnonzero(np.isin(fricatives, CRITICAL[sensor_and_axis(name)[0]]))
            contexts = Contexts(*in_context(energies, frames))
            by_size = [mapping.estimate(contexts) for mapping in self._mappings[column]]
            estimates[:, frames, column] = pooled(by_size)
        positions = estimates[0] + np.array(self._postures, np.float32)
        times, valid = np.arange(len(spectra)) / FRAME_RATE, np.isfinite(positions).any(axis=1)
        deviation = np.sqrt(estimates[1]) if spread else None
        result = Trajectories(times, channels, positions, valid, deviation)
        return result if rate == FRAME_RATE else result.at_rate(rate)
