"""The stored tiny model, and audio and labels to give it."""

import functools
from pathlib import Path

import numpy as np

from aai_jax import load_model, read_corpus

MODEL = Path(__file__).parents[1] / "store" / "model-v1"


@functools.cache
def tiny_model():
    return load_model(MODEL)


@functools.cache
def sentence(number=0):
    """Simulated speech at 16 kHz, with 0.2 s of silence before it and 0.15 s after."""
    audio = read_corpus()[number].audio
    return audio * (0.5 / np.abs(audio).max())


def write_textgrid(path, seconds, encoding="utf-8", **tiers):
    """Each tier is a list of label, start and end."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, seconds, "<exists>"]
    lines.append(len(tiers))
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, seconds, len(intervals)]
        for label, start, end in intervals:
            lines += [start, end, f'"{label}"']
    path.write_text("\n".join(map(str, lines)) + "\n", encoding)
    return path
