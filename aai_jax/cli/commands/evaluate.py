"""Scores a model, or trajectories made by other code, on a corpus."""

import argparse
from pathlib import Path

from aai_jax.cli import using
from aai_jax.errors import InputError


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", help=using.MODEL_HELP)
    add("--data", action="append", required=True, help="a folder of recordings, or 'bundled'")
    add("--predictions", type=Path, help="score this folder, with a file for each recording")
    add("--held-out", action="store_true", help="score training speakers by the fold without them")
    add("--out", type=Path, help="a folder for evaluation.json and evaluation.csv")
    using.declare_cpu(parser)


def run(flags: argparse.Namespace) -> None:
    if not (flags.model or flags.predictions):
        raise InputError("Give a model, or --predictions. See aai evaluate --help.")
    from aai_jax.corpus.folder import read_corpus
    from aai_jax.experiments import evaluate, hardware
    from aai_jax.report import evaluation
    from aai_jax.report.display import Display

    corpus, display = read_corpus(flags.data), Display()
    hardware.start_jax(cpu=flags.cpu)
    model = using.open_model(flags.model, cpu=flags.cpu) if flags.model else None
    try:
        if model and not flags.predictions:
            found = evaluate.evaluate_model(model, corpus, display, held_out=flags.held_out)
        else:
            folder = flags.predictions.expanduser()
            found = evaluate.evaluate_predictions(folder, corpus, display, model)
    finally:
        display.clear_status()
    evaluation.show(found.summary, display)
    if flags.out:
        found.write(flags.out.expanduser())
        display.say(f"Results: {flags.out / evaluate.SUMMARY}, and {evaluate.UTTERANCES}.")
