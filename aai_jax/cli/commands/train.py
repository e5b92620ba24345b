"""Trains and scores every fold, and stores a model. Run it again to resume."""

import argparse
import importlib
import re
from pathlib import Path

from aai_jax.cli import adapting
from aai_jax.corpus.sources import DOWNLOADS
from aai_jax.errors import InputError


def declare(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any config field can be set too, as in --config.vae.epochs=100."
    parser.add_argument(
        "--config", type=Path, default=Path("configs/dp_vae.py"), help="default: %(default)s"
    )
    parser.add_argument(
        "--data",
        action="extend",
        nargs="+",
        help="folders of recordings, or 'bundled'; without it, the config's own corpus, or else "
        "a small preset on the bundled simulated corpus",
    )
    parser.add_argument("--workdir", help="a folder or gs:// path; default: runs/CONFIG-DATA")
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    adapting.declare(parser)
    hosts = parser.add_argument_group("several hosts, other than on TPU VMs or under Slurm")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="the first host, and a free port")
    hosts.add_argument("--hosts", type=int, help="how many there are")
    hosts.add_argument("--host-index", type=int, help="this one's number, from 0")


def _hosts(flags: argparse.Namespace) -> tuple[str, int, int] | None:
    given = flags.coordinator, flags.hosts, flags.host_index
    if given == (None, None, None):
        return None
    if None in given or not re.fullmatch(r".+:\d+", given[0]) or not 0 <= given[2] < given[1]:
        raise InputError(
            "Several hosts need --coordinator=HOST:PORT, --hosts=N and a --host-index under N."
        )
    return given


def _downloaded(name: str, config: Path) -> list[str]:
    if not (DOWNLOADS / name).is_dir():
        raise InputError(
            f"{config} trains on {DOWNLOADS / name}, which is not here. Run aai download {name} in "
            "this folder first, or give --data."
        )
    return [str(DOWNLOADS / name)]


def run(flags: argparse.Namespace) -> None:
    if flags.init:
        adapting.run(flags)
        return
    from aai_jax.config import Config
    from aai_jax.config.loading import KINDS, load_config, override
    from aai_jax.corpus.folder import BUNDLED, read_corpus
    from aai_jax.protocol.channels import channels_of
    from aai_jax.report.display import Display

    config, demo = load_config(flags.config, demo=flags.data is None)
    config = override(config, flags.overrides)
    hosts, base = _hosts(flags), getattr(config, "base", config)
    sensors = base.data.sensors if isinstance(base, Config) else ()
    data = flags.data
    if not data and isinstance(base, Config) and base.corpus:
        data = _downloaded(base.corpus, flags.config)
    corpus = read_corpus(data or BUNDLED, channels_of(sensors) or None)

    import jax  # After the checks that need no JAX.

    from aai_jax.experiments import hardware, location

    hardware.join_hosts(hosts and hardware.Hosts(*hosts), cpu=flags.cpu)
    hardware.start_jax(cpu=flags.cpu)
    notice = ""
    if not data:
        what = "a small preset, not the paper-sized model," if demo else "training"
        notice = f"Without --data, this is {what} on the bundled simulated corpus."
    display = Display(quiet=jax.process_index() > 0)
    display.say(f"Devices: {hardware.describe_devices()}. {notice}".strip())

    run = importlib.import_module(KINDS[type(config)].experiment).run
    name = f"{flags.config.stem}-{'demo' if demo else corpus.folder.resolve().name}"
    try:
        with location.work_folder(flags.workdir or f"runs/{name}", display) as folder:
            run(config, corpus, folder, display, notice)
    finally:
        display.clear_status()
