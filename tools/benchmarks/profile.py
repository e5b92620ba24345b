"""Where a GPU's time goes, kernel by kernel."""

import collections
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

OUR_KERNELS = "_mosaic_gpu_kernel"


def kernel_seconds(work: Callable[[], Any]) -> dict[str, list[float]]:
    """Every launch's duration, by the kernel's name."""
    seconds = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(work())
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    lines = (line for plane in profile.planes if "GPU" in plane.name for line in plane.lines)
    for event in (event for line in lines if "Stream" in line.name for event in line.events):
        seconds[event.name].append(event.duration_ns / 1e9)
    return seconds


def _kind(name: str) -> str:
    if OUR_KERNELS in name:
        return name.partition(OUR_KERNELS)[0]
    if any(word in name for word in ("fprop", "dgrad", "wgrad", "cudnn", "conv2d")):
        return "cuDNN"
    return "products" if any(word in name for word in ("gemm", "nvjet")) else "other"


def shares(work: Callable[[], Any]) -> dict[str, float]:
    """Of the time in kernels, by kind, largest first."""
    totals: dict[str, float] = collections.defaultdict(float)
    for name, launches in kernel_seconds(work).items():
        totals[_kind(name)] += sum(launches)
    ranked = sorted(totals, key=totals.__getitem__, reverse=True)
    return {kind: round(totals[kind] / sum(totals.values()), 3) for kind in ranked}
