"""Fetches a published corpus where its licence allows that, and otherwise says where to ask."""

import argparse
import shlex
from pathlib import Path

from aai_jax.corpus.sources import DOWNLOADS, SOURCES

NOT_FETCHED = 1


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", type=str.lower, choices=SOURCES)
    parser.add_argument("--out", type=Path, help="default: data/NAME")
    parser.add_argument("--mirror", help="the address of another folder with the same files")


def run(flags: argparse.Namespace) -> int:
    from aai_jax.corpus.fetching import download
    from aai_jax.report.display import Display

    source, display = SOURCES[flags.name], Display()
    display.say(source.terms)
    if not source.address:
        return NOT_FETCHED
    folder = (flags.out or DOWNLOADS / flags.name).expanduser()
    try:
        mirrored = source._replace(address=flags.mirror or source.address)
        download(mirrored, folder, display.say, display.status)
    finally:
        display.clear_status()
    display.say(f"It is in {folder}. Next: aai check {shlex.quote(str(folder))}")
    return 0
