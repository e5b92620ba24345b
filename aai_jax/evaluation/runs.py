"""Finished runs, read back so that their systems can be paired."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aai_jax import files, store
from aai_jax.errors import InputError
from aai_jax.evaluation.results import FORMAT_VERSION, RESULTS, UTTERANCE_SCORES

TARGET_SETTINGS = ("origin", "trim", "longest_gap_frames")


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    results: dict[str, Any]
    arrays: dict[str, Any]  # As in utterance_scores.npz.

    @classmethod
    def read(cls, folder: Path) -> "Run":
        if not (folder / RESULTS).is_file():
            raise InputError(f"There is no {folder / RESULTS}. Give a finished run's work folder.")
        results = files.read_json(folder / RESULTS, FORMAT_VERSION)
        if not ("origin" in results and "data" in results.get("config", {})):
            raise InputError(f"{folder} did not score whole utterances. Give runs that did.")
        return cls(folder, results, store.read_arrays(folder / UTTERANCE_SCORES))

    def protocol(self) -> dict[str, Any]:
        """All that decides its targets and splits."""
        results, data = self.results, self.results["config"]["data"]
        record = files.read_json(self.folder / "run.json", FORMAT_VERSION)
        names = [*TARGET_SETTINGS, "validation_share"]
        names += ["running_recordings"] * (data["origin"] == "running")
        names += ["test_share"] * (results.get("protocol") == "speaker-dependent")
        return {
            "channels": results["channels"],
            **{f"data.{name}": data[name] for name in names},
            "recordings": record["data_fingerprint"].partition(" ")[0],  # Less a model's digest.
            "protocol": results.get("protocol", "speaker-independent"),
            "folds": results.get("folds") or {name: [name] for name in results["speakers"]},
            "utterances": np.c_[self.arrays["speakers"], self.arrays["names"]].tolist(),
        }


def require_one_protocol(runs: Sequence[Run]) -> None:
    first, *others = ((run.folder, run.protocol()) for run in runs)
    for folder, protocol in others:
        for name, value in first[1].items():
            if value != protocol.get(name):
                both = f" ({json.dumps(value)} and {json.dumps(protocol.get(name))})"
                raise InputError(
                    f"{first[0]} and {folder} differ in {name}{both * name.startswith('data.')}, "
                    "so their targets or splits do. Train both on the same recordings, with the "
                    "same data settings."
                )
