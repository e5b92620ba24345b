"""Times fricative inversion at MOCHA-TIMIT's size, on speech made from the bundled corpus."""

import dataclasses
import itertools
import json
import os
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import threadpoolctl

from aai_jax import read_corpus
from aai_jax.config.fricatives import FricativeConfig
from aai_jax.corpus.utterance import Phone, Utterance
from aai_jax.experiments.hardware import describe_devices
from aai_jax.fricatives import mapping, mixture
from aai_jax.fricatives.atoms import ATOMS, Contexts, adjacent_atoms
from aai_jax.fricatives.slopes import evenly_chosen
from aai_jax.fricatives.speaker import read_speaker
from aai_jax.protocol.channels import FRAME_RATE
from tools.benchmarks import textbook
from tools.benchmarks.cases import Row
from tools.benchmarks.rows import make_row, task
from tools.benchmarks.workers import measure, median_seconds, peak_host_bytes
from tools.mocha_files import write_mocha_files

SENTENCES = 460
TEXTBOOK_ATOMS = 100  # Its time for all of them is in proportion.
CONFIG = FricativeConfig()
EM = CONFIG.mixture.model_copy(update={"iterations": 30, "tolerance": 0.0})

Timed = Generator[Row | None, None, None]


def _followed_by(first: Utterance, second: Utterance) -> Utterance:
    shift = len(first.ema) / FRAME_RATE
    later = (Phone(label, start + shift, end + shift) for label, start, end in second.phones)
    step = np.outer(np.exp(-np.arange(len(second.ema)) / 5), first.ema[-1] - second.ema[0])
    return dataclasses.replace(
        first,
        audio=np.concatenate([first.audio, second.audio]),
        ema=np.concatenate([first.ema, second.ema + step]),
        phones=(*first.phones, *later),
    )


def _in_one_posture(utterances: list[Utterance]) -> list[Utterance]:
    """Or the checks would take a change of voice for a sensor that came off."""
    postures = {
        voice: np.concatenate([u.ema for u in own]).mean(axis=0)
        for voice, own in itertools.groupby(utterances, lambda utterance: utterance.speaker)
    }
    first = postures[utterances[0].speaker]
    return [dataclasses.replace(u, ema=u.ema - postures[u.speaker] + first) for u in utterances]


def write_mocha_sized(folder: Path) -> None:
    """Four simulated voices stand for each speaker. Every third file holds two sentences."""
    rng, bundled = np.random.default_rng(0), read_corpus("bundled")
    for speaker in CONFIG.slopes:
        voices = [r.read() for r in bundled.recordings if r.speaker[0] == speaker[0]]
        own = itertools.cycle(_in_one_posture(voices))
        for number in range(1, SENTENCES + 1):
            one = next(own) if number % 3 else _followed_by(next(own), next(own))
            audio = one.audio + rng.normal(0, one.audio.std() / 30, len(one.audio))
            ema = one.ema + rng.normal(0, 0.1, one.ema.shape)
            noisy = dataclasses.replace(one, audio=audio, ema=ema)
            write_mocha_files(folder, f"{speaker}_{number:03d}", noisy)


def _tongue_tip(folder: Path) -> tuple[Contexts, np.ndarray]:
    own = [r for r in read_corpus(folder).recordings if r.speaker == "fsew0"]
    speaker = read_speaker(own, CONFIG.running_recordings)[0]
    assert speaker
    frames = speaker.frames_of("TT")
    return speaker.contexts(1.0).of(frames), speaker.targets["TT"][frames, :1]


def relevance_map(folder: Path) -> Timed:
    contexts, targets = _tongue_tip(folder)
    yield None
    started = time.perf_counter()
    mapping.relevance(contexts, targets, CONFIG.pairs)
    first = time.perf_counter() - started
    seconds = median_seconds(lambda: mapping.relevance(contexts, targets, CONFIG.pairs))
    yield {"seconds": seconds, "compile_seconds": first - seconds, "hardware": describe_devices()}


def textbook_map(folder: Path) -> Timed:
    contexts, targets = _tongue_tip(folder)
    pairs = evenly_chosen(len(targets), CONFIG.pairs)
    atoms = contexts.of(pairs).take(evenly_chosen(ATOMS, TEXTBOOK_ATOMS)).T.astype(float)
    yield None
    started = time.perf_counter()
    with threadpoolctl.threadpool_limits(1), ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(textbook.chi_squared_information, atoms, itertools.repeat(targets[pairs, 0])))
    seconds = (time.perf_counter() - started) * ATOMS / TEXTBOOK_ATOMS
    yield {"peer": "the textbook estimator in NumPy", "peer_seconds": seconds}


def _em_problem(folder: Path) -> tuple[np.ndarray, mixture.Mixture]:
    contexts, targets = _tongue_tip(folder)
    once = EM.model_copy(update={"iterations": 1})
    fitted = mapping.fit_mapping(contexts, targets[:, 0], adjacent_atoms(5), 35, once, 0)
    inputs = (contexts.take(fitted.atoms) - fitted.atom_means) @ fitted.projection
    return np.hstack([inputs, (targets - fitted.target_mean) / fitted.target_scale]), fitted.mixture


def em(folder: Path) -> Timed:
    points, start = _em_problem(folder)
    fitted = mixture.run_em(points, start, EM)[0]
    yield None
    yield {
        "seconds": median_seconds(lambda: mixture.run_em(points, start, EM)),
        "hardware": describe_devices(),
        "frames": len(points),
        "likelihood": float(mixture.log_likelihoods(fitted, points).mean()),
    }


def scikit_learn_em(folder: Path) -> Timed:
    """With one thread and with all, and the faster counts."""
    from sklearn.mixture import GaussianMixture

    points, start = _em_problem(folder)
    peer = GaussianMixture(
        len(start.weights),
        max_iter=EM.iterations,
        tol=0,
        reg_covar=EM.floor,
        init_params="random_from_data",  # The cheapest, as the start is given.
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=np.linalg.inv(start.covariances),
    )
    yield None
    seconds = []
    for threads in (1, None):
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"), threadpoolctl.threadpool_limits(threads):
            peer.fit(points)
        seconds.append(time.perf_counter() - started)
    yield {
        "peer": "scikit-learn",
        "peer_seconds": min(seconds),
        "peer_likelihood": peer.score(points),
    }


def whole_run(workdir: Path, *flags: str) -> Timed:
    """The command, from its start to its end, with nothing compiled before."""
    command = [sys.executable, "-m", "aai_jax.launch", "--config=configs/fricatives.py", "--cpu"]
    cold = os.environ | {"AAI_JAX_CACHE": f"{workdir}-cache"}
    yield None
    started = time.perf_counter()
    subprocess.run(
        [*command, f"--workdir={workdir}", *flags], env=cold, stdout=subprocess.DEVNULL, check=True
    )
    results = json.loads((workdir / "results.json").read_bytes())
    yield {
        "seconds": time.perf_counter() - started,
        "peak_bytes": peak_host_bytes(resource.RUSAGE_CHILDREN),
        "hardware": results["hardware"]["devices"],
        "utterances": results["utterances"],
        "frames": results["frames"],
    }


def rows(scratch: Path, hprc_sized: Path) -> Iterator[Row]:
    write_mocha_sized(folder := scratch / "mocha-sized")
    pair = [task(f"fricatives.{side}", folder) for side in ("relevance_map", "textbook_map")]
    yield make_row("fricatives: one relevance map", *measure(pair))
    pair = [task(f"fricatives.{side}", folder) for side in ("em", "scikit_learn_em")]
    row = make_row(f"fricatives: {EM.iterations} steps of EM", *measure(pair))
    if "failed" not in row and abs(row["likelihood"] - row["peer_likelihood"]) > 1e-4:
        row["failed"] = "the peer reached another mixture"
    yield row
    for name, flags in {"bundled": [], "MOCHA-sized": [f"--data={folder}"]}.items():
        timed = task("fricatives.whole_run", scratch / f"fricatives-{name}", *flags)
        yield make_row(f"fricatives: the whole experiment, {name}, simulated", *measure([timed]))
