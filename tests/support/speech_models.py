"""Stands in for a pretrained model, so that the rest of its path is tested without PyTorch."""

import contextlib
from unittest import mock

import numpy as np

from aai_jax.features.speech_model import rows_for


class Spectrogram:
    """Every layer is the level of 8 bands around each even frame, times the layer's number."""

    width, digest = 8, "spectrogram"

    def __init__(self, settings):
        self.layers = settings.layers

    def __call__(self, audio, frames):
        samples = np.pad(audio[frames.start * 160 : frames.stop * 160], (160, 640), "reflect")
        rows = samples[: 320 * rows_for(frames.stop - frames.start)].reshape(-1, 320)
        power = np.abs(np.fft.rfft(rows / samples.std() * np.hanning(320))[:, :160]) ** 2
        bands = np.log(power.reshape(-1, self.width, 20).sum(-1) + 1)
        return [(layer * bands).astype(np.float16) for layer in self.layers]


@contextlib.contextmanager
def speech_model(kind=Spectrogram):
    with (
        mock.patch("aai_jax.features.self_supervised.SpeechModel", kind),
        mock.patch("aai_jax.inference.model.SpeechModel", kind),
    ):
        yield
