"""Opens a corpus that a builder of datasets.py prepared, on a disk or in a bucket."""

import functools
import hashlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from aai_jax import files, remote
from aai_jax.corpus.utterance import Corpus, LeftOut, Phone, Recording, Utterance
from aai_jax.errors import InputError

FORMAT_VERSION = 1
INFO, METADATA = "dataset_info.json", "metadata.json"
SPLIT = "train"
CURE = "Prepare it with aai tfds."


def import_tfds() -> Any:
    try:
        import tensorflow_datasets
        from tensorflow_datasets.core.utils import gcs_utils
    except ImportError as error:
        raise InputError("TFDS is not installed. Run: pip install 'aai-jax[tfds]'") from error
    gcs_utils._is_gcs_disabled = True  # Or each builder asks TFDS's own bucket for a copy.
    return tensorflow_datasets


@functools.lru_cache(maxsize=4)
def _source(folder: Path, changed_ns: int) -> Any:
    return import_tfds().builder_from_directory(folder).as_data_source(SPLIT)


def _intervals(stored: dict[str, np.ndarray]) -> tuple[Phone, ...]:
    rows = zip(stored["label"], stored["start"], stored["end"], strict=True)
    return tuple(Phone(label.decode(), float(start), float(end)) for label, start, end in rows)


def _read(folder: Path, index: int) -> Utterance:
    import_tfds()
    try:
        stored = _source(folder, (folder / METADATA).stat().st_mtime_ns)[index]
    except Exception as error:  # TFDS and array_record raise many kinds on a damaged file.
        raise InputError(f"{folder} is damaged ({str(error)[:200]}). {CURE}") from error
    return Utterance(
        speaker=stored["speaker"].decode(),
        name=stored["name"].decode(),
        sentence=stored["sentence"].decode(),
        audio=np.array(stored["audio"]),
        sample_rate=int(stored["sample_rate"]),
        channels=tuple(name.decode() for name in stored["channels"]),
        ema=np.array(stored["ema"]),
        phones=_intervals(stored["phones"]),
        sentences=_intervals(stored["sentences"]),
        curated=bool(stored["curated"]),
        absent=tuple(name.decode() for name in stored["absent"]),
    )


def open_corpus(folder: Path) -> Corpus:
    if not (folder / METADATA).is_file():
        raise InputError(f"{folder} holds a dataset that is not from aai-jax. {CURE}")
    about = files.read_json(folder / METADATA, FORMAT_VERSION)
    recordings = [
        Recording(speaker, name, (), functools.partial(_read, folder, index), session, digest)
        for index, (speaker, name, session, digest) in enumerate(about["recordings"])
    ]
    left_out = [LeftOut(*entry) for entry in about["left_out"]]
    accepted = frozenset(map(tuple, about["accepted"]))
    channels = tuple(about["channels"])
    return Corpus(folder, channels, recordings, left_out, about["simulated"], accepted)


def local_copy(address: str) -> Path:
    """The one dataset under an address such as gs://bucket/data. It is fetched once, into the
    cache, since every worker then reads at the speed of a disk."""
    bucket = remote.Bucket(address)
    try:
        paths = set(map(PurePosixPath, bucket.names()))
        homes = [p.parent for p in paths if p.name == INFO and p.with_name(METADATA) in paths]
        if len(homes) != 1:
            raise InputError(
                f"{address} holds {len(homes)} prepared datasets. Give the address of one that "
                "aai tfds made."
            )
        if (cache := files.cache_folder("buckets")) is None:
            raise InputError("The cache cannot be written. Set AAI_JAX_CACHE to a folder that can.")
        home = remote.Bucket("/".join([bucket.url, *homes[0].parts]))
        digest = hashlib.sha256(home.files.cat_file(home.path(METADATA))).hexdigest()[:32]
        if not (folder := cache / digest / PurePosixPath(home.url).parent.name).exists():
            with files.atomically(folder) as partial:
                home.download(partial)
    except InputError:
        raise
    except Exception as error:  # Each kind of store raises its own.
        raise InputError(
            f"{address} cannot be read ({error}). Check it, and your access."
        ) from error
    return folder
