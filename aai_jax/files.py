"""Files that appear whole or not at all, versioned JSON, and the cache folder."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from aai_jax.errors import InputError

PARTIAL_PREFIX = ".partial-"


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a place for a file or a new folder, which becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        for file in (file for file in Path(scratch).rglob("*") if file.is_file()):
            with file.open("rb+") as stream:  # Or a power cut could leave it named but empty.
                os.fsync(stream.fileno())
        Path(scratch, path.name).replace(path)


def write_json(path: Path, version: int, content: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": version, **content}, indent=1, allow_nan=False)
    with atomically(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path, newest_version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        too_new = content.pop("format_version") > newest_version
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    if too_new:
        raise InputError(f"{path} was written by a newer aai-jax. Upgrade aai-jax to open it.")
    return content


def is_url(location: str) -> bool:
    return "://" in location


def cache_url(name: str) -> str | None:
    """Where the cache is kept, if that is a bucket."""
    location = os.environ.get("AAI_JAX_CACHE", "")
    return f"{location.rstrip('/')}/{name}" if is_url(location) else None


def cache_folder(name: str) -> Path | None:
    """A local folder for what can be computed again, or None where it cannot be written."""
    chosen = None if cache_url(name) else os.environ.get("AAI_JAX_CACHE")
    folder = Path(chosen or platformdirs.user_cache_dir("aai-jax"), name)
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return folder
    return None
