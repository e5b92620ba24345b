"""`aai train --init`."""

import argparse
from pathlib import Path

from aai_jax.cli import using
from aai_jax.errors import InputError


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--init", metavar="MODEL", help=f"fine-tune this: {using.MODEL_HELP}")


def run(flags: argparse.Namespace) -> None:
    if not flags.data:
        raise InputError("--init adapts a model to new recordings. Give those with --data.")
    if flags.config != Path("configs/dp_vae.py"):
        raise InputError(
            "With --init the settings are the model's. Leave out --config, and change training "
            "as in --config.dual_path.epochs=20."
        )
    if flags.hosts:
        raise InputError("Fine-tuning runs on one host. Leave out --hosts.")
    from aai_jax.corpus.folder import read_corpus
    from aai_jax.report.display import Display

    corpus, display = read_corpus(flags.data), Display()
    model = using.open_model(flags.init, cpu=flags.cpu)

    from aai_jax.experiments.adaptation import adapt
    from aai_jax.experiments.location import work_folder

    name = flags.workdir or f"runs/tuned-{corpus.folder.resolve().name}"
    try:
        with work_folder(name, display) as folder:
            adapt(model, corpus, flags.overrides, folder, display)
    finally:
        display.clear_status()
