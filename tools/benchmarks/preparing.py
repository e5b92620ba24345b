"""Times reading and preparing HPRC-sized folders, made from the bundled corpus."""

import dataclasses
import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Generator
from pathlib import Path

import joblib
import numpy as np
import psutil
import scipy.io
import soxr
from joblib.externals.loky import get_reusable_executor

from aai_jax import read_corpus
from aai_jax.corpus.utterance import Utterance
from aai_jax.features.preparation import prepare
from tools.benchmarks.cases import HPRC_HOURS, Row, preset
from tools.hprc_files import write_hprc_file

AUDIO_RATE = 44100


def _write_block(folder: Path, block: int, seconds: float) -> None:
    """One copy of the bundled corpus, with noise of its own and 16-bit values, as HPRC has."""
    rng = np.random.default_rng(block)
    for utterance in read_corpus("bundled"):
        if seconds <= 0:
            return
        audio = soxr.resample(utterance.audio, utterance.sample_rate, AUDIO_RATE)
        audio = np.round(audio * 8000 + rng.normal(0, 10, len(audio))) / 2**15
        name = utterance.name.replace("_", f"_B{block:02d}_", 1)
        copy = dataclasses.replace(utterance, name=name, audio=audio, sample_rate=AUDIO_RATE)
        write_hprc_file(folder, copy)
        seconds -= len(audio) / AUDIO_RATE


def write_hprc_sized(folder: Path) -> None:
    if (folder / "complete").exists():
        return
    each = sum(len(u.audio) / u.sample_rate for u in read_corpus("bundled"))
    remaining = np.arange(HPRC_HOURS * 3600, 0, -each)
    joblib.Parallel(-1)(
        joblib.delayed(_write_block)(folder, *block) for block in enumerate(remaining)
    )
    (folder / "complete").touch()


def link_copies(source: Path, folder: Path, copies: int) -> None:
    """Hard links stand in for a larger corpus, so that it fits on the disk."""
    folder.mkdir()
    for copy, path in itertools.product(range(copies), source.rglob("*.mat")):
        (folder / f"{path.stem}_{copy}.mat").hardlink_to(path)


def _into_memory(folder: Path) -> None:
    """Or whichever side came first would also be timed on the disk."""
    for path in folder.rglob("*.mat"):
        path.read_bytes()


def _made_distinct(read: Callable[[], Utterance], number: int) -> Utterance:
    utterance = read()
    utterance.audio[0] = number * 1e-9  # Or linked files would be left out as copies.
    return utterance


def ours(folder: Path, cache: Path) -> Generator[Row | None, None, None]:
    """Peak memory is that of this process and its workers together."""
    os.environ["AAI_JAX_CACHE"] = str(cache)
    config, peak, done = preset(demo=False), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            peak[0] = max(peak[0], sum(process.memory_info().rss for process in family))

    _into_memory(folder)
    yield None
    threading.Thread(target=watch, daemon=True).start()
    started, corpus = time.perf_counter(), read_corpus(folder)
    recordings = [
        recording._replace(read=functools.partial(_made_distinct, recording.read, number))
        for number, recording in enumerate(corpus.recordings)
    ]
    prepared = prepare(
        dataclasses.replace(corpus, recordings=recordings), config.front_end, config.data
    )
    seconds = time.perf_counter() - started
    done.set()
    get_reusable_executor(reuse=True).shutdown()  # Or this process would wait for idle workers.
    if prepared.left_out:
        raise RuntimeError(f"Not all the work was done: {prepared.left_out[0]}")
    yield {
        "seconds": seconds,
        "peak_bytes": peak[0] or None,
        "hardware": f"CPU, {joblib.cpu_count()} cores",
    }


def plain_loop(folder: Path) -> Generator[Row | None, None, None]:
    import torch
    import torchaudio

    bands = {"n_fft": 1024, "win_length": 480, "hop_length": 160, "f_min": 50, "f_max": 8000}
    resample = torchaudio.transforms.Resample(AUDIO_RATE, 16000)
    mfcc = torchaudio.transforms.MFCC(16000, 40, melkwargs=bands)
    _into_memory(folder)
    yield None
    started, kept = time.perf_counter(), []
    for path in sorted(folder.rglob("*.mat")):
        sound, *sensors = scipy.io.loadmat(path)[path.stem][0]
        features = mfcc(resample(torch.from_numpy(sound["SIGNAL"][:, 0]))).T.numpy()
        ema = np.hstack([sensor["SIGNAL"][:, [0, 2]] for sensor in sensors[2:]])
        start, end = (
            round(100 * t)
            for t in (sound["PHONES"][0, 0]["OFFS"][0, 1], sound["PHONES"][0, -1]["OFFS"][0, 0])
        )
        kept.append((features[start:end], ema[start:end]))
    yield {"peer": "scipy and torchaudio loop", "peer_seconds": time.perf_counter() - started}
