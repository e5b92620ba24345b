"""Writes utterances in USC-TIMIT's format, for tests and for benchmarks of that size."""

from pathlib import Path

import numpy as np
import scipy.io

from aai_jax.corpus.utterance import Utterance
from tools.lab_files import positions_at

SENSORS = ("TD", "TB", "TT", "UL", "LL", "Jaw")
EMA_RATE = 100.08


def write_usc_files(
    folder: Path, utterance: Utterance, transcript: str, *, first: int = 1, kind: str = "ema"
) -> None:
    """`first` numbers the file's first sentence, and `kind` is in the transcript's name."""
    speaker = utterance.speaker.lower()
    name = f"usctimit_ema_{speaker}_{first:03d}_{first + 4:03d}"
    positions = positions_at(utterance, EMA_RATE)[1][..., [0, 2, 1]].swapaxes(0, 1)
    sensors = [(sensor, EMA_RATE, own) for sensor, own in zip(SENSORS, positions, strict=True)]
    entries = [("audio", utterance.sample_rate, utterance.audio[:, None]), *reversed(sensors)]
    for part in ("mat", "trans"):
        (folder / speaker / part).mkdir(parents=True, exist_ok=True)
    struct = np.array([entries], [(field, object) for field in ("NAME", "SRATE", "SIGNAL")])
    scipy.io.savemat(folder / speaker / "mat" / f"{name}.mat", {name: struct})
    (folder / speaker / "trans" / f"{name.replace('ema', kind)}.trans").write_text(transcript)
