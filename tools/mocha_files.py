"""Writes utterances in MOCHA-TIMIT's format, for tests and for MOCHA-sized benchmarks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
from jaxtyping import Float
from scipy.interpolate import CubicSpline

from aai_jax.corpus import est, mocha
from aai_jax.corpus.utterance import Utterance
from aai_jax.protocol.channels import FRAME_RATE, sensor_and_axis

EMA_RATE = 500


def write_track(
    path: Path, names: Sequence[str], rows: Float[np.ndarray, "frame column"], encoding: str = "01"
) -> None:
    """`encoding` is a byte order, or "ascii". Each row starts with its time and its flag."""
    kind = "ascii" if encoding == "ascii" else f"binary\nByteOrder {encoding}"
    header = f"EST_File Track\nDataType {kind}\nNumFrames {len(rows)}\nNumChannels {len(names)}\n\n"
    header += "".join(f"Channel_{index} {name} \n" for index, name in enumerate(names))
    with path.open("wb") as file:
        file.write(f"{header}EST_Header_End\n".encode())
        if encoding == "ascii":
            np.savetxt(file, rows, "%.6f")
        else:
            file.write(rows.astype(est.BYTE_ORDERS[encoding]).tobytes())


def write_mocha_files(folder: Path, name: str, utterance: Utterance, encoding: str = "01") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    frames = np.arange(len(utterance.ema)) / FRAME_RATE
    times = np.arange(round(frames[-1] * EMA_RATE) + 1) / EMA_RATE
    values = np.zeros((len(times), len(mocha.COLUMNS)))
    tracks = CubicSpline(frames, utterance.ema)(times).T / mocha.MM_PER_UNIT
    for (sensor, axis), track in zip(map(sensor_and_axis, utterance.channels), tracks, strict=True):
        column = mocha.COLUMNS.index(f"{mocha.COILS[sensor]}_{'x' if axis == 'x' else 'y'}")
        values[:, column] = -track if axis == "x" else track
    rows = np.column_stack([times, np.ones_like(times), values])
    write_track(folder / f"{name}.ema", mocha.COLUMNS, rows, encoding)
    soundfile.write(folder / f"{name}.wav", utterance.audio, utterance.sample_rate, format="NIST")
    labels = (f"{phone.start:.3f} {phone.end:.3f} {phone.label}\n" for phone in utterance.phones)
    (folder / f"{name}.lab").write_text("".join(labels))
