"""Times configs/laptop.py on a stand-in for USC-TIMIT, made from the bundled simulated corpus.

The speech models have random weights. The whole run is timed with one that is as wide as
WavLM-Large but almost free, and one of WavLM-Large's shape is timed on a sample of the sentences.
"""

import argparse
import dataclasses
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
import soxr
import transformers

from aai_jax import read_corpus
from aai_jax.config import SelfSupervised
from aai_jax.corpus.utterance import Utterance
from aai_jax.features.cepstra import HOP, SAMPLE_RATE, resampled
from aai_jax.features.cutting import utterances_of
from aai_jax.features.speech_model import SpeechModel
from tools.usc_files import write_usc_files

SPEAKERS, FILES, SENTENCES, AUDIO_RATE = ("f1", "f2", "m1", "m2"), 92, 5, 22050
SAMPLED_FILES = 8
DATA = Path("data", "usc-timit")
LARGE = {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
LARGE_LAYOUT = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}
THIN = {"intermediate_size": 4, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 2}


def _write_file(folder: Path, takes: Iterator[Utterance], first: int) -> None:
    """Every second sentence joins two takes, so that they last about as long as TIMIT's."""
    parts, rows, start = [], [], 0.0
    for number in range(first, first + SENTENCES):
        for take in itertools.islice(takes, 1 + number % 2):
            rows += [
                f"{start + a:.3f},{start + b:.3f},{label},word,Sentence {number}.,{number}"
                for label, a, b in take.phones
            ]
            parts.append(take)
            start += len(take.audio) / SAMPLE_RATE
    audio = soxr.resample(np.concatenate([part.audio for part in parts]), SAMPLE_RATE, AUDIO_RATE)
    audio += np.random.default_rng(first).normal(0, 1e-4, len(audio))  # Or they would be copies.
    joined = np.concatenate([part.ema for part in parts])
    ema = scipy.ndimage.gaussian_filter1d(joined, 2, axis=0)  # Or the joins would be jumps.
    whole = dataclasses.replace(parts[0], audio=audio, sample_rate=AUDIO_RATE, ema=ema)
    write_usc_files(folder, whole, "\n".join(rows), first=first)


def write_usc_sized(folder: Path) -> None:
    bundled = read_corpus("bundled")
    for speaker in SPEAKERS:
        takes = itertools.cycle([r.read() for r in bundled.recordings if r.speaker == speaker])
        for first in range(1, FILES * SENTENCES, SENTENCES):
            _write_file(folder / "USC-TIMIT" / "EMA" / "Data", takes, first)


def _random_model(folder: Path, **sizes: Any) -> str:
    config = transformers.WavLMConfig(**LARGE | LARGE_LAYOUT | sizes)
    transformers.WavLMModel(config).save_pretrained(folder)
    return str(folder)


def _time_features(scratch: Path) -> None:
    layers = SelfSupervised().layers[-1]
    model = SpeechModel(SelfSupervised(model=_random_model(scratch, num_hidden_layers=layers)))
    corpus = read_corpus(scratch.parent / DATA)
    pieces = [part for whole in corpus[:SAMPLED_FILES] for part in utterances_of(whole)]
    sounds = [resampled(piece.audio, piece.sample_rate) for piece in pieces]
    started = time.monotonic()
    for audio in sounds:
        model(audio, slice(0, len(audio) // HOP))
    seconds, speech = time.monotonic() - started, sum(map(len, sounds)) / SAMPLE_RATE
    print(
        f"WavLM-Large's shape: {seconds:.1f} s for {speech:.0f} s of audio, so an extrapolated "
        f"{seconds * len(corpus) / SAMPLED_FILES / 60:.1f} minutes for all."
    )


def _time_run(scratch: Path) -> None:
    thin = _random_model(scratch / "thin", num_hidden_layers=1, **THIN)
    command = [sys.executable, "-m", "aai_jax.launch", "--config=configs/laptop.py", "--cpu"]
    command += [f"--config.ssl.model={thin}", "--config.ssl.layers=1"]
    environment = os.environ | {"AAI_JAX_CACHE": str(scratch / "cache")}
    started = time.monotonic()
    subprocess.run(command, cwd=scratch, env=environment, check=True)
    kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"The run: {time.monotonic() - started:.0f} s, and {kilobytes / 1e6:.1f} GB of memory.")


def main() -> None:
    argparse.ArgumentParser("python -m tools.laptop", description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_usc_sized(Path(name, DATA))
        _time_run(Path(name))
        _time_features(Path(name, "large"))


if __name__ == "__main__":
    main()
