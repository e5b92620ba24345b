"""Writes a simulated corpus that `--data` reads. The defaults give the bundled one."""

import argparse
import functools
import itertools
import multiprocessing
from collections.abc import Iterator, Sequence
from pathlib import Path

import joblib
import numpy as np
import rich.progress

from aai_jax.corpus import simulated
from aai_jax.corpus.utterance import Phone, Utterance
from aai_jax.features.cepstra import resampled
from aai_jax.protocol.channels import CHANNELS
from tools.simulator import synthesis, takes

REEL_UTTERANCES = 100
PEAK = 0.7


def _utterance(take: takes.Take, path: Path) -> Utterance:
    with np.load(path) as stored:
        audio, ema = resampled(stored["audio"], synthesis.AUDIO_RATE), stored["ema"]
        edges = np.cumsum([0, *stored["seconds"]]).tolist()
        phones = tuple(map(Phone, stored["labels"].tolist(), edges, edges[1:]))
    audio *= PEAK / np.abs(audio).max()
    speaker, rate = take.speaker.name, simulated.SAMPLE_RATE
    return Utterance(speaker, take.name, take.sentence, audio, rate, CHANNELS, ema, phones)


def _reels(plan: Sequence[takes.Take], scratch: Path) -> Iterator[list[Utterance]]:
    # The synthesiser is global state, so each worker is a process of its own.
    with multiprocessing.get_context("spawn").Pool(joblib.cpu_count()) as pool:
        paths = pool.imap(functools.partial(takes.record, folder=scratch), plan)
        utterances = map(_utterance, plan, rich.progress.track(paths, "Simulating", len(plan)))
        while reel := list(itertools.islice(utterances, REEL_UTTERANCES)):
            yield reel


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.simulator", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the corpus")
    parser.add_argument("--speakers", type=int, default=8)
    parser.add_argument("--sentences", type=int, default=50, help="each is spoken at two rates")
    parser.add_argument("--seed", type=int, default=0, help="draws speakers and sentences")
    parser.add_argument("--scratch", type=Path, default=Path("runs/takes"), help="for resuming")
    flags = parser.parse_args()
    if (flags.folder / simulated.INDEX).exists():
        parser.error(f"{flags.folder} already holds a corpus. Choose another folder.")
    scratch = flags.scratch / f"seed{flags.seed}"
    scratch.mkdir(parents=True, exist_ok=True)
    plan = takes.plan_takes(flags.speakers, flags.sentences, flags.seed)
    plan.sort(key=lambda take: (take.speaker.name, take.name))
    simulated.write_corpus(flags.folder, _reels(plan, scratch), flags.seed)


if __name__ == "__main__":
    main()
