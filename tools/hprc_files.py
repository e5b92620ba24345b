"""Writes utterances in HPRC's format, for tests and for HPRC-sized benchmarks."""

from pathlib import Path

import numpy as np
import scipy.io

from aai_jax.corpus.utterance import Utterance
from aai_jax.protocol.channels import FRAME_RATE, sensor_and_axis

FIELDS = ("NAME", "SRATE", "SIGNAL", "SOURCE", "SENTENCE", "WORDS", "PHONES", "LABELS")
UNUSED_SENSORS = ("ML", "JAWL")


def write_hprc_file(folder: Path, utterance: Utterance) -> Path:
    """Compressed as the real files are, and with as many sensors and columns."""
    rng, frames = np.random.default_rng(0), len(utterance.ema)
    signals = {name: rng.standard_normal((frames, 6), np.float32) for name in UNUSED_SENSORS}
    for channel, track in zip(utterance.channels, utterance.ema.T, strict=True):
        sensor, axis = sensor_and_axis(channel)
        signals.setdefault(sensor, rng.standard_normal((frames, 6), np.float32))
        signals[sensor][:, "xyz".index(axis)] = track
    phones = np.array(
        [[(phone.label, np.array([phone.start, phone.end])) for phone in utterance.phones]],
        [("LABEL", object), ("OFFS", object)],
    )
    nothing, rate = np.empty((0, 0)), np.uint16(utterance.sample_rate)
    sound = utterance.audio.astype(np.float32)[:, None]
    entries: list[tuple] = [
        ("AUDIO", rate, sound, nothing, utterance.sentence, nothing, phones, nothing)
    ]
    entries += [(name, np.uint8(FRAME_RATE), s, *[nothing] * 5) for name, s in signals.items()]
    path = folder / utterance.speaker / "data" / f"{utterance.name}.mat"
    path.parent.mkdir(parents=True, exist_ok=True)
    struct = np.array([entries], [(field, object) for field in FIELDS])
    scipy.io.savemat(path, {utterance.name: struct}, do_compression=True)
    return path
