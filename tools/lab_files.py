"""Writes utterances as a lab's articulograph does, for tests and benchmarks."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from jaxtyping import Float
from scipy.interpolate import CubicSpline

from aai_jax.corpus.utterance import Utterance
from aai_jax.protocol.channels import FRAME_RATE

CHANNELS = 5, 6, 7, 8, 9, 4
# The parts of a description that fit these files.
SIX = "[sensors]\nTR = 5\nTB = 6\nTT = 7\nUL = 8\nLL = 9\nJAW = 4\n"
AXES = 'forward = "x"\nup = "z"\n'
POS_HEADER = b"AG50xDATA_V003\n00000131\nNumberOfChannels=16\nSamplingFrequencyHz=250\n"


def positions_at(
    utterance: Utterance, rate: float
) -> tuple[Float[np.ndarray, " frame"], Float[np.ndarray, "frame sensor 3"]]:
    times = np.arange(int((len(utterance.ema) - 1) * rate / FRAME_RATE) + 1) / rate
    tracks = CubicSpline(np.arange(len(utterance.ema)) / FRAME_RATE, utterance.ema)(times)
    return times, np.insert(tracks.reshape(len(times), -1, 2), 1, 1.5, axis=2)


def write_sound(path: Path, utterance: Utterance) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    exact = utterance.audio.dtype.kind == "f"
    soundfile.write(path, utterance.audio, utterance.sample_rate, "FLOAT" if exact else "PCM_16")


def write_pos(
    path: Path, utterance: Utterance, channels: Sequence[int] = CHANNELS, *, ag500: bool = False
) -> None:
    _, positions = positions_at(utterance, 200 if ag500 else 250)
    frames = np.zeros((len(positions), 12 if ag500 else 16, 7), "<f4")
    frames[:, np.subtract(channels, 1), :3] = positions
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((b"" if ag500 else POS_HEADER.ljust(131, b"\0")) + frames.tobytes())


def write_wave(path: Path, utterance: Utterance, rate: float = 400) -> None:
    """NDI's dialect A, with ten sensors."""
    times, positions = positions_at(utterance, rate)
    blocks = np.full((len(times), 10, 9), 0.5)
    blocks[..., 0], blocks[..., 1], blocks[:, CHANNELS, 2:5] = np.arange(10), 55, positions
    columns = "Sensor {0} Id\tSensor {0} Status\tX[mm]\tY[mm]\tZ[mm]\tQ0\tQx\tQy\tQz"
    header = "\t".join(["AudioTime[s]\tMeasId\tWavId", *map(columns.format, range(1, 11))])
    rows = np.c_[times, np.arange(len(times)), times * 22050, blocks.reshape(len(times), -1)]
    np.savetxt(path, rows, "%.6f", "\t", header=header, comments="")


def write_sweeps(folder: Path, utterances: Iterable[Utterance], **options: Any) -> None:
    """As a Carstens machine lays them out."""
    for number, utterance in enumerate(utterances, 1):
        write_pos(folder / "pos" / f"{number:04d}.pos", utterance, **options)
        write_sound(folder / "wav" / f"{number:04d}.wav", utterance)
