import functools

import numpy as np
import pytest
import scipy.signal
import soxr

from aai_jax import read_corpus
from aai_jax.fricatives.atoms import power_spectra
from aai_jax.fricatives.slopes import estimate_slope, fit_voice, speech_sample


@functools.cache
def recordings(speaker):
    own = [r for r in read_corpus("bundled").recordings if r.speaker == speaker]
    return [recording.read().audio for recording in own[:60]]


def speech(audios):
    return np.concatenate([speech_sample(power_spectra(audio), 50) for audio in audios])


@pytest.fixture(scope="module")
def voice():
    return fit_voice(speech(recordings("m1")[:40]), 1.0, 0)


@pytest.mark.parametrize("slope", [0.85, 0.94, 1.0, 1.12])
def test_a_known_warp_is_recovered_from_other_sentences_through_another_microphone(voice, slope):
    slowed = (soxr.resample(audio, 16000, 16000 * slope) for audio in recordings("m1")[40:])
    coloured = (scipy.signal.lfilter([1, -0.5], 1, audio).astype("f4") for audio in slowed)
    assert estimate_slope(voice, speech(coloured)) == pytest.approx(slope, abs=0.0201)


def test_a_short_tract_gets_a_lower_slope_than_a_long_one(voice):
    short, long = (estimate_slope(voice, speech(recordings(name)[:20])) for name in ("f2", "m2"))
    assert short < 0.9 < 1 < long
