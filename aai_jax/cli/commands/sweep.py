"""Searches for hyperparameters, with a study for each fold. Run it again to resume."""

import argparse
from pathlib import Path

from aai_jax.cli.commands import train
from aai_jax.errors import InputError


def declare(parser: argparse.ArgumentParser) -> None:
    train.declare(parser)
    parser.set_defaults(config=Path("configs/sweep.py"))
    parser.epilog = (
        "Any config field can be set too, as in --config.minutes=60, --config.folds=F01,M01 or "
        "--config.base.vae.epochs=100."
    )


def run(flags: argparse.Namespace) -> None:
    from aai_jax.config import SweepConfig
    from aai_jax.config.loading import load_config

    if not isinstance(load_config(flags.config, demo=flags.data is None)[0], SweepConfig):
        raise InputError(f"{flags.config} is no sweep. Return a SweepConfig, as sweep.py does.")
    train.run(flags)
