"""Trajectories that other code made, lined up with a corpus so that it can score them."""

import collections
import dataclasses
import functools
import zipfile
from pathlib import Path

import numpy as np
from jaxtyping import Float

from aai_jax.config import Data
from aai_jax.corpus import est
from aai_jax.corpus.tables import Table, read_table
from aai_jax.corpus.utterance import Recording, Utterance
from aai_jax.errors import InputError
from aai_jax.features.examples import LONGEST_MISMATCH_FRAMES
from aai_jax.features.prepared import Prepared
from aai_jax.features.sources import Sources
from aai_jax.features.targets import find_origins
from aai_jax.protocol.channels import FRAME_RATE

SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".npz", ".ema")
TIME_HEADINGS = ("time", "times", "t", "time_s", "time (s)", "time[s]", "seconds")


def _read_arrays(path: Path) -> Table:
    try:
        stored = np.load(path)
        if isinstance(stored, np.ndarray):
            return Table(tuple(str(n + 1) for n in range(stored.shape[1])), stored.astype(float))
        with stored:
            return Table(tuple(stored["channels"]), stored["positions"], stored.get("times"))
    except (ValueError, KeyError, IndexError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Give frames by channels as .npy, or an .npz "
            "with times, channels and positions."
        ) from error


def _read(path: Path) -> Table:
    if path.suffix.lower() == ".ema":
        names, times, values = est.read_track(path)
        return Table(names, values, times)
    return _read_arrays(path) if path.suffix.lower() in (".npy", ".npz") else read_table(path)


def _on_frames_of(whole: Utterance, path: Path) -> Float[np.ndarray, "frame channel"]:
    """NaN in the channels that the file lacks, and where it has no frames near."""
    headings, values, times = _read(path)
    columns = dict(zip((name.strip().casefold() for name in headings), values.T, strict=False))
    if all(name.isdigit() for name in headings) and len(headings) == len(whole.channels):
        columns = dict(zip(map(str.casefold, whole.channels), values.T, strict=True))
    if not columns.keys() & set(map(str.casefold, whole.channels)):
        raise InputError(
            f"{path} has {len(headings)} columns, and none named as a channel. Name them, or give "
            f"exactly these, in order: {', '.join(whole.channels)}."
        )
    times = next((columns[name] for name in TIME_HEADINGS if name in columns), times)
    seconds, slack = len(whole.audio) / whole.sample_rate, LONGEST_MISMATCH_FRAMES / FRAME_RATE
    if times is None:
        times = np.arange(len(values)) / FRAME_RATE
        if (
            min(
                abs(len(values) / FRAME_RATE - own)
                for own in (seconds, len(whole.ema) / FRAME_RATE)
            )
            > slack
        ):
            raise InputError(
                f"{path} has {len(values)} rows for {seconds:.2f} s of audio. Give the whole "
                f"recording at {FRAME_RATE} Hz, or add a column named time, in seconds."
            )
    elif not (len(times) > 1 and (np.diff(times) > 0).all() and times[-1] < 2 * seconds + 1):
        raise InputError(
            f"The times in {path} are not rising seconds of its recording. Correct them."
        )
    wanted = np.arange(len(whole.ema)) / FRAME_RATE
    tracks = np.full(whole.ema.shape, np.nan, np.float32)
    covered = (wanted > times[0] - slack) & (wanted < times[-1] + slack)
    for column, name in enumerate(map(str.casefold, whole.channels)):
        if name in columns:
            tracks[covered, column] = np.interp(wanted[covered], times, columns[name])
    return tracks


class _Files:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}. Give the one with the predictions.")
        self._by_stem = collections.defaultdict(list)
        for path in sorted(folder.rglob("*")):
            if path.suffix.lower() in SUFFIXES:
                self._by_stem[path.stem.casefold()].append(path)

    def find(self, recording: Recording, *, ambiguous: bool) -> Path | None:
        """Speakers who have recordings of one name are told apart by a folder of their own."""
        found = self._by_stem.get(Path(recording.name).name.casefold(), [])
        if ambiguous or len(found) > 1:
            own = [p for p in found if recording.speaker.casefold() in map(str.casefold, p.parts)]
            found = own if ambiguous else own or found
        if len(found) > 1:
            raise InputError(
                f"{found[0]} and {found[1]} both predict {recording.name}. Remove one."
            )
        return found[0] if found else None


def in_place_of_features(
    folder: Path, prepared: Prepared, sources: Sources, data: Data
) -> Prepared:
    """The corpus with predictions where its MFCCs were, and without the utterances that have none.

    They get their origin as the targets do, but from themselves, so any fixed offset is removed.
    """
    found, width = _Files(folder), len(prepared.channels)
    recordings = [sources.recording(index) for index in range(len(prepared.names))]
    namesakes = collections.Counter(Path(r.name).name for r in set(recordings))
    frames = np.zeros((len(prepared.frames), 2 * width), np.float32)
    frames[:, width:] = prepared.frames[:, prepared.coefficients :]
    moments = np.tile(prepared.moments[..., prepared.coefficients :], 2)
    reasons = {}

    @functools.lru_cache(maxsize=1)
    def predicted(recording: Recording, path: Path) -> Utterance:
        whole = sources.read(recording)
        return dataclasses.replace(whole, ema=_on_frames_of(whole, path))

    for index, recording in enumerate(recordings):
        path = found.find(recording, ambiguous=namesakes[Path(recording.name).name] > 1)
        if path is None:
            reasons[index] = "it has no file of predictions"
            continue
        utterance, speech = sources.utterance(index, predicted(recording, path))
        tracks = utterance.ema[speech]
        given = np.isfinite(tracks).all(axis=0)
        if not given.any() or (np.isfinite(tracks).any(axis=0) & ~given).any():
            reasons[index] = f"{path.name} has no values for some of the speech"
            continue
        frames[slice(*prepared.rows[index, 1:3]), :width] = np.nan_to_num(tracks)
        moments[index, 0, :width] = tracks.mean(axis=0)
        moments[index, :, width + np.flatnonzero(~given)] = np.nan
    if len(reasons) == len(recordings):
        raise InputError(
            f"{folder} holds no usable predictions: for {prepared.names[0]}, {reasons[0]}. "
            f"Give a file for each recording, such as {Path(recordings[0].name).name}.csv."
        )
    both = dataclasses.replace(prepared, frames=frames, moments=moments).without(reasons)
    own = np.where(both.present[:, None], both.moments[..., :width], np.nan)
    origins = find_origins(dataclasses.replace(both, moments=np.tile(own, 2)), data).target
    for (start, end), origin in zip(both.rows[:, 1:3], origins, strict=True):
        frames[start:end, :width] -= origin
    return both
