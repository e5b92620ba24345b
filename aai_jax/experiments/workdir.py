"""A run's folder. It belongs to one run, and keeps each member of each stage once it finishes."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock

from aai_jax import files, store
from aai_jax.config import AddedTraining, Config
from aai_jax.config.loading import AnyConfig, flatten
from aai_jax.config.settings import SSL_SUFFIX
from aai_jax.errors import InputError
from aai_jax.models import added
from aai_jax.models.stage import Weights
from aai_jax.models.systems import registered_systems
from aai_jax.training.schedule import Progress

FORMAT_VERSION = 1
RECORD = "run.json"
MAY_CHANGE = (
    "systems",
    "baseline",
    "corpus",
    "engine.kernels",
    "engine.slots",
    "engine.cache_encodings",
    "engine.checkpoint_seconds",
    "engine.data_shards",
    "trials",
    "minutes",
    "folds",
)
# A folder keeps these unless the config sets them. The values are those of folders that lack them.
KEPT_DATA_SETTINGS = {"folds": 10**6, "checks": False}
CURE = "Give a new --workdir."


def _may_change(name: str) -> bool:
    return name == "seeds" or name.removeprefix("base.") in MAY_CHANGE  # A sweep has one seed.


def _unused_sections(stored: Config) -> tuple[str, ...]:
    """Those of the systems and features that a folder lacks. They may join with any settings."""
    known = registered_systems(stored.network)
    sections = {name: {stage.section for stage in known[name].stages} for name in known}
    used = {section for name in stored.systems for section in sections.get(name, ())}
    unused = set[str]().union(*sections.values()) - used - {""}
    unused |= {f"added.{name}" for name in stored.added} - used
    if not stored.uses_ssl:
        unused.add("ssl")
    return tuple(f"{prefix}{section}." for section in unused for prefix in ("", "network."))


class Workdir:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _added(self, stored: Config) -> dict[str, AddedTraining]:
        """Their code must be at hand, or their rows would be lost."""
        used = {name.removesuffix(SSL_SUFFIX) for name in stored.systems} & stored.added.keys()
        if lost := used - registered_systems(stored.network).keys():
            raise InputError(f"{self.folder} also holds the system {min(lost)}. {added.CURE}")
        return {name: stored.added[name] for name in sorted(used)}

    def check(self, config: AnyConfig, fingerprint: str | None = None) -> AnyConfig:
        """Refuses another run's folder. Gives the config with the folder's systems and seeds too,
        so that adding some never drops the results of others."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file, not a folder. {CURE}")
        if not (self.folder / RECORD).exists():
            if any(not path.name.startswith(".") for path in self.folder.glob("*")):
                raise InputError(f"{self.folder} holds files that are not from a run. {CURE}")
            return config
        record = files.read_json(self.folder / RECORD, FORMAT_VERSION)
        try:
            if isinstance(config, Config):
                data = record["config"]["data"] = KEPT_DATA_SETTINGS | record["config"]["data"]
                kept = KEPT_DATA_SETTINGS.keys() - config.data.model_dump(exclude_defaults=True)
                own = config.data.model_copy(update={name: data[name] for name in kept})
                config = config.model_copy(update={"data": own})
            stored = config.model_validate(record["config"])
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{self.folder / RECORD} holds no config of this kind. {CURE}"
            ) from error
        if isinstance(stored, Config) and isinstance(config, Config):
            config = config.model_copy(update={"added": self._added(stored) | config.added})
        before, now = (flatten(c.model_dump()) for c in (stored, config))
        fixed = (name for name in now | before if not _may_change(name))
        if isinstance(stored, Config):
            unused = _unused_sections(stored)
            fixed = (name for name in fixed if not name.startswith(unused))
        changed = (name for name in fixed if before.get(name) != now.get(name))
        if name := next(changed, None):
            if name.endswith(".source"):
                raise InputError(
                    f"The file of {name.split('.')[-2]} has changed since it was trained in "
                    f"{self.folder}. Register it under a new name, or give a new --workdir."
                )
            raise InputError(
                f"{self.folder} holds a different run: its {name} is {before.get(name)}, "
                f"not {now.get(name)}. {CURE}"
            )
        if fingerprint not in (None, record["data_fingerprint"]):
            raise InputError(f"{self.folder} holds a different run, on other recordings. {CURE}")
        lists = now.keys() & {"systems", "seeds"}
        joined = {name: tuple(dict.fromkeys(before[name] + now[name])) for name in lists}
        return config.model_copy(update=joined)

    @contextlib.contextmanager
    def claim(self, config: AnyConfig, fingerprint: str) -> Iterator[AnyConfig]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.folder / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"Another process is training in {self.folder}. {CURE}") from error
        with lock:
            config = self.check(config, fingerprint)
            for leftover in list(self.folder.rglob(f"{files.PARTIAL_PREFIX}*")):  # From a kill.
                shutil.rmtree(leftover, ignore_errors=True)
            record = {"data_fingerprint": fingerprint, "config": config.model_dump(mode="json")}
            files.write_json(self.folder / RECORD, FORMAT_VERSION, record)
            yield config

    def _finished_file(self, stage: str, member: str) -> Path:
        return self.folder / "stages" / stage / f"{member}.npz"

    def is_finished(self, stage: str, member: str) -> bool:
        return self._finished_file(stage, member).exists()

    def save_finished(self, stage: str, member: str, weights: Weights, progress: Progress) -> None:
        record = {
            "format_version": FORMAT_VERSION,
            "progress": json.dumps(dataclasses.asdict(progress)),
        }
        store.write_arrays(self._finished_file(stage, member), record | {"weights": weights})

    def finished_weights(self, stage: str, member: str) -> Weights:
        """Empty if it has not finished, or has none."""
        if not self.is_finished(stage, member):
            return {}
        return store.read_arrays(self._finished_file(stage, member)).get("weights", {})

    def finished_progress(self, stage: str, member: str) -> Progress | None:
        if not self.is_finished(stage, member):
            return None
        stored = store.read_arrays(self._finished_file(stage, member), only="progress")
        return Progress(**json.loads(stored["progress"].item()))

    def keep_only(self, stage: str, members: Collection[str]) -> None:
        for path in (self.folder / "stages" / stage).glob("*.npz"):
            if path.stem not in members:
                path.unlink()
