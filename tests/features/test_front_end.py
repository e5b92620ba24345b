import librosa
import numpy as np
import pytest
import soundfile
import soxr

import aai_jax
from aai_jax.config import FrontEnd
from aai_jax.features.front_end import analyse
from tests.support.corpora import SILENCE, make_utterance

SETTINGS = FrontEnd()


def test_mfccs_match_torchaudio(samples):
    got = aai_jax.mfcc(*soundfile.read(samples / "mfcc" / "F01_16k.wav"))
    assert np.abs(got - np.load(samples / "mfcc" / "F01_16k.torchaudio.npy")).max() < 1e-3


@pytest.mark.parametrize("length", [2000, 4799, 4800, 50001])
def test_mfccs_match_librosa(length):
    audio = np.random.default_rng(length).normal(0, 0.1, length) * np.linspace(0, 1, length) ** 6
    bands = librosa.feature.melspectrogram(
        y=audio, sr=16000, n_fft=1024, win_length=480, hop_length=160, pad_mode="reflect",
        n_mels=128, fmin=50, fmax=8000, htk=True, norm=None,
    )  # fmt: skip
    wanted = librosa.feature.mfcc(S=librosa.power_to_db(bands), n_mfcc=40).T
    assert np.abs(aai_jax.mfcc(audio, 16000) - wanted).max() < 1e-3


def test_speech_is_found_in_real_recordings(samples):
    for utterance in aai_jax.read_corpus(samples / "hprc"):
        speech = analyse(utterance.audio, utterance.sample_rate, SETTINGS)
        labelled = 100 * utterance.phones[1].start, 100 * utterance.phones[-2].end
        assert (speech.start, speech.end) == pytest.approx(labelled, abs=5)


@pytest.mark.parametrize(
    ("change", "rate"),
    [
        (lambda audio: audio / 10, 16000),
        (lambda audio: audio + 0.2, 16000),
        (lambda audio: np.round(audio * 32768).astype(np.int16), 16000),
        (lambda audio: audio[:, None].astype(float), 16000),
        (lambda audio: np.pad(audio + 0.01, 80000), 16000),
        (lambda audio: soxr.resample(audio, 16000, 44100, "VHQ"), 44100),
    ],
    ids=["quiet", "offset", "int16", "column", "padded", "44.1 kHz"],
)
def test_how_speech_was_recorded_does_not_change_its_features(change, rate):
    audio = make_utterance(frames=60).audio
    plain, changed = analyse(audio, 16000, SETTINGS), analyse(change(audio), rate, SETTINGS)
    assert (plain.start, plain.end) == pytest.approx((SILENCE, SILENCE + 60), abs=1)
    wanted = plain.mfcc[plain.start : plain.end]
    assert np.abs(changed.mfcc[changed.start : changed.end] - wanted).mean() < 0.2  # Of about 20.


def test_a_click_is_not_speech():
    audio = make_utterance().audio
    clicked = audio.copy()
    clicked[800:810] = 1
    assert analyse(clicked, 16000, SETTINGS).start == analyse(audio, 16000, SETTINGS).start


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (np.zeros(0), 16000, "lasts only"),
        (np.ones(160), 16000, "lasts only"),
        (np.zeros(16000), 16000, "silent"),
        (np.full(16000, 0.3), 16000, "silent"),
        (np.full(16000, np.nan), 16000, "NaN"),
        (np.ones((16000, 2)), 16000, "one channel"),
        (np.ones(16000), 16, "in Hz"),
        (np.ones(16000), 8000, "sampled at 8000 Hz"),
        (np.ones(16000 * 61), 16000, "under 60 s"),
    ],
)
def test_unusable_audio_is_explained(audio, rate, message):
    with pytest.raises(aai_jax.InputError, match=message):
        analyse(audio, rate, SETTINGS)
