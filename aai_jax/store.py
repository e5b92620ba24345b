"""Stored weights and models: versioned JSON and named arrays, without pickle."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from flax import traverse_util

from aai_jax import files
from aai_jax.config import Data, FrontEnd, Network, SelfSupervised
from aai_jax.errors import InputError
from aai_jax.models.stage import Weights

MODEL_FORMAT_VERSION = 2  # A model that reads MFCCs alone is still written as version 1.
DESCRIPTION = "model.json"


class Description(pydantic.BaseModel, frozen=True):
    """The content of model.json. docs/formats.md explains it."""

    system: str
    channels: tuple[str, ...]
    inputs: tuple[Literal["mfcc", "ssl", "phones"], ...]
    front_end: FrontEnd
    data: Data
    network: Network
    training: dict[str, Any]
    training_speakers: tuple[str, ...]
    simulated: bool
    written_by: str
    weights: str = "all-speakers.npz"
    folds: dict[str, str] = {}  # From what a fold holds out to a file.
    groups: dict[str, str] = {}  # Each speaker's fold, where folds hold out groups.
    ssl: SelfSupervised | None = None
    ssl_digest: str | None = None  # Of the speech model's weights.


def write_arrays(path: Path, tree: Mapping[str, Any]) -> None:
    with files.atomically(path) as partial:
        np.savez(partial, allow_pickle=False, **traverse_util.flatten_dict(tree, sep="/"))


def read_arrays(path: Path, only: str = "") -> dict[str, Any]:
    try:
        with np.load(path) as stored:
            return traverse_util.unflatten_dict(
                {n: stored[n] for n in stored if n.startswith(only)}, sep="/"
            )
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore it from a copy.") from error


def write_model(
    folder: Path, description: Description, weights: Weights, folds: Mapping[str, Weights]
) -> None:
    names = {speaker: f"fold-{index}.npz" for index, speaker in enumerate(folds, 1)}
    content = description.model_dump(mode="json") | {"folds": names}
    with files.atomically(folder) as partial:
        write_arrays(partial / description.weights, weights)
        for speaker, name in names.items():
            write_arrays(partial / name, folds[speaker])
        version = 1 if description.inputs == ("mfcc",) else MODEL_FORMAT_VERSION
        files.write_json(partial / DESCRIPTION, version, content)


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(f"There is no {path}. Give the model folder of a run, WORKDIR/model.")
    try:
        return Description.model_validate(files.read_json(path, MODEL_FORMAT_VERSION))
    except pydantic.ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path} has no valid {field}. Restore it from a copy.") from error
