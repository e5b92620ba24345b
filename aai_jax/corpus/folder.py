"""Recognises the corpus in a folder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from aai_jax.corpus import hprc, mocha, simulated
from aai_jax.corpus.joining import joined
from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.protocol.channels import CHANNELS

BUNDLED = "bundled"

Place = str | os.PathLike[str]


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:  # Skipping a folder could lose a speaker unnoticed.
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _open(path: Place, channels: Sequence[str] | None) -> tuple[Corpus, Sequence[str]]:
    """The corpus, with those of the channels that it knows, and all that it knows."""

    def own(known: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in channels or () if name in known) or CHANNELS

    folder = simulated.BUNDLED if path == BUNDLED else Path(path).expanduser().absolute()
    if not path or not folder.is_dir():
        raise InputError(f"There is no folder '{path}'. Give the folder that holds the recordings.")
    if (folder / simulated.INDEX).exists():
        return simulated.open_corpus(folder, own(CHANNELS)), CHANNELS
    if found := mocha.open_corpus(folder, list(_visible_files(folder)), own(mocha.KNOWN_CHANNELS)):
        return found, mocha.KNOWN_CHANNELS
    corpus = hprc.open_corpus(folder, list(_visible_files(folder)), own(hprc.KNOWN_CHANNELS))
    if not corpus:
        raise InputError(
            f"{path} holds no recordings. Give a folder with unpacked HPRC files, "
            f"such as F01/data/{hprc.EXAMPLE}."
        )
    return corpus, hprc.KNOWN_CHANNELS


def read_corpus(
    path: Place | Sequence[Place] = BUNDLED, channels: Sequence[str] | None = None
) -> Corpus:
    """The utterances in one folder or several, at any depth.

    "bundled" is the simulated corpus that ships. `channels` defaults to the corpora's own.
    """
    places = [path] if isinstance(path, str | os.PathLike) else path
    corpora, known = zip(*(_open(place, channels) for place in places), strict=True)
    choices = dict.fromkeys(name for names in known for name in names)
    if channels is not None and not (channels and set(channels) <= set(choices)):
        raise InputError(
            f"{corpora[0].folder} has no channels {channels}. Choose from {', '.join(choices)}."
        )
    return joined(corpora, channels)
