"""How many members train at once, on how many devices, and whether encodings are kept."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import joblib
import psutil

from aai_jax.errors import InputError

USABLE_SHARE = 0.85
HOST_SHARE = 0.6  # The rest is for the compiler, and for other programs.


class Needs(NamedTuple):
    """Bytes."""

    corpus: int
    slot: int
    cache: int  # For each slot.


class Capacity(NamedTuple):
    devices: int
    slots_each: int
    cached: bool

    @property
    def slots(self) -> int:
        return self.devices * self.slots_each


def tree_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _evenly(members: int, most: int) -> int:
    """The fewest slots that take no more turns than `most` would."""
    return math.ceil(members / math.ceil(members / most))


def fit_capacity(
    members: int, needs: Needs, *, devices: int, memory: int, cores: int | None, slots: int = 0
) -> Capacity:
    """`cores` is given for a CPU, whose devices share `memory`. `slots` overrides the choice."""
    room = int(memory * USABLE_SHARE) - needs.corpus
    if room < needs.slot:
        raise InputError(
            f"Training needs {(needs.corpus + needs.slot) / 1e9:.1f} GB and the device has "
            f"{memory * USABLE_SHARE / 1e9:.1f} GB. Lower the batch size, or use less data."
        )
    each = needs.slot + needs.cache
    fitting = room // each if each <= room else room // needs.slot
    if slots:
        slots = min(slots, members)
        devices = math.gcd(slots, devices) if slots > devices else slots
    elif cores:
        # A member to each core is faster than all cores on every operation. A few more members
        # than cores spare a last turn in which most cores would idle.
        slots = math.ceil(members / max(members // cores, 1))
        devices = slots = _evenly(members, min(slots, fitting, devices))
    else:
        devices = _evenly(members, devices)
        slots = devices * _evenly(math.ceil(members / devices), fitting)
    sharing_memory = slots if cores else slots // devices
    return Capacity(devices, slots // devices, needs.cache > 0 and sharing_memory * each <= room)


def _host_memory() -> int:
    """The machine's, or the limit of the container or Slurm job if that is less."""
    limits, root = [psutil.virtual_memory().total], Path("/sys/fs/cgroup")
    with contextlib.suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().split("::/")[-1].strip())
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int((root / folder / "memory.max").read_text()))
    return min(limits)


def choose_capacity(members: int, needs: Needs, slots: int) -> Capacity:
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        memory, cores = int(_host_memory() * HOST_SHARE), joblib.cpu_count()
    else:
        limits = devices[0].memory_stats() or {}
        memory, cores = limits.get("bytes_limit") or _host_memory(), None
    return fit_capacity(
        members, needs, devices=len(devices), memory=memory, cores=cores, slots=slots
    )


@contextlib.contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(
            "The device ran out of memory. Stop other programs on it, or train fewer members at "
            "once, as with --config.engine.slots=2."
        ) from error
