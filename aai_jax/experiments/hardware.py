"""Starts JAX, and says what it runs on."""

import collections
import contextlib
import glob
import importlib.util
import logging
import os
import shutil
import subprocess
from typing import Any, NamedTuple

import jax
import joblib

from aai_jax import files
from aai_jax.errors import InputError

SILENCE_SECONDS = 60  # After which a host counts as dead, and the others exit.
TPU_DEVICE_FILES = ("/dev/accel[0-9]*", "/dev/vfio/[0-9]*")


def has_nvidia_gpu() -> bool:
    if program := shutil.which("nvidia-smi"):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            return (
                b"GPU " in subprocess.run([program, "-L"], capture_output=True, timeout=20).stdout
            )
    return False


class Hosts(NamedTuple):
    coordinator: str  # The first host's address and a free port, as HOST:PORT.
    total: int
    own_index: int


def _in_a_cluster(*, cpu: bool) -> bool:
    """Elsewhere JAX would wait for hosts that do not exist."""
    tpu = importlib.util.find_spec("libtpu") and any(map(glob.glob, TPU_DEVICE_FILES))
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 or bool(tpu and not cpu)


def join_hosts(hosts: Hosts | None, *, cpu: bool) -> None:
    """Call it before `start_jax`. Without `hosts` it finds those of Slurm or a TPU, if any."""
    if jax.distributed.is_initialized() or not (hosts or _in_a_cluster(cpu=cpu)):
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    coordinator, total, own_index = hosts or (None, None, None)
    jax.distributed.initialize(
        coordinator,
        total,
        own_index,
        cluster_detection_method="deactivate" if hosts else None,
        heartbeat_timeout_seconds=SILENCE_SECONDS,
        shutdown_timeout_seconds=2 * SILENCE_SECONDS,
    )


def start_jax(*, cpu: bool) -> None:
    """Call it before JAX's first use. It refuses to leave a GPU idle unless `cpu` asks for that."""
    # JAX's own warning about an idle GPU would come before ours, and say less.
    logging.getLogger("jax._src.xla_bridge").addFilter(lambda log: "NVIDIA GPU" not in str(log.msg))
    if cpu:
        jax.config.update("jax_platforms", "cpu")
    settings: Any = jax.config
    several = jax.distributed.is_initialized()
    if settings.jax_num_cpu_devices < 0:  # Members train side by side, each on a device.
        with contextlib.suppress(RuntimeError):  # The calling program has started JAX already.
            cores = joblib.cpu_count()
            jax.config.update("jax_num_cpu_devices", cores if several else 2 * cores - 1)
    folder = files.cache_url("programs") or files.cache_folder("programs")
    if folder and not settings.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    cure = "Run pip install -U 'jax[cuda12]', or add --cpu to run on the CPU."
    try:
        platform = jax.default_backend()
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"JAX cannot start its device ({error}). {cure}") from error
    if platform == "cpu" and settings.jax_platforms != "cpu" and has_nvidia_gpu():
        raise InputError(f"This machine has an NVIDIA GPU that JAX cannot use. {cure}")


def describe_devices() -> str:
    hosts = f", on each of {jax.process_count()} hosts" * (jax.process_count() > 1)
    if jax.default_backend() == "cpu":
        cores = joblib.cpu_count()
        return f"CPU, {cores} core{'s' * (cores > 1)}{hosts}"
    kinds = collections.Counter(device.device_kind for device in jax.local_devices())
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) + hosts
