"""Starts JAX, and says what it runs on."""

import collections
import contextlib
import logging
import shutil
import subprocess
from typing import Any

import jax
import joblib

from aai_jax import files
from aai_jax.errors import InputError


def has_nvidia_gpu() -> bool:
    if program := shutil.which("nvidia-smi"):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            return (
                b"GPU " in subprocess.run([program, "-L"], capture_output=True, timeout=20).stdout
            )
    return False


def start_jax(*, cpu: bool) -> None:
    """Call it before JAX's first use. It refuses to leave a GPU idle unless `cpu` asks for that."""
    # JAX's own warning about an idle GPU would come before ours, and say less.
    logging.getLogger("jax._src.xla_bridge").addFilter(lambda log: "NVIDIA GPU" not in str(log.msg))
    if cpu:
        jax.config.update("jax_platforms", "cpu")
    settings: Any = jax.config
    if settings.jax_num_cpu_devices < 0:  # Members train side by side, each on a device.
        with contextlib.suppress(RuntimeError):  # The calling program has started JAX already.
            jax.config.update("jax_num_cpu_devices", 2 * joblib.cpu_count() - 1)
    if not settings.jax_compilation_cache_dir and (folder := files.cache_folder("programs")):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    cure = "Run pip install -U 'jax[cuda12]', or add --cpu to train on the CPU."
    try:
        platform = jax.default_backend()
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"JAX cannot start its device ({error}). {cure}") from error
    if platform == "cpu" and settings.jax_platforms != "cpu" and has_nvidia_gpu():
        raise InputError(f"This machine has an NVIDIA GPU that JAX cannot use. {cure}")


def describe_devices() -> str:
    if jax.default_backend() == "cpu":
        cores = joblib.cpu_count()
        return f"CPU, {cores} core{'s' * (cores > 1)}"
    kinds = collections.Counter(device.device_kind for device in jax.local_devices())
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
