"""Pairs the systems of finished runs, which must share their targets and splits."""

import argparse
from pathlib import Path


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", type=Path, nargs="+", metavar="RUN", help="work folders")
    add("--baseline", default="", help="the system to pair with (default: the first run's own)")
    add("--out", type=Path, help="a folder for comparison.csv and comparison.tex")


def run(flags: argparse.Namespace) -> None:
    from aai_jax.report import comparison
    from aai_jax.report.display import Display

    folders = [folder.expanduser() for folder in flags.runs]
    comparison.present(folders, flags.baseline, flags.out and flags.out.expanduser(), Display())
