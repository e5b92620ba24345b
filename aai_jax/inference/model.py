"""A stored model, and the way from a recording to its trajectories."""

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import threadpoolctl
from jaxtyping import Float
from numpy.typing import ArrayLike

from aai_jax import files, store
from aai_jax.corpus.utterance import Phone
from aai_jax.errors import InputError
from aai_jax.features import pauses
from aai_jax.features.bandwidth import bandwidth_hz
from aai_jax.features.cepstra import HOP
from aai_jax.features.front_end import Powers, excerpt_features
from aai_jax.features.phones import SILENCE, Codes, phone_codes
from aai_jax.features.speech_model import Layer, SpeechModel, at_frames
from aai_jax.inference import audio as sounds
from aai_jax.inference import hub, layout, network
from aai_jax.inference.network import Features
from aai_jax.inference.trajectories import Trajectories
from aai_jax.models import added
from aai_jax.models.stage import Weights
from aai_jax.models.systems import registered_systems
from aai_jax.protocol.channels import FRAME_RATE

Result = TypeVar("Result")

LEAST_BANDWIDTH_SHARE = 0.82
UTTERANCES_FOR_BANDWIDTH = 8
MOST_THREADS = 8
KEPT_SPANS = 256  # Of self-supervised features, which are slow to compute: at most 1 MB a layer.


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


@contextlib.contextmanager
def side_by_side() -> Iterator[ThreadPoolExecutor]:
    """BLAS keeps to one thread meanwhile: its idle ones spin, which triples the features' cost."""
    threads = min(os.cpu_count() or 1, MOST_THREADS) + 1
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        yield pool


class _Recording:
    """Computes an utterance's features when they are asked for, so that none need be kept."""

    def __init__(
        self,
        sound: sounds.Sound,
        model: "Model",
        intervals: Sequence[Phone] | None,
        phones: Sequence[Phone] | None,
    ) -> None:
        self._sound, self._settings = sound, model.description.front_end
        self._powers: Powers = pauses.measure(sound)
        if intervals is None:
            self.layout = layout.of_recording(self._powers)
        else:
            self.layout = layout.of_talker(self._powers, [Phone(*own) for own in intervals])
        self._batches = network.plan(
            self.layout.lengths, model.system.gap, padded=model.system.padded
        )
        self._phones = model.phone_codes(phones, len(self.layout.valid))
        self._speech_model = model.speech_model()
        self._kept: dict[pauses.Span, list[Layer]] = {}

    def _span_ssl(self, span: pauses.Span) -> Features:
        assert self._speech_model is not None
        around = self.layout.with_margins(span)
        if not (layers := self._kept.get(span)):
            samples = self._sound[around.start * HOP : around.end * HOP]
            layers = self._speech_model(samples, slice(0, around.length))
            if len(self._kept) < KEPT_SPANS:
                self._kept[span] = layers
        frames = np.arange(span.start, span.end) - around.start
        return np.hstack([at_frames(layer, frames) for layer in layers])

    def _span_mfcc(self, span: pauses.Span) -> Features:
        around = self.layout.with_margins(span)
        samples, power = self._sound[around.start * HOP : around.end * HOP], self._powers.plain
        own = slice(span.start - around.start, span.end - around.start)
        return excerpt_features(samples, power[around.frames], own, self._settings)

    def features(self, utterance: int, *, mfcc: bool = False) -> Features:
        of_span = self._span_ssl if self._speech_model and not mfcc else self._span_mfcc
        spans = self.layout.utterances[utterance]
        speech = np.concatenate([of_span(span) for span in spans])
        if mfcc or self._phones is None:
            return speech
        return np.c_[speech, np.concatenate([self._phones[span.frames] for span in spans])]

    def bandwidth_hz(self) -> float:
        count = len(self.layout.utterances)
        some = range(0, count, -(-count // UTTERANCES_FOR_BANDWIDTH))
        heard = max(bandwidth_hz(self.features(at, mfcc=True), self._settings) for at in some)
        return min(heard, self._sound.sample_rate / 2)

    def each(
        self, work: Callable[[list[Features]], Sequence[Result]]
    ) -> Iterator[tuple[int, Result]]:
        """Works on several batches at once, and gives each utterance's result."""

        def of_batch(batch: list[int]) -> list[tuple[int, Result]]:
            return list(zip(batch, work([self.features(index) for index in batch]), strict=True))

        if len(self._batches) == 1:
            yield from of_batch(self._batches[0])
            return
        with side_by_side() as pool:
            for results in pool.map(of_batch, self._batches):
                yield from results


class Model:
    """A trained system. `description` says what it is and what it was trained on."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.description = folder, store.read_description(folder)
        systems = registered_systems(self.description.network)
        if self.description.system not in systems:
            raise InputError(
                f"{folder} holds the unknown system {self.description.system}. Upgrade aai-jax. "
                + added.CURE
            )
        self.system = systems[self.description.system]
        self._check_source()
        self.weights = self._read(self.description.weights)
        self._statistics = jax.device_get(self.weights["statistics"])
        self._speech_model: SpeechModel | None = None
        self._loading = threading.Lock()

    def _check_source(self) -> None:
        if isinstance(stage := self.system.stage, added.AddedStage):
            trained = self.description.training.get("added", {}).get(stage.key, {}).get("source")
            if trained != stage.source:
                warnings.warn(
                    f"The file of {stage.key} has changed since {self.folder} was trained.",
                    stacklevel=2,
                )

    def phone_codes(self, phones: Sequence[Phone] | None, frames: int) -> Codes | None:
        """None for a system that reads none."""
        if not self.system.reads_phones:
            return None
        if phones is None:
            raise InputError(
                f"{self.system.name} reads the recording's phones; give them as phones=, or use "
                "aai invert with a TextGrid beside the audio"
            )
        phones = [Phone(*own) for own in phones]
        layout.labelled_frames(phones, frames)
        codes = phone_codes(phones, frames)
        known = np.isin(codes[codes != SILENCE], self.weights["phones"])
        if 2 * known.sum() <= len(known):
            raise InputError(
                "most of the labels are not phones that the model was trained on; give a tier of "
                "phones in its corpus's alphabet"
            )
        return codes

    def require_own_features(self, digest: str | None) -> None:
        if (ssl := self.description.ssl) and digest != self.description.ssl_digest:
            raise InputError(
                f"{ssl.model} no longer has the weights that {self.folder} was trained on. In its "
                f"{store.DESCRIPTION}, set ssl.model to their folder or to NAME@REVISION."
            )

    def speech_model(self) -> SpeechModel | None:
        """What computes its self-supervised features, loaded at the first call."""
        with self._loading:
            if self.description.ssl and not self._speech_model:
                loaded = SpeechModel(self.description.ssl)
                self.require_own_features(loaded.digest)
                self._speech_model = loaded
        return self._speech_model

    def _read(self, name: str) -> Weights:
        return jax.device_put(store.read_arrays(self.folder / name))

    @functools.cached_property
    def fold_weights(self) -> dict[str, Weights]:
        """By the speaker or group that they were trained without."""
        return {held_out: self._read(name) for held_out, name in self.description.folds.items()}

    def weights_without(self, speaker: str) -> Weights | None:
        """Of the fold that held a training speaker out."""
        fold = self.description.groups.get(speaker, speaker)
        return self.fold_weights[fold] if fold in self.description.folds else None

    def require_folds(self) -> None:
        if len(self.description.folds) < 2:
            raise InputError(f"{self.folder} has under two folds, so it gives no spread.")

    def _check_bandwidth(self, recording: _Recording) -> None:
        trained = bandwidth_hz(self._statistics["mfcc_mean"][None], self.description.front_end)
        if (heard := recording.bandwidth_hz()) < LEAST_BANDWIDTH_SHARE * trained:
            raise InputError(
                f"the speech reaches only about {heard / 1000:.1f} kHz and the model was trained "
                f"on {trained / 1000:.1f} kHz, which would move the output by millimetres; use a "
                "recording made at 16 kHz or more, or go on with --force or force=True"
            )

    def _speaker(self, recording: _Recording, weights: Weights) -> Float[np.ndarray, " _"] | None:
        if not self.system.embeds or len(recording.layout.utterances) == 1:
            return None
        found = dict(recording.each(lambda b: network.embed_speakers(self.system, weights, b)))
        lengths = recording.layout.lengths
        return np.average(list(found.values()), 0, [lengths[index] for index in found])

    def _targets(
        self, recording: _Recording, ensemble: Sequence[Weights], one_talker: bool
    ) -> Float[np.ndarray, "frame column"]:
        """The first model's channels, and then the deviation between any others."""
        speakers = [self._speaker(recording, own) if one_talker else None for own in ensemble]

        def predict(batch: list[Features]) -> list[Float[np.ndarray, "_ column"]]:
            first, *others = (
                network.predict(self.system, weights, batch, speaker)
                for weights, speaker in zip(ensemble, speakers, strict=True)
            )
            if not others:
                return first
            return [np.c_[a, np.std(b, axis=0)] for a, *b in zip(first, *others, strict=True)]

        columns = len(self.description.channels) * min(len(ensemble), 2)
        return recording.layout.joined(recording.each(predict), columns)

    def invert_sound(
        self,
        sound: sounds.Sound,
        *,
        intervals: Sequence[Phone] | None = None,
        phones: Sequence[Phone] | None = None,
        spread: bool = False,
        force: bool = False,
    ) -> Trajectories:
        recording, channels = _Recording(sound, self, intervals, phones), self.description.channels
        if not force:
            self._check_bandwidth(recording)
        ensemble = [self.weights, *(self.fold_weights.values() if spread else ())]
        positions, deviation = np.hsplit(
            self._targets(recording, ensemble, intervals is not None), [len(channels)]
        )
        if self.description.data.add_posture:
            positions = positions + self._statistics["posture"]
        valid = recording.layout.valid
        times = np.arange(len(valid)) / FRAME_RATE
        return Trajectories(times, channels, positions, valid, deviation if spread else None)

    def invert(
        self,
        audio: ArrayLike | str | os.PathLike[str],
        sample_rate: float | None = None,
        phones: Sequence[Phone] | None = None,
        *,
        channel: int | None = None,
        intervals: Sequence[Phone] | None = None,
        rate: float = FRAME_RATE,
        spread: bool = False,
        force: bool = False,
    ) -> Any:
        """Inverts an array or a file of any length. A folder gives a dict, by file.

        `phones` is read only by systems that list it in their inputs. `intervals` are one talker's.
        `channel` counts from 1. `spread` adds the standard deviation between the folds' models.
        """
        if spread:
            self.require_folds()

        def one(source: Any) -> Trajectories:
            with naming(source), sounds.decode(source, sample_rate, channel, force) as sound:
                result = self.invert_sound(
                    sound, intervals=intervals, phones=phones, spread=spread, force=force
                )
            if not result.valid.any():
                warnings.warn(NOTHING_VALID, stacklevel=3)
            return result if rate == FRAME_RATE else result.at_rate(rate)

        if not isinstance(audio, str | os.PathLike):
            return one(audio)
        path = Path(audio).expanduser()
        if not path.is_dir():
            return one(path)
        if intervals is not None or self.system.reads_phones:
            raise InputError(
                f"{path} is a folder, and intervals or phones belong to one file. Give that."
            )
        found = {}
        for file in sounds.files_under(path):
            try:
                found[file] = one(file)
            except InputError as error:
                warnings.warn(f"Left out {error}", stacklevel=2)
        return found


NOTHING_VALID = (
    f"No frame is valid, as no speech lasts {layout.SHORTEST_TRUSTED / FRAME_RATE:g} s or more."
)


@contextlib.contextmanager
def naming(source: Any) -> Iterator[None]:
    """Puts a file's name before what is wrong with it."""
    try:
        yield
    except InputError as error:
        if isinstance(source, Path) and str(source) not in str(error):
            raise InputError(f"{source}: {str(error).rstrip('.')}.") from error
        raise


def simulated_notice(name: object) -> str:
    return (
        f"{name} was trained on simulated speech, and says little about real speakers. For a model "
        "of real speech, with no GPU: aai download usc-timit, then aai train "
        "--config=configs/laptop.py"
    )


def load_model(folder: str | os.PathLike[str]) -> Any:
    """Opens a run's `model` folder, or a model on the Hugging Face Hub by its name."""
    path = hub.locate(folder)
    described = path / store.DESCRIPTION
    if described.is_file() and files.read_json(described, sys.maxsize).get("system") == "IA-1":
        from aai_jax.inference.fricatives import FricativeModel

        model: Any = FricativeModel(path)
    else:
        model = Model(path)
    if model.description.simulated:
        warnings.warn(simulated_notice(folder), stacklevel=2)
    return model
