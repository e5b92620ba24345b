"""Fine-tunes a stored model on new recordings, and scores it before and after."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import aai_jax
from aai_jax import store
from aai_jax.config import Config, DualPathTraining, SelfSupervised
from aai_jax.config.loading import override
from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.experiments.evaluate import in_channels_of, posture_from
from aai_jax.experiments.experiment import Experiment
from aai_jax.experiments.outcome import Outcome
from aai_jax.experiments.publishing import publish
from aai_jax.experiments.run import prepare_and_report
from aai_jax.experiments.stages import train_stages
from aai_jax.experiments.workdir import Workdir
from aai_jax.features.targets import fold_statistics
from aai_jax.inference.model import Model
from aai_jax.inference.outputs import digest
from aai_jax.kernels.backend import choose_compute
from aai_jax.models.stage import Stage, Weights
from aai_jax.models.systems import System
from aai_jax.models.tuning import FineTuning
from aai_jax.protocol.splits import Fold, sentence_fold
from aai_jax.report import table, tables
from aai_jax.report.display import Display
from aai_jax.training.member import member_name

TRAINING = DualPathTraining(
    learning_rate=5e-4,
    epochs=40,
    batch_size=8,
    dropout=0.1,
    weight_decay=0,
    plateau_epochs=4,
    patience_epochs=10,
)
TEST_SHARE = 0.2
FEWEST_SENTENCES = 3  # One each to train, validate and test on.
SETTABLE = ("dual_path.", "engine.", "data.")
BEFORE, AFTER = "before", "after"


@dataclasses.dataclass
class Adaptation(Experiment):
    """One member, which starts from `model`. The weights that are stored are those scored."""

    model: Model

    @property
    def speaker_dependent(self) -> bool:
        return True

    @functools.cached_property
    def folds(self) -> list[Fold]:
        data = self.config.data
        return [sentence_fold(self.prepared.sentences, data.validation_share, data.test_share)] * 2

    @functools.cached_property
    def systems(self) -> list[System]:
        own = self.model.system
        assert own.stage is not None
        before = System(BEFORE, own.predict, own.gap, like=own.stage)
        return [before, System(AFTER, own.predict, own.gap, FineTuning(own.stage))]

    @property
    def stored_system(self) -> System:
        return self.systems[-1]

    def entrants(self, stage: Stage) -> list[tuple[Fold, int]]:
        return [(self.folds[0], self.config.seeds[0])]

    def weights(
        self,
        stages: Sequence[Stage],
        fold: Fold,
        seed: int,
        variant: Any = None,
        *,
        ssl: bool = False,
    ) -> Weights | None:
        """The scales stay, as the weights were learnt with them. The posture is the new one."""
        weights = jax.device_get(self.model.weights)
        posture = posture_from(self.origins, self.model, weights["statistics"]["posture"])
        if stages:
            if not (
                trained := self.workdir.finished_weights(stages[0].name, member_name(fold, seed))
            ):
                return None
            own = fold_statistics(self.prepared, self.origins, fold.training)["posture"]
            posture = np.where(self.prepared.present[fold.training].any(axis=0), own, posture)
            weights |= trained
        return weights | {"statistics": weights["statistics"] | {"posture": posture}}


def _config(model: Model, overrides: Mapping[str, str]) -> Config:
    description = model.description
    if model.system.stage is None:
        raise InputError(f"{model.folder} holds {description.system}, which cannot be fine-tuned.")
    for name in overrides:
        if not name.startswith(SETTABLE) or name in ("data.origin", "data.sensors"):
            raise InputError(
                f"With --init, {name} is the model's own or has no effect. Set training as in "
                "--config.dual_path.epochs=20."
            )
    config = Config(
        system=description.system,
        front_end=description.front_end,
        ssl=description.ssl or SelfSupervised(),
        data=description.data.model_copy(update={"test_share": TEST_SHARE}),
        network=description.network,
        dual_path=TRAINING,
    )
    return override(config, overrides)


def _store_model(experiment: Adaptation) -> None:
    folder, old, prepared = (
        experiment.workdir.folder,
        experiment.model.description,
        experiment.prepared,
    )
    seed, (fold, _) = experiment.config.seeds[0], experiment.folds
    weights = experiment.weights(experiment.stored_system.stages, fold, seed)
    if weights is None:
        raise InputError(f"Fine-tuning in {folder} diverged. Lower the rate, in a new --workdir.")
    speakers = np.unique(prepared.speakers[fold.training]).tolist()
    step = {"speakers": speakers, **experiment.config.dual_path.model_dump()}
    changes = {
        "training": old.training | {"fine_tuning": [*old.training.get("fine_tuning", ()), step]},
        "data": old.data.model_copy(update={"anchor": experiment.origins.anchor}),
        "training_speakers": tuple(dict.fromkeys([*old.training_speakers, *speakers])),
        "simulated": old.simulated or prepared.simulated,
        "written_by": f"aai-jax {aai_jax.__version__}",
    }
    if not (folder / "model").exists():
        store.write_model(folder / "model", old.model_copy(update=changes), weights, {})


def _notes(experiment: Adaptation, results: Mapping[str, Any]) -> list[str]:
    prepared, old = experiment.prepared, experiment.model.description
    notes = []
    if known := sorted(set(prepared.speakers.tolist()) & set(old.training_speakers)):
        notes.append(
            f"The first model was trained on speakers named {', '.join(known)}, so it may have "
            "seen the held-out sentences."
        )
    if lacking := np.array(old.channels)[~prepared.present.any(axis=0)].tolist():
        notes.append(f"The recordings lack {', '.join(lacking)}: do not trust those any more.")
    before, after = (results["systems"][name]["rmse_mm"] for name in (BEFORE, AFTER))
    if after >= before:
        notes.append("Fine-tuning did not help. Keep the first model, or record more sentences.")
    return notes


def adapt(
    model: Model, corpus: Corpus, overrides: Mapping[str, str], folder: Path, display: Display
) -> dict[str, Any]:
    config, corpus, workdir = (
        _config(model, overrides),
        in_channels_of(model, corpus),
        Workdir(folder),
    )
    prepared = prepare_and_report(corpus, workdir.check(config), display)
    model.require_own_features(prepared.ssl and prepared.ssl.digest)
    if (sentences := len(set(prepared.sentences))) < FEWEST_SENTENCES:
        raise InputError(
            f"{corpus.folder} holds only {sentences} different sentences. Fine-tuning holds some "
            f"out, so give at least {FEWEST_SENTENCES}, and better a few minutes."
        )
    fingerprint = f"{prepared.fingerprint} from {digest(model.folder / model.description.weights)}"
    with workdir.claim(config, fingerprint) as config, display.logging_to(folder / "train.log"):
        compute = choose_compute(config.engine.precision, config.engine.kernels)
        experiment = Adaptation(config, prepared, workdir, compute, model)
        fold = experiment.folds[0]
        display.say(
            f"Fine-tuning in {folder} on {len(fold.training)} utterances, with "
            f"{len(fold.validation)} to validate and {len(fold.test)} held out."
        )
        train_stages(experiment, display)
        _store_model(experiment)
        results = Outcome(experiment).store_results(display)
        display.clear_status()
        notes = _notes(experiment, results)
        display.say(tables.heading(results))
        display.say(table.results_table(results))
        for note in notes:
            display.say(note)
        publish(experiment, corpus, results, display, notes)
        display.say(f"Model: {folder / 'model'}.")
    return results
