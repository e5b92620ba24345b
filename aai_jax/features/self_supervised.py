"""Adds self-supervised features to a prepared corpus. Each layer is cached at its own rate."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import filelock
import humanize
import numpy as np
from jaxtyping import Int

from aai_jax import files, remote
from aai_jax.config import Data, FrontEnd, SelfSupervised
from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.features import preparation
from aai_jax.features.cepstra import resampled
from aai_jax.features.prepared import Prepared, SslFeatures
from aai_jax.features.sources import Sources
from aai_jax.features.speech_model import SpeechModel, rows_for

CACHE_VERSION = 1  # Raise it whenever the same input would give other arrays.
ROWS, INDEX = "rows.f16", "index.npz"

Edges = Int[np.ndarray, " edge"]  # Each utterance's first row, and the end of the last.
Progress = Callable[[float], None]


def _key(prepared: Prepared, data: Data, model: str) -> str:
    folder = Path(model)
    stamps = list(map(preparation.stamp, sorted(folder.iterdir()))) if folder.is_dir() else []
    edges = prepared.rows.tolist(), data.trim
    return preparation.digest([CACHE_VERSION, prepared.fingerprint, edges, model, stamps])


def _read(folder: Path, edges: Edges) -> SslFeatures | None:
    with contextlib.suppress(*preparation.DAMAGE), np.load(folder / INDEX) as index:
        shape = int(edges[-1]), index["moments"].shape[-1]
        rows = np.memmap(folder / ROWS, np.float16, "r", shape=shape)
        return SslFeatures((rows,), edges[:-1], index["moments"], str(index["digest"]))
    return None


def _resume(parts: Sequence[Path], edges: Edges, row_bytes: int) -> int:
    """Cuts the files back to the utterances that all of them have, and counts those."""
    for part in parts:
        part.touch()
    size = min(part.stat().st_size for part in parts)
    done = int(np.searchsorted(edges * row_bytes, size, "right")) - 1
    for part in parts:
        os.truncate(part, edges[done] * row_bytes)
    needed = int(len(parts) * (edges[-1] - edges[done]) * row_bytes)
    if needed > shutil.disk_usage(parts[0].parent).free:
        raise InputError(
            f"The features need {humanize.naturalsize(needed)} in {parts[0].parent}. Free some "
            "space, set AAI_JAX_CACHE to another folder, or ask for fewer ssl.layers."
        )
    return done


def _finish(part: Path, folder: Path, prepared: Prepared, edges: Edges, model: SpeechModel) -> None:
    rows = np.memmap(part, np.float16, "r").reshape(-1, model.width)
    spans = edges[:-1, None] + (prepared.rows[:, 1:3] - prepared.rows[:, :1]) // 2
    speech = (rows[start:end].astype(np.float32) for start, end in spans)
    moments = np.array([[own.mean(axis=0), own.var(axis=0)] for own in speech])
    del rows, speech  # Some systems cannot rename a mapped file.
    shutil.rmtree(folder, ignore_errors=True)  # It is damaged, if it is there.
    with files.atomically(folder) as partial:
        partial.mkdir()
        np.savez(partial / INDEX, moments=moments, digest=model.digest)
        part.replace(partial / ROWS)


def _compute(
    model: SpeechModel,
    folders: Sequence[Path],
    prepared: Prepared,
    sources: Sources,
    edges: Edges,
    progress: Progress,
) -> None:
    """It can take an hour, so an interrupted call goes on where it was."""
    parts = [folder.with_name(f"{folder.name}-{model.digest}.part") for folder in folders]
    done = _resume(parts, edges, 2 * model.width)
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(part.open("ab")) for part in parts]
        for index in range(done, len(prepared.rows)):
            utterance, speech = sources.utterance(index)
            first, _, _, last = prepared.rows[index] - prepared.rows[index, 1] + speech.start
            audio = resampled(utterance.audio, utterance.sample_rate)
            for stream, layer in zip(streams, model(audio, slice(first, last)), strict=True):
                stream.write(layer.tobytes())
            progress((index + 1) / len(prepared.rows))
    for part, folder in zip(parts, folders, strict=True):
        _finish(part, folder, prepared, edges, model)


def with_ssl(
    prepared: Prepared,
    corpus: Corpus,
    front_end: FrontEnd,
    data: Data,
    settings: SelfSupervised,
    progress: Progress = lambda share: None,
) -> Prepared:
    """Layers that are in the cache need neither PyTorch nor the audio."""
    edges = np.cumsum([0, *rows_for(np.ptp(prepared.rows, axis=1))])
    with contextlib.ExitStack() as stack:
        entry = preparation.cache_in(stack, "ssl") / _key(prepared, data, settings.model)
        entry.mkdir(exist_ok=True)
        stack.enter_context(filelock.FileLock(entry.with_suffix(".lock")))
        folders = {layer: entry / f"layer-{layer}" for layer in settings.layers}
        for folder in folders.values():
            name = f"ssl/{entry.name}/{folder.name}"
            stack.enter_context(remote.shared_cache_entry(name, folder))
        if lacking := {n: folder for n, folder in folders.items() if not _read(folder, edges)}:
            model = SpeechModel(settings.model_copy(update={"layers": tuple(lacking)}))
            sources = Sources(corpus, prepared, front_end, data)
            _compute(model, list(lacking.values()), prepared, sources, edges, progress)
        layers = list(filter(None, (_read(folder, edges) for folder in folders.values())))
    if len(layers) < len(folders) or len({layer.digest for layer in layers}) > 1:
        raise InputError(f"{entry} holds features of other weights. Remove it, and run again.")
    joined = layers[0]._replace(
        layers=tuple(layer.layers[0] for layer in layers),
        moments=np.concatenate([layer.moments for layer in layers], axis=-1),
    )
    return dataclasses.replace(prepared, ssl=joined)
