"""Stores a corpus as a TensorFlow Datasets folder, which --data takes too, even in a bucket."""

import argparse
from pathlib import Path


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", help="a folder of recordings, or 'bundled'")
    parser.add_argument("--out", type=Path, required=True, help="TFDS's data_dir, on this machine")


def run(flags: argparse.Namespace) -> None:
    from aai_jax.corpus.datasets import build

    print("Stored in", build(flags.data, flags.out.expanduser().absolute()))
