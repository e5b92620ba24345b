"""Does speed cost accuracy? Trains DP-VAE on the bundled corpus in both precisions."""

import io
import tempfile
import time
from collections.abc import Generator
from pathlib import Path

import numpy as np
from rich.console import Console

from aai_jax import read_corpus
from aai_jax.config.loading import override
from aai_jax.evaluation.results import UTTERANCE_SCORES
from aai_jax.experiments.hardware import describe_devices, start_jax
from aai_jax.experiments.run import run
from aai_jax.report.display import Display
from tools.benchmarks.cases import Row, preset

# The kernels need the paper's width and 8 lanes.
ON_GPU = {"vae.epochs": 100, "vae.learning_rate": 1e-3, "dual_path.epochs": 100}


def train(
    precision: str, seeds: tuple[int, ...], *, gpu: bool
) -> Generator[Row | None, None, None]:
    start_jax(cpu=not gpu)
    choices = {"systems": ("DP-VAE",), "seeds": seeds, "engine.precision": precision}
    config = override(preset(demo=not gpu), choices | (ON_GPU if gpu else {}))
    yield None
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        results = run(
            config, read_corpus("bundled"), Path(folder), Display(Console(file=io.StringIO()))
        )
        with np.load(Path(folder, UTTERANCE_SCORES)) as scores:
            by_seed = {
                name: np.nanmean(scores[f"DP-VAE/{name}"], (1, 2)) for name in ("rmse_mm", "pcc")
            }
    yield {
        "seconds": (time.perf_counter() - started) / len(seeds),
        "hardware": describe_devices(),
        "route": results["hardware"]["backend"],
        **{
            f"simulated_{name}": values.astype(float).round(4).tolist()
            for name, values in by_seed.items()
        },
    }
