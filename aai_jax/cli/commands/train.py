"""Trains and scores every fold, and stores a model. Run it again to resume."""

import argparse
import importlib
from pathlib import Path


def declare(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any config field can be set too, as in --config.vae.epochs=100."
    parser.add_argument(
        "--config", type=Path, default=Path("configs/dp_vae.py"), help="default: %(default)s"
    )
    parser.add_argument(
        "--data",
        action="extend",
        nargs="+",
        help="folders of recordings, or 'bundled'; without it, a small preset trains on the "
        "bundled simulated corpus",
    )
    parser.add_argument("--workdir", type=Path, help="default: runs/CONFIG-DATA")
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")


def run(flags: argparse.Namespace) -> None:
    from aai_jax.config import Config
    from aai_jax.config.loading import KINDS, load_config, override
    from aai_jax.corpus.folder import BUNDLED, read_corpus
    from aai_jax.protocol.channels import channels_of
    from aai_jax.report.display import Display

    config, demo = load_config(flags.config, demo=flags.data is None)
    config = override(config, flags.overrides)
    sensors = config.data.sensors if isinstance(config, Config) else ()
    corpus = read_corpus(flags.data or BUNDLED, channels_of(sensors) or None)

    from aai_jax.experiments import hardware  # After the checks that need no JAX.

    hardware.start_jax(cpu=flags.cpu)
    notice = ""
    if flags.data is None:
        what = "a small preset, not the paper-sized model," if demo else "training"
        notice = f"Without --data, this is {what} on the bundled simulated corpus."
    display = Display()
    display.say(f"Devices: {hardware.describe_devices()}. {notice}".strip())

    run = importlib.import_module(KINDS[type(config)].experiment).run
    name = f"{flags.config.stem}-{'demo' if demo else corpus.folder.resolve().name}"
    try:
        run(config, corpus, (flags.workdir or Path("runs", name)).expanduser(), display, notice)
    finally:
        display.clear_status()
