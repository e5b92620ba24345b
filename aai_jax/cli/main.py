"""The `aai` command. Heavy imports wait until the flags are read, so that help is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from aai_jax import __version__
from aai_jax.errors import InputError

OVERRIDE = "--config."
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("aai", description="Acoustic-to-articulatory inversion.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"aai-jax {__version__}")
    train = parser.add_subparsers(dest="command", required=True).add_parser(
        "train",
        help="train and score every fold, and store a model",
        description="Trains and scores every fold, and stores a model. Run it again to resume.",
        epilog="Any config field can be set too, as in --config.vae.epochs=100.",
        allow_abbrev=False,
    )
    train.add_argument(
        "--config", type=Path, default=Path("configs/dp_vae.py"), help="default: %(default)s"
    )
    train.add_argument(
        "--data",
        help="a folder of recordings, or 'bundled'; without it, a small preset trains on the "
        "bundled simulated corpus",
    )
    train.add_argument("--workdir", type=Path, help="default: runs/CONFIG-DATA")
    train.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    return parser


def _split_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes out `--config.a.b=1` and `--config.a.b 1`."""
    others, overrides, remaining = [], {}, iter(arguments)
    for argument in remaining:
        if argument.startswith(OVERRIDE):
            name, equals, value = argument.removeprefix(OVERRIDE).partition("=")
            overrides[name] = value if equals else next(remaining, "")
        else:
            others.append(argument)
    return others, overrides


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        others, overrides = _split_overrides(sys.argv[1:] if arguments is None else arguments)
        flags = _parser().parse_args(others)

        from aai_jax.cli.train import train

        train(flags.config, overrides, flags.data, flags.workdir, cpu=flags.cpu)
    except InputError as error:
        print("aai:", " ".join(str(error).split()), file=sys.stderr)
        return 2
    except OSError as error:
        print(f"aai: {error}. Check the path, its permissions and the free space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("aai: Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        return INTERRUPTED
    return 0
