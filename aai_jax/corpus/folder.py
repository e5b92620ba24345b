"""Recognises the corpora in a folder."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from aai_jax.corpus import draft, hprc, lab, mngu0, mocha, packed, simulated, usc_timit
from aai_jax.corpus.description import FILE_NAME, Description, read_description
from aai_jax.corpus.joining import joined
from aai_jax.corpus.naming import parts_of, points_at
from aai_jax.corpus.utterance import Corpus, LeftOut
from aai_jax.errors import InputError
from aai_jax.protocol.channels import CHANNELS

BUNDLED = "bundled"
PUBLISHED = {"hprc": hprc, "mocha-timit": mocha, "mngu0": mngu0, "usc-timit": usc_timit}
DESCRIBED_OUT = f"{FILE_NAME} leaves it out"

Place = str | os.PathLike[str]


class UndescribedError(InputError):
    """A lab's recordings, with no description yet."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        super().__init__(
            f"{folder} holds recordings whose sensors have no names. Run aai check on it, which "
            f"writes a draft of {FILE_NAME} to fill in."
        )
        self.folder, self.files = folder, files


def visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:  # Skipping a folder could lose a speaker unnoticed.
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _as_described(corpus: Corpus, description: Description) -> Corpus:
    """Applies `leave_out` and `accept`, which any corpus may have."""
    names = [
        {parts_of(r.speaker), parts_of(r.name)}
        | {parts_of("/".join(path.parts[len(corpus.folder.parts) :])) for path in r.files[:1]}
        for r in corpus.recordings
    ]
    gone, dropped = [parts_of(entry.name) for entry in corpus.left_out], set[int]()
    for text in description.leave_out:
        pattern = parts_of(text)
        hits = {at for at, own in enumerate(names) if any(points_at(pattern, n) for n in own)}
        if not hits and not any(points_at(pattern, name) for name in gone):
            raise InputError(
                f'In {corpus.folder / FILE_NAME}, "{text}" in leave_out matches no recording. '
                "Correct it, or remove it."
            )
        dropped |= hits
    more = [LeftOut(corpus.recordings[at].name, DESCRIBED_OUT) for at in sorted(dropped)]
    speakers = {recording.speaker for recording in corpus.recordings}
    accepted = {
        (check.lower(), speaker)
        for check, _, who in (entry.strip().partition(" ") for entry in description.accept)
        for speaker in speakers
        if parts_of(who) in ((), parts_of(speaker))
    }
    return dataclasses.replace(
        corpus,
        recordings=[r for at, r in enumerate(corpus.recordings) if at not in dropped],
        left_out=[*corpus.left_out, *more],
        accepted=corpus.accepted | accepted,
    )


@dataclasses.dataclass
class _Opener:
    """Opens each corpus with those of the wanted channels that it knows."""

    wanted: Sequence[str] | None
    known: dict[str, None] = dataclasses.field(default_factory=dict)

    def _own(self, known: Sequence[str], usual: Sequence[str] = CHANNELS) -> tuple[str, ...]:
        self.known |= dict.fromkeys(known)
        return tuple(name for name in self.wanted or () if name in known) or tuple(usual)

    def _published(self, folder: Path, files: list[Path]) -> Iterator[Corpus]:
        owners = [next((r for r in PUBLISHED.values() if r.owns(path)), None) for path in files]
        for reader in PUBLISHED.values():
            if reader in owners:
                own = [p for p, owner in zip(files, owners, strict=True) if owner in (reader, None)]
                yield reader.open_corpus(folder, own, self._own(reader.KNOWN_CHANNELS))

    def _corpora(self, folder: Path, files: list[Path], said: Description) -> Iterator[Corpus]:
        if folder / simulated.INDEX in files:
            yield simulated.open_corpus(folder, self._own(simulated.KNOWN_CHANNELS))
            return
        if folder / packed.INFO in files:
            corpus = packed.open_corpus(folder)
            yield corpus.with_channels(self._own(corpus.channels, corpus.channels))
            return
        marks = (FILE_NAME, simulated.INDEX, packed.INFO)
        homes = {path.parent for path in files if path.name.lower() in marks} - {folder}
        for home in sorted(home for home in homes if homes.isdisjoint(home.parents)):
            yield self.open(home, [path for path in files if path.is_relative_to(home)])
            files = [path for path in files if not path.is_relative_to(home)]
        if said.files:
            known = lab.known_channels(said)
            yield lab.open_corpus(folder, files, self._own(known, known), said)
            return
        published = list(self._published(folder, files))
        taken = {path for corpus in published for r in corpus.recordings for path in r.files}
        strays = draft.lab_tracks([path for path in files if path not in taken])
        if strays and not published and not homes:
            if said.model_fields_set:
                raise InputError(f'{folder / FILE_NAME} needs a line like files = "pos/*.pos".')
            raise UndescribedError(folder, files)
        yield from published
        reason = f"its folder has no {FILE_NAME}; run aai check on that folder"
        yield Corpus(folder, (), [], [LeftOut(str(p.relative_to(folder)), reason) for p in strays])

    def open(self, folder: Path, files: list[Path]) -> Corpus:
        own = next((p for p in files if p.name.lower() == FILE_NAME and p.parent == folder), None)
        description = read_description(own) if own else Description()
        found = dataclasses.replace(
            joined([*self._corpora(folder, files, description)]), folder=folder
        )
        corpus = _as_described(found, description) if own else found
        if not corpus and corpus.left_out:
            name, reason = corpus.left_out[-1]
            raise InputError(f"{folder} holds no whole recordings. As for {name}, {reason}.")
        if not corpus:
            raise InputError(
                f"{folder} holds no recordings. Give unpacked HPRC, MOCHA-TIMIT, mngu0 or "
                "USC-TIMIT files, or .pos, .tsv, .csv or .npy tracks with audio of the same names."
            )
        return corpus

    def at(self, place: Place) -> Corpus:
        if "://" in str(place):
            place = packed.local_copy(str(place))
        folder = simulated.BUNDLED if place == BUNDLED else Path(place).expanduser().absolute()
        if not place or not folder.is_dir():
            raise InputError(
                f"There is no folder '{place}'. Give the folder that holds the recordings."
            )
        return self.open(folder, list(visible_files(folder)))


def read_corpus(
    path: Place | Sequence[Place] = BUNDLED, channels: Sequence[str] | None = None
) -> Corpus:
    """The utterances in one folder or several, at any depth.

    "bundled" is the simulated corpus that ships. `channels` defaults to the corpora's own.
    """
    opener = _Opener(channels)
    corpora = list(map(opener.at, [path] if isinstance(path, str | os.PathLike) else path))
    if channels is not None and not (channels and set(channels) <= opener.known.keys()):
        lacking = ", ".join(name for name in channels if name not in opener.known)
        raise InputError(
            f"{corpora[0].folder} has no channels {lacking}. Choose from {', '.join(opener.known)}."
        )
    return joined(corpora, channels)
