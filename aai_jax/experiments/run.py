"""The main job: from a folder of recordings to a table, results and a model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from aai_jax.checks.review import fit_to_train
from aai_jax.config import Config, Data, FrontEnd, SelfSupervised
from aai_jax.config.settings import SSL_SUFFIX
from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.evaluation.results import RESULTS
from aai_jax.experiments.experiment import Experiment
from aai_jax.experiments.outcome import Outcome
from aai_jax.experiments.publishing import publish
from aai_jax.experiments.stages import train_stages
from aai_jax.experiments.workdir import Workdir
from aai_jax.features.preparation import prepare
from aai_jax.features.prepared import Prepared
from aai_jax.features.self_supervised import with_ssl
from aai_jax.kernels.backend import choose_compute
from aai_jax.models import added
from aai_jax.models.systems import USUAL, System, registered_systems
from aai_jax.protocol.channels import FRAME_RATE
from aai_jax.report import comparison, table
from aai_jax.report.display import Display


def with_systems_spelt_out(config: Config) -> Config:
    """And with a section for each added model among them, which is tried before any training."""
    known = registered_systems(config.network)
    plain = [name for name, system in known.items() if not system.ssl]
    for name in (*config.systems, config.system, *config.added):
        if name not in known:
            raise InputError(
                f"There is no system {name}. Choose from {', '.join(plain)}, each also with "
                f"{SSL_SUFFIX}. {added.CURE}"
            )
    if known[config.system].oracle:
        raise InputError(f"{config.system} needs EMA, so it cannot be the model. Choose another.")
    systems = tuple(dict.fromkeys((*(config.systems or USUAL), config.system)))
    sections = dict(config.added)
    for stage in (known[name].stage for name in systems):
        if isinstance(stage, added.AddedStage):
            stage.check_padding()
            sections[stage.key] = stage.settings(config).model_copy(update={"source": stage.source})
    return config.model_copy(
        update={"systems": systems, "seeds": tuple(dict.fromkeys(config.seeds)), "added": sections}
    )


def add_ssl(
    prepared: Prepared,
    corpus: Corpus,
    settings: tuple[FrontEnd, Data, SelfSupervised],
    display: Display,
) -> Prepared:
    def progress(share: float) -> None:
        display.status("Computing features", share, settings[-1].model)

    return with_ssl(prepared, corpus, *settings, progress)


def require_phones(prepared: Prepared, corpus: Corpus, systems: Iterable[System | None]) -> None:
    if not (names := [system.name for system in systems if system and system.reads_phones]):
        return
    assert prepared.phones is not None
    labelled = np.array([prepared.phones[start:end].any() for start, end in prepared.rows[:, 1:3]])
    if not labelled.all():
        raise InputError(
            f"{names[0]} reads phone labels, and {(~labelled).sum()} utterances in {corpus.folder} "
            f"have none, such as {prepared.names[~labelled][0]}. Label them or leave them out, or "
            "use other systems."
        )


def prepare_and_report(corpus: Corpus, config: Config, display: Display) -> Prepared:
    prepared = prepare(
        corpus, config.front_end, config.data, lambda share: display.status("Preparing", share)
    )
    if config.data.checks:
        prepared = fit_to_train(corpus, prepared, display.say)
    speakers, minutes = np.unique(prepared.speakers), prepared.lengths.sum() / FRAME_RATE / 60
    display.say(
        f"{len(prepared.names)} utterances by {len(speakers)} speaker{'s' * (len(speakers) > 1)}: "
        f"{minutes:.1f} minutes of {'simulated ' * prepared.simulated}speech. "
        f"{len(prepared.left_out)} left out."
    )
    table.say_left_out(prepared.left_out, display)
    if len(speakers) == 1 and len(set(prepared.sentences)) == 1:
        raise InputError(
            f"{corpus.folder} holds one usable sentence by one speaker, {speakers[0]}. Scoring "
            "holds out a speaker or some sentences, so give more of either."
        )
    require_phones(
        prepared,
        corpus,
        [registered_systems(config.network).get(name) for name in (*config.systems, config.system)],
    )
    if config.uses_ssl:
        return add_ssl(prepared, corpus, (config.front_end, config.data, config.ssl), display)
    return prepared


def _announce(experiment: Experiment, display: Display) -> None:
    folder, compute = experiment.workdir.folder, experiment.compute
    begun = (folder / "stages").exists() or (folder / "checkpoints").exists()
    kernels = "the Hopper kernels" if compute.backend == "hopper" else "XLA"
    display.say(
        f"{'Resuming' if begun else 'Training'} in {folder}, in {compute.dtype} with {kernels}."
    )
    if blind := sum(not len(fold.validation) for fold in experiment.folds):
        share = experiment.config.data.validation_share
        cause = "there is one sentence only" if share else "data.validation_share is 0"
        display.say(
            f"There is nothing to validate on in {blind} of {len(experiment.folds)} folds, as "
            f"{cause}. They train for the set number of epochs."
        )


def _show(results: dict[str, Any], folder: Path, notice: str, display: Display) -> None:
    display.clear_status()
    display.say("")
    if notice:
        display.say(notice)
    if results["config"]["baseline"]:
        comparison.present([folder], "", folder / "tables", display)
        return
    display.say(table.heading(results))
    display.say(table.results_table(results))
    for line in table.footnotes(results):
        display.say(line)


def run(
    config: Config, corpus: Corpus, folder: Path, display: Display, notice: str = ""
) -> dict[str, Any]:
    """Trains what the work folder lacks, and gives the results. `notice` goes above the table."""
    config, workdir = with_systems_spelt_out(config), Workdir(folder)
    config = workdir.check(config)  # Before the slow work; the data is compared after it.
    if config.baseline not in ("", *config.systems):
        raise InputError(
            f"The baseline {config.baseline} is not among the systems. Add it, or set "
            "--config.baseline to one of them."
        )
    prepared = prepare_and_report(corpus, config, display)
    with (
        workdir.claim(config, prepared.fingerprint) as config,
        display.logging_to(folder / "train.log"),
    ):
        compute = choose_compute(config.engine.precision, config.engine.kernels)
        experiment = Experiment(config, prepared, workdir, compute)
        _announce(experiment, display)
        train_stages(experiment, display)
        outcome = Outcome(experiment)
        has_model, results = outcome.store_model(), outcome.store_results(display)
        _show(results, folder, notice, display)
        publish(experiment, corpus, results, display)
        if not has_model:
            raise InputError(
                f"Training on all speakers diverged, so {folder} has results but no model. "
                "Lower the learning rate, in a new --workdir."
            )
        display.say(f"Results: {folder / RESULTS}. Model ({config.system}): {folder / 'model'}.")
    return results
