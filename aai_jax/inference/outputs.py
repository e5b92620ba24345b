"""The folder of outputs. A record of each file says what made it, so that a second run can skip
it and no run overwrites what is not its own."""

import collections
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aai_jax import files
from aai_jax.errors import InputError
from aai_jax.inference.audio import files_under

FORMAT_VERSION = 1
RECORDS = ".aai"


class Job(NamedTuple):
    source: Path
    name: Path  # Of its output, within the folder.


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamp(paths: Iterable[Path]) -> list[list[int]]:
    return [[status.st_size, status.st_mtime_ns] for status in map(Path.stat, paths)]


def plan_jobs(inputs: Sequence[Path], suffix: str) -> list[Job]:
    """Outputs mirror the folders of the inputs. Namesakes also keep their audio's extension."""
    inputs = [Path(os.path.abspath(path.expanduser())) for path in inputs]  # noqa: PTH100
    found = [file for path in inputs for file in (files_under(path) if path.is_dir() else [path])]
    roots = [path if path.is_dir() else path.parent for path in inputs if path.exists()]
    root = Path(os.path.commonpath(roots or [inputs[0].parent]))
    names = {
        path: path.relative_to(root) if path.is_relative_to(root) else Path(path.name)
        for path in found
    }
    stems = collections.Counter(str(name.with_suffix("")).casefold() for name in names.values())
    jobs, used = [], collections.Counter[str]()
    for source, name in names.items():
        stem = str(name.with_suffix(""))
        if stems[stem.casefold()] > 1:
            stem += name.suffix.replace(".", "_")
        used[stem.casefold()] += 1  # Some file systems ignore letter case.
        count = used[stem.casefold()]
        jobs.append(Job(source, Path(stem + f"_{count}" * (count > 1) + suffix)))
    return jobs


class Folder:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, not a folder. Give another --out.")
        self.path = path

    def _record_file(self, name: Path) -> Path:
        return self.path / RECORDS / f"{name}.json"

    def source_name(self, source: Path) -> str:
        """Relative, so that inputs and outputs can move together."""
        return os.path.relpath(source.resolve(), self.path.resolve())

    def record(self, name: Path) -> dict[str, Any] | None:
        """None if there is no such output."""
        path, file = self.path / name, self._record_file(name)
        if not os.path.lexists(path):
            return None
        record = files.read_json(file, FORMAT_VERSION) if file.is_file() else {}
        if not path.is_file() or record.get("digest") != digest(path):
            raise InputError(
                f"{path} exists, and is not as aai invert wrote it; move it, or give another --out"
            )
        return record

    def records(self) -> Iterator[dict[str, Any]]:
        """Of the outputs that are still there."""
        for file in sorted((self.path / RECORDS).rglob("*.json")):
            if (self.path / file.relative_to(self.path / RECORDS).with_suffix("")).is_file():
                yield files.read_json(file, FORMAT_VERSION)

    def write(self, name: Path, writer: Any, record: Mapping[str, Any]) -> None:
        """In this order, a run that is killed leaves no output without its record."""
        with files.atomically(self.path / name) as partial:
            writer(partial)
            (self.path / name).unlink(missing_ok=True)
            content = {**record, "digest": digest(partial)}
            files.write_json(self._record_file(name), FORMAT_VERSION, content)
