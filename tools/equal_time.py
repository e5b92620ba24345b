"""Trains systems on all of one corpus for equal CPU time, and scores them on other corpora.

It uses the small preset of configs/compare.py. Keep it to one core, as `taskset -c 0` does.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aai_jax import read_corpus
from aai_jax.config import Config, Engine
from aai_jax.config.loading import load_config
from aai_jax.evaluation.scoring import MEASURES, Scorer
from aai_jax.experiments import hardware
from aai_jax.experiments.experiment import Experiment
from aai_jax.experiments.outcome import Outcome
from aai_jax.experiments.workdir import Workdir
from aai_jax.features.preparation import prepare
from aai_jax.features.prepared import Prepared
from aai_jax.features.self_supervised import with_ssl
from aai_jax.features.targets import find_origins
from aai_jax.kernels.lanes import Compute
from aai_jax.models.stage import Stage
from aai_jax.models.systems import System, registered_systems
from aai_jax.training import engine
from aai_jax.training.checkpoints import Checkpoints
from aai_jax.training.job import Job
from aai_jax.training.member import Member

EARLIER_SHARE = 1 / 3  # Of the time, for each stage but the last.
UNLIMITED = {"epochs": 10**6, "patience_epochs": 10**6}


class Stopwatch:
    """Stops each member at the end of the epoch that is nearest to its time, compiling apart."""

    def __init__(self, workdir: Workdir, stage: Stage, seconds: float) -> None:
        self._workdir, self._stage, self._seconds = workdir, stage, seconds
        self._starts: dict[Member, float] = {}

    def advanced(self, epochs: dict[Member, float]) -> None:
        for member in epochs:
            self._starts.setdefault(member, time.process_time())

    def epoch_ended(self, member: Member) -> None:
        spent = time.process_time() - self._starts[member]
        if spent * (1 + 0.5 / member.progress.epochs) >= self._seconds:
            member.progress.stopped = "epochs"

    def saved(self) -> None: ...

    def finished(self, member: Member) -> None:
        member.progress.seconds = time.process_time() - self._starts[member]
        weights = member.best or {}
        self._workdir.save_finished(self._stage.name, member.name, weights, member.progress)


def _train(experiment: Experiment, stage: Stage, seconds: float) -> list[Member]:
    config, everyone = experiment.config, experiment.folds[0]
    found = (experiment.member(stage, everyone, seed, config) for seed in config.seeds)
    members = list(filter(None, found))
    for member in members:
        member.settings = member.settings.model_copy(update=UNLIMITED)
    if not all(member.progress.stopped for member in members):
        data = experiment.prepared, experiment.origins.target
        job = Job(stage, members, *data, compute=Compute(), jitter=config.data.edge_jitter_frames)
        with tempfile.TemporaryDirectory() as scratch:
            engine.train(
                job,
                Engine(slots=1, data_shards=1, checkpoint_seconds=10**6),
                Checkpoints(Path(scratch, "checkpoints")),
                Stopwatch(experiment.workdir, stage, seconds),
            )
    return members


def _prepared(places: Sequence[str], config: Config) -> Prepared:
    corpus = read_corpus(places)
    prepared = prepare(corpus, config.front_end, config.data)
    if not config.uses_ssl:
        return prepared
    return with_ssl(prepared, corpus, config.front_end, config.data, config.ssl)


def _row(
    experiment: Experiment, system: System, seconds: float, tests: dict[str, Prepared]
) -> dict[str, object]:
    """Each list has an entry for each seed."""
    config, spent, epochs = experiment.config, np.zeros(len(experiment.config.seeds)), {}
    for stage in system.stages:
        own = seconds - spent.mean() if stage == system.stage else seconds * EARLIER_SHARE
        members = _train(experiment, stage, own)
        spent += [member.progress.seconds for member in members]
        epochs[stage.name] = [member.progress.epochs for member in members]
    row: dict[str, object] = {
        "system": system.name,
        "seconds": spent.round(1).tolist(),
        "epochs": epochs,
    }
    outcome = Outcome(experiment)
    trained = [outcome.weights(system, experiment.folds[0], seed) for seed in config.seeds]
    for name, prepared in tests.items():
        scorer = Scorer(prepared, find_origins(prepared, config.data), Compute())
        everything = np.arange(len(prepared.names))
        scores = [scorer.scores(system, own, everything) for own in trained if own]
        means = np.nanmean(scores, axis=(1, 3), dtype=float).round(3).T.tolist()
        row[name] = {"simulated": prepared.simulated, **dict(zip(MEASURES, means, strict=True))}
    return row


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.equal_time", description=__doc__)
    parser.add_argument("--data", nargs="+", default=["bundled"])
    parser.add_argument(
        "--test", nargs="+", action="append", required=True, help="folders to score together"
    )
    parser.add_argument("--systems", nargs="+", help="default: those of configs/compare.py")
    parser.add_argument("--seconds", type=float, default=20, help="for each system and seed")
    parser.add_argument("--workdir", type=Path, default=Path("runs/equal-time"), help="to resume")
    flags = parser.parse_args()
    hardware.start_jax(cpu=True)
    config = load_config(Path("configs/compare.py"), demo=True)[0]
    systems = tuple(flags.systems or config.systems)
    config = config.model_copy(update={"systems": systems, "seeds": (0, 1, 2)})
    prepared = _prepared(flags.data, config)
    workdir = Workdir(flags.workdir / f"{prepared.fingerprint[:8]}-{flags.seconds:g}s")
    experiment = Experiment(config, prepared, workdir, Compute())
    tests = {" ".join(places): _prepared(places, config) for places in flags.test}
    for name in systems:
        system = registered_systems(config.network)[name]
        print(json.dumps(_row(experiment, system, flags.seconds, tests)), flush=True)


if __name__ == "__main__":
    main()
