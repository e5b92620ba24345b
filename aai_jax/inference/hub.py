"""Finds a model's folder, here or on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from aai_jax import store
from aai_jax.errors import InputError

PREFIX = "hf://"
NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?")
WANTED = ("*.json", "*.npz", "README.md")


def _download(repository: str, revision: str | None) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(
            repository, revision=revision, allow_patterns=list(WANTED)
        )
    except Exception as error:  # Its own kinds, and those of its HTTP client.
        raise InputError(
            f"There is no folder {repository}, and the Hugging Face Hub gave no such model "
            f"({type(error).__name__}). Check the name and the connection; for a private model, "
            "run hf auth login."
        ) from error
    return Path(folder)


def locate(model: str | os.PathLike[str]) -> Path:
    """A name is sought on the Hub only if it cannot be a mistyped path, or starts with hf://."""
    path = Path(model).expanduser()
    if isinstance(model, str) and (name := NAME.fullmatch(model.removeprefix(PREFIX))):
        local = Path(path.parts[0]).exists() or path.name == "model"
        if model.startswith(PREFIX) or not local:
            return _download(name["repository"], name["revision"])
    if path.name == store.DESCRIPTION:
        return path.parent.absolute()
    return (path / "model" if (path / "model" / store.DESCRIPTION).is_file() else path).absolute()
