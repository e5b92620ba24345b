"""Folders as a lab has them."""

import shutil

import numpy as np
import soundfile
from scipy.interpolate import CubicSpline

from aai_jax.corpus.description import FILE_NAME

SIX = "[sensors]\nTR = 5\nTB = 6\nTT = 7\nUL = 8\nLL = 9\nJAW = 4\n"
AXES = 'forward = "x"\nup = "z"\n'
AG501_DESCRIPTION = f'files = "*.pos"\nspeaker = "demo"\n{AXES}prompts = {{ 23 = "Hello" }}\n{SIX}'


def describe(folder, text):
    (folder / FILE_NAME).write_text(text, "utf-8")
    return folder


def described_copy(source, folder, text):
    for path in source.iterdir():
        shutil.copyfile(path, folder / path.name)
    return describe(folder, text)


def positions_at(utterance, rate):
    """The times, and x, y and z of each sensor."""
    times = np.arange(int((len(utterance.ema) - 1) * rate / 100) + 1) / rate
    tracks = CubicSpline(np.arange(len(utterance.ema)) / 100, utterance.ema)(times)
    return times, np.insert(tracks.reshape(len(times), -1, 2), 1, 1.5, axis=2)


def write_sound(path, utterance):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, utterance.audio, utterance.sample_rate, "FLOAT")


def write_pos(path, utterance, channels=(5, 6, 7, 8, 9, 4), *, ag500=False):
    _, positions = positions_at(utterance, 200 if ag500 else 250)
    frames = np.zeros((len(positions), 12 if ag500 else 16, 7), "<f4")
    frames[:, np.subtract(channels, 1), :3] = positions
    header = b"AG50xDATA_V003\n00000131\nNumberOfChannels=16\nSamplingFrequencyHz=250\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((b"" if ag500 else header.ljust(131, b"\0")) + frames.tobytes())


def write_sweeps(folder, utterances, **options):
    """As a Carstens machine lays them out."""
    for number, utterance in enumerate(utterances, 1):
        write_pos(folder / "pos" / f"{number:04d}.pos", utterance, **options)
        write_sound(folder / "wav" / f"{number:04d}.wav", utterance)
