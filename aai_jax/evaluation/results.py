"""Averages scores over channels, utterances, seeds and folds, and stores them."""

import importlib.metadata
import platform
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from aai_jax import __version__, files, store
from aai_jax.evaluation.scoring import MEASURES
from aai_jax.features.prepared import Prepared
from aai_jax.protocol.channels import tongue_columns
from aai_jax.protocol.splits import Fold

FORMAT_VERSION = 1
RESULTS, UTTERANCE_SCORES = "results.json", "utterance_scores.npz"
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "soxr")

# Every utterance of the corpus, from the fold that held its speaker out. NaN where that failed,
# and in channels that the utterance or the fold's training data lack.
SystemScores = Float[np.ndarray, "seed utterance 3 channel"]


def _average(
    selections: Sequence[Float[np.ndarray, "seed _ 3 channel"]],
) -> dict[str, float | None]:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Means of nothing.
        by_fold = [np.nanmean(np.nanmean(scores, axis=-1), axis=(0, 1)) for scores in selections]
        means = np.nanmean(by_fold, axis=0).tolist()
    return {
        name: None if np.isnan(mean) else mean for name, mean in zip(MEASURES, means, strict=True)
    }


def _summary(scores: SystemScores, folds: Sequence[Fold], tongue: list[int]) -> dict[str, Any]:
    def both(selections: list[np.ndarray]) -> dict[str, Any]:
        return {**_average(selections), "tongue": _average([s[..., tongue] for s in selections])}

    unseen = both([scores[:, fold.test[fold.unseen]] for fold in folds])
    return {**both([scores[:, fold.test] for fold in folds]), "unseen_sentences": unseen}


def summarise(
    scores: SystemScores, folds: Sequence[Fold], channels: Sequence[str]
) -> dict[str, Any]:
    tongue = tongue_columns(channels)
    return {
        **_summary(scores, folds, tongue),
        "failed_folds": [f.held_out for f in folds if np.isnan(scores[:, f.test, 0]).all(-1).any()],
        "folds": {fold.held_out: _summary(scores, [fold], tongue) for fold in folds},
    }


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in LIBRARIES}
    return {"aai-jax": __version__, "python": platform.python_version(), **libraries}


def write_results(
    folder: Path, results: Mapping[str, Any], scores: Mapping[str, SystemScores], prepared: Prepared
) -> None:
    by_system = {
        system: dict(zip(MEASURES, np.moveaxis(values, 2, 0).astype(np.float32), strict=True))
        for system, values in scores.items()
    }
    labels = {
        "format_version": FORMAT_VERSION,
        "simulated": prepared.simulated,
        "speakers": prepared.speakers,
        "names": prepared.names,
        "channels": prepared.channels,
    }
    store.write_arrays(folder / UTTERANCE_SCORES, labels | by_system)
    files.write_json(folder / RESULTS, FORMAT_VERSION, results)
