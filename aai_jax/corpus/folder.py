"""Recognises the corpus in a folder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from aai_jax.corpus import hprc, simulated
from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.protocol.channels import CHANNELS

BUNDLED = "bundled"


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:  # Skipping a folder could lose a speaker unnoticed.
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _require(channels: Sequence[str], known: Sequence[str], folder: Path) -> tuple[str, ...]:
    if not channels or not set(channels) <= set(known):
        raise InputError(f"{folder} has no channels {channels}. Choose from {', '.join(known)}.")
    return tuple(channels)


def read_corpus(
    path: str | os.PathLike[str] = BUNDLED, channels: Sequence[str] = CHANNELS
) -> Corpus:
    """The utterances in a folder, at any depth. "bundled" is the simulated corpus that ships."""
    folder = simulated.BUNDLED if path == BUNDLED else Path(path).expanduser().absolute()
    if not path or not folder.is_dir():
        raise InputError(f"There is no folder '{path}'. Give the folder that holds the recordings.")
    if (folder / simulated.INDEX).exists():
        return simulated.open_corpus(folder, _require(channels, simulated.KNOWN_CHANNELS, folder))
    channels = _require(channels, hprc.KNOWN_CHANNELS, folder)
    corpus = hprc.open_corpus(folder, list(_visible_files(folder)), channels)
    if not corpus:
        raise InputError(
            f"{path} holds no recordings. Give a folder with unpacked HPRC files, "
            f"such as F01/data/{hprc.EXAMPLE}."
        )
    return corpus
