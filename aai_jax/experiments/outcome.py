"""Fits the floors, scores every system, and stores the results and the model."""

import functools
import itertools
import time
from typing import Any, Literal

import numpy as np

import aai_jax
from aai_jax import store
from aai_jax.evaluation.results import SystemScores, summarise, versions, write_results
from aai_jax.evaluation.scoring import MEASURES, Scorer
from aai_jax.experiments.experiment import Experiment
from aai_jax.experiments.hardware import describe_devices
from aai_jax.models import floors
from aai_jax.models.stage import Weights
from aai_jax.models.systems import System
from aai_jax.protocol.splits import Fold, by_speaker
from aai_jax.report.display import Display
from aai_jax.training.member import member_name


class Outcome:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._scorer = Scorer(experiment.prepared, experiment.origins, experiment.compute)
        self._ridges = functools.cache(self._fit_ridges)
        self._fitting_seconds: dict[System, float] = {}

    def _fit_ridges(self, system: System) -> dict[Fold, np.ndarray]:
        """One pass serves all folds: utterances that play the same roles share a Gram matrix."""
        assert system.regression is not None
        prepared, folds = self._experiment.prepared, self._experiment.folds
        self._scorer.ridge_gram(system, np.arange(1))  # Compiles, before the clock starts.
        started = time.monotonic()
        roles = np.zeros((len(prepared.names), len(folds)), int)
        for column, fold in enumerate(folds):
            roles[fold.training, column], roles[fold.validation, column] = 1, 2
        kinds, kind_of = np.unique(np.c_[roles, prepared.present], axis=0, return_inverse=True)
        parts = (np.flatnonzero(kind_of == kind) for kind in range(len(kinds)))
        grams = np.stack([self._scorer.ridge_gram(system, part) for part in parts])
        present = kinds[:, len(folds) :] > 0
        fitted = {
            fold: floors.fit_ridge_in_parts(grams, role == 1, role == 2, present, system.regression)
            for fold, role in zip(folds, kinds.T[: len(folds)], strict=True)
        }
        self._fitting_seconds[system] = (time.monotonic() - started) / len(folds)
        return fitted

    def weights(self, system: System, fold: Fold, seed: int) -> Weights | None:
        weights = self._experiment.weights(system.stages, fold, seed, ssl=system.ssl)
        if weights and system.regression:
            weights["ridge"] = self._ridges(system)[fold]
        return weights

    def _scores(self, system: System) -> SystemScores:
        prepared, seeds = self._experiment.prepared, self._experiment.config.seeds
        shape = len(seeds), len(prepared.names), len(MEASURES), len(prepared.channels)
        scores = np.full(shape, np.nan)
        for index, seed in enumerate(seeds):
            for fold in self._experiment.folds[1:]:
                if weights := self.weights(system, fold, seed):
                    own = self._scorer.of_fold(system, weights, fold)
                    scores[index, fold.test] = own[fold.test]
        return scores

    def _costs(self, system: System) -> dict[str, float | None]:
        """For one fold and seed. A time is None where an older release did not record it."""
        experiment, seeds = self._experiment, self._experiment.config.seeds
        entrants = list(itertools.product(experiment.folds[1:], seeds))
        found = ((self.weights(system, fold, seed), fold) for fold, seed in entrants)
        if not (usable := next((pair for pair in found if pair[0]), None)):
            return {}
        records = (
            experiment.workdir.finished_progress(stage.name, member_name(*entrant))
            for stage in system.stages
            for entrant in entrants
        )
        seconds = [progress.seconds for progress in records if progress]
        each = sum(seconds) / len(entrants) if seconds and all(seconds) else None
        return {
            "training_seconds": self._fitting_seconds.get(system, each),
            **self._scorer.costs(system, usable[0] or {}, usable[1].test),
        }

    def store_results(self, display: Display) -> dict[str, Any]:
        experiment, prepared = self._experiment, self._experiment.prepared
        scores, summaries, folds = {}, {}, experiment.folds[1:]
        tested = by_speaker(folds, prepared.speakers)
        for index, system in enumerate(experiment.systems):
            display.status("Scoring", index / len(experiment.systems), system.name)
            scores[system.name] = self._scores(system)
            summary = summarise(scores[system.name], tested, prepared.channels)
            summaries[system.name] = {
                "oracle": system.oracle,
                "phones": system.reads_phones,
                **summary,
            }
        results = {
            "simulated": prepared.simulated,
            "origin": experiment.config.data.origin,
            "channels": prepared.channels,
            "anchor": experiment.origins.anchor,
            "protocol": f"speaker-{'' if experiment.speaker_dependent else 'in'}dependent",
            "speakers": [part.held_out for part in tested],
            "folds": {f.held_out: np.unique(prepared.speakers[f.test]).tolist() for f in folds},
            "tuned_on": [p.held_out for p in tested if p.held_out in experiment.config.tuned_on],
            "systems": summaries,
            "costs": {system.name: self._costs(system) for system in experiment.systems},
            "utterances": len(prepared.names),
            "left_out": [entry._asdict() for entry in prepared.left_out],
            "training": experiment.training_record(),
            "config": experiment.config.model_dump(mode="json"),
            "versions": versions(),
            "hardware": {"devices": describe_devices(), **vars(experiment.compute)},
        }
        write_results(experiment.workdir.folder, results, scores, prepared)
        return results

    def store_model(self) -> bool:
        """Says whether there is a model: there is none if its training diverged at once."""
        experiment, config = self._experiment, self._experiment.config
        folder, system = experiment.workdir.folder / "model", experiment.stored_system
        if folder.exists():
            return True
        everyone, *folds = (
            self.weights(system, fold, config.seeds[0]) for fold in experiment.folds
        )
        if everyone is None:
            return False
        names = [str(fold.held_out) for fold in experiment.folds[1:]]
        features = experiment.prepared.ssl if system.ssl else None
        phones: tuple[Literal["phones"], ...] = ("phones",) if system.reads_phones else ()
        sections = {stage.section.partition(".")[0] for stage in system.stages} - {""}
        trained_by = config.model_dump(include=sections or {"vae", "dual_path"})
        description = store.Description(
            system=system.name,
            channels=experiment.prepared.channels,
            inputs=("ssl" if features else "mfcc", *phones),
            ssl=features and config.ssl,
            ssl_digest=features and features.digest,
            front_end=config.front_end,
            data=config.data.model_copy(update={"anchor": experiment.origins.anchor}),
            network=config.network,
            training={"seed": config.seeds[0], **trained_by},
            training_speakers=tuple(np.unique(experiment.prepared.speakers).tolist()),
            groups={
                speaker: str(fold.held_out)
                for fold in experiment.folds[1:]
                for speaker in np.unique(experiment.prepared.speakers[fold.test]).tolist()
                if speaker != fold.held_out and not experiment.speaker_dependent
            },
            simulated=experiment.prepared.simulated,
            written_by=f"aai-jax {aai_jax.__version__}",
        )
        trained = {name: weights for name, weights in zip(names, folds, strict=True) if weights}
        store.write_model(folder, description, everyone, trained)
        return True
