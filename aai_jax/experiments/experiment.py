"""What a config asks for on a corpus: folds, systems, stages, and their trained weights."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from aai_jax.config import Config
from aai_jax.experiments.workdir import Workdir
from aai_jax.features.prepared import Prepared
from aai_jax.features.targets import Origins, find_origins, fold_statistics, ssl_statistics
from aai_jax.kernels.lanes import Compute
from aai_jax.models.stage import Stage, Weights
from aai_jax.models.systems import System, registered_systems
from aai_jax.protocol.splits import Fold, make_folds
from aai_jax.report.monitor import with_nats
from aai_jax.training.member import Member, member_name

Variant = Callable[[Stage], str]  # Which of a sweep's versions of each stage is meant.


def _no_variant(stage: Stage) -> str:
    return ""


@dataclasses.dataclass
class Experiment:
    """A config, applied to a corpus, in a work folder."""

    config: Config
    prepared: Prepared
    workdir: Workdir
    compute: Compute

    @functools.cached_property
    def origins(self) -> Origins:
        tested = self.folds[1].test if self.speaker_dependent else None
        return find_origins(self.prepared, self.config.data, without=tested)

    @property
    def speaker_dependent(self) -> bool:
        return len(set(self.prepared.speakers)) == 1

    @functools.cached_property
    def folds(self) -> list[Fold]:
        """The all-speaker fold first."""
        data, labels = self.config.data, (self.prepared.speakers, self.prepared.sentences)
        return make_folds(*labels, data.validation_share, data.folds, data.test_share)

    @functools.cached_property
    def statistics(self) -> dict[Fold, Weights]:
        return {f: fold_statistics(self.prepared, self.origins, f.training) for f in self.folds}

    @functools.cached_property
    def _ssl_statistics(self) -> dict[Fold, Weights]:
        return {fold: ssl_statistics(self.prepared, fold.training) for fold in self.folds}

    @property
    def systems(self) -> list[System]:
        known = registered_systems(self.config.network)
        return [system for name, system in known.items() if name in self.config.systems]

    @property
    def stages(self) -> list[Stage]:
        return list(dict.fromkeys(stage for system in self.systems for stage in system.stages))

    @property
    def stored_system(self) -> System:
        return registered_systems(self.config.network)[self.config.system]

    def entrants(self, stage: Stage) -> list[tuple[Fold, int]]:
        """Folds and seeds. Only the stored model is also trained on all speakers."""
        everyone, *folds = self.folds
        stored = [(everyone, self.config.seeds[0])] * (stage in self.stored_system.stages)
        return stored + [(fold, seed) for seed in self.config.seeds for fold in folds]

    def weights(
        self,
        stages: Sequence[Stage],
        fold: Fold,
        seed: int,
        variant: Variant = _no_variant,
        *,
        ssl: bool = False,
    ) -> Weights | None:
        """What those stages trained, later over earlier. None if one of them gave no weights.

        They read self-supervised features if one of the stages does, or `ssl` says so.
        """
        weights = {"statistics": self.statistics[fold]}
        if ssl or any(stage.ssl for stage in stages):
            weights = {"statistics": self.statistics[fold] | self._ssl_statistics[fold]}
        for stage in stages:
            name = member_name(fold, seed, variant(stage))
            trained = self.workdir.finished_weights(stage.name, name)
            if not trained:
                return None
            weights |= trained | stage.constants(self.prepared, fold.training)
        return weights

    def member(
        self, stage: Stage, fold: Fold, seed: int, config: Config, variant: Variant = _no_variant
    ) -> Member | None:
        """Finished or not. None if an earlier stage gave no weights."""
        earlier = stage.ancestry()[:-1]
        if not (inherited := self.weights(earlier, fold, seed, variant, ssl=stage.ssl)):
            return None
        inherited |= stage.constants(self.prepared, fold.training)
        settings = stage.settings(config), stage.loss_weights(config)
        member = Member(fold, seed, *settings, inherited, variant=variant(stage))
        member.progress = self.workdir.finished_progress(stage.name, member.name) or member.progress
        return member

    def training_record(self) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for stage in self.stages:
            for name in (member_name(*entrant) for entrant in self.entrants(stage)):
                if progress := self.workdir.finished_progress(stage.name, name):
                    best = progress.history[progress.best_epoch - 1] if progress.best_epoch else {}
                    record.setdefault(stage.name, {})[name] = {
                        "stopped": progress.stopped,
                        "epochs": progress.epochs,
                        "best_epoch": progress.best_epoch,
                        "best": with_nats(best),
                    }
        return record
