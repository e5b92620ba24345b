"""The `aai` command. Heavy imports wait until the flags are read, so that help is instant."""

import argparse
import importlib
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from aai_jax import __version__
from aai_jax.cli import commands
from aai_jax.errors import InputError, Terminated

OVERRIDE = "--config."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("aai", description="Acoustic-to-articulatory inversion.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"aai-jax {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}")
        own = subparsers.add_parser(
            module.name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        own.set_defaults(run=command.run)
        command.declare(own)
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


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def main(arguments: Sequence[str] | None = None) -> int:
    handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        others, overrides = _split_overrides(sys.argv[1:] if arguments is None else arguments)
        flags = _parser().parse_args(others)
        if overrides and "config" not in flags:
            raise InputError(
                f"aai {flags.command} takes no config. See aai {flags.command} --help."
            )
        flags.overrides = overrides
        return flags.run(flags) or 0
    except InputError as error:
        print("aai:", " ".join(str(error).split()), file=sys.stderr)
        return 2
    except OSError as error:
        print(f"aai: {error}. Check the path, its permissions and the free space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print("aai: Stopped. The same command resumes.", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, handler)
