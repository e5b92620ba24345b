"""Scores every system of a finished run on other recordings, as the mean over its folds' models."""

import argparse
from pathlib import Path

import numpy as np

from aai_jax import InputError, files, read_corpus
from aai_jax.config import Config
from aai_jax.corpus.utterance import Corpus
from aai_jax.evaluation.scoring import MEASURES, Scorer
from aai_jax.experiments import hardware, workdir
from aai_jax.experiments.experiment import Experiment
from aai_jax.experiments.outcome import Outcome
from aai_jax.experiments.run import add_ssl, prepare_and_report, require_phones
from aai_jax.features.preparation import prepare
from aai_jax.features.targets import find_origins
from aai_jax.kernels.backend import choose_compute
from aai_jax.report.display import Display


def _score(experiment: Experiment, outcome: Outcome, corpus: Corpus, display: Display) -> None:
    config = experiment.config
    prepared = prepare(corpus, config.front_end, config.data)
    if config.uses_ssl:
        prepared = add_ssl(prepared, corpus, (config.front_end, config.data, config.ssl), display)
    scorer = Scorer(prepared, find_origins(prepared, config.data), experiment.compute)
    everything, label = np.arange(len(prepared.names)), " (simulated)" * prepared.simulated
    display.say(f"{corpus.folder}{label}, {len(everything)} utterances:")
    for system in experiment.systems:
        try:
            require_phones(prepared, corpus, [system])
        except InputError as error:
            display.say(f"  {error}")
            continue
        trained = (outcome.weights(system, fold, config.seeds[0]) for fold in experiment.folds[1:])
        scores = [scorer.scores(system, weights, everything) for weights in trained if weights]
        means = dict(zip(MEASURES, np.nanmean(scores, axis=(0, 1, 3)), strict=True))
        display.say(f"  {system.name}: RMSE {means['rmse_mm']:.2f} mm, PCC {means['pcc']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.transfer", description=__doc__)
    parser.add_argument("run", type=Path, help="a work folder")
    parser.add_argument("tests", nargs="+", help="folders of recordings, each scored by itself")
    parser.add_argument("--data", nargs="+", default=["bundled"], help="what the run trained on")
    flags, display = parser.parse_args(), Display()
    hardware.start_jax(cpu=False)
    record = files.read_json(flags.run / workdir.RECORD, workdir.FORMAT_VERSION)
    config, folder = Config.model_validate(record["config"]), workdir.Workdir(flags.run)
    prepared = prepare_and_report(read_corpus(flags.data), config, display)
    folder.check(config, prepared.fingerprint)
    experiment = Experiment(config, prepared, folder, choose_compute("float32"))
    outcome = Outcome(experiment)
    for test in flags.tests:
        _score(experiment, outcome, read_corpus(test).with_channels(prepared.channels), display)


if __name__ == "__main__":
    main()
