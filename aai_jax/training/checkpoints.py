"""Checkpoints of the members that are part-way through a stage. Orbax is used only here."""

import contextlib
import dataclasses
import errno
import functools
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from aai_jax.errors import InputError
from aai_jax.training.capacity import tree_bytes
from aai_jax.training.member import Member
from aai_jax.training.schedule import Progress
from aai_jax.training.step import State

FORMAT_VERSION = 1
KEPT = 2  # The older one serves if the newer is damaged.
SPARE_BYTES = 2**21


@functools.cache
def _orbax() -> Any:
    import orbax.checkpoint  # Takes seconds, and short stages never need it.

    return orbax.checkpoint


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._open = contextlib.ExitStack()

    @functools.cached_property
    def _manager(self) -> Any:
        own = jax.process_index()  # Every host has all arrays, so none waits for another.
        alone = _orbax().options.MultiprocessingOptions(
            primary_host=own, active_processes={own}, barrier_sync_key_prefix=f"host{own}"
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        options = _orbax().CheckpointManagerOptions(
            max_to_keep=KEPT,
            cleanup_tmp_directories=True,
            create=False,
            multiprocessing_options=alone,
        )
        return self._open.enter_context(_orbax().CheckpointManager(self._folder, options=options))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # How Orbax's array store reports a quota or a failing disk.
            raise OSError(f"Cannot write a checkpoint in {self._folder}") from error

    def save(self, members: Sequence[Member]) -> None:
        """Returns once the arrays are copied; they are written in the background."""
        started = [(member, member.state) for member in members if member.state is not None]
        if not started or jax.process_index():
            return
        arrays = {
            str(i): {**state._asdict(), "best": m.best} for i, (m, state) in enumerate(started)
        }
        listed = [{"name": m.name, "progress": dataclasses.asdict(m.progress)} for m, _ in started]
        args = _orbax().args
        record = args.JsonSave({"format_version": FORMAT_VERSION, "members": listed})
        content = args.Composite(arrays=args.PyTreeSave(arrays), record=record)
        with self._writing():
            self._manager.wait_until_finished()
            # On a full disk Orbax prints a traceback for every array.
            if shutil.disk_usage(self._folder).free < tree_bytes(arrays) + SPARE_BYTES:
                raise OSError(errno.ENOSPC, "No room for a checkpoint", str(self._folder))
            self._manager.save((self._manager.latest_step() or 0) + 1, args=content)

    def _newest_readable(self) -> Any:
        args = _orbax().args
        content = args.Composite(arrays=args.PyTreeRestore(), record=args.JsonRestore())
        for number in sorted(self._manager.all_steps(), reverse=True):
            try:
                return self._manager.restore(number, args=content)
            except Exception:  # Orbax raises many kinds, depending on which file is damaged.
                logging.getLogger(__name__).warning(
                    "%s is damaged, so training goes on from before it.", self._folder / str(number)
                )
        return None

    def restore(self, members: Sequence[Member]) -> None:
        """Puts each member that has a checkpoint back where it was."""
        if not self._folder.exists() or (stored := self._newest_readable()) is None:
            return
        if stored["record"]["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self._folder} was written by a newer aai-jax. Upgrade aai-jax.")
        by_name = {member.name: member for member in members}
        for index, entry in enumerate(stored["record"]["members"]):
            if member := by_name.get(entry["name"]):
                arrays = stored["arrays"][str(index)]
                member.best = arrays.pop("best")
                member.state, member.progress = State(**arrays), Progress(**entry["progress"])

    def close(self) -> None:
        with self._writing():
            self._open.close()

    def remove(self) -> None:
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)
