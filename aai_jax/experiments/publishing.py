"""What a finished run leaves for people to read: the model's card, and report.html."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from aai_jax import files, store
from aai_jax.corpus.utterance import Corpus
from aai_jax.evaluation.closer_look import Look
from aai_jax.evaluation.results import UTTERANCE_SCORES
from aai_jax.experiments.experiment import Experiment
from aai_jax.features.sources import Sources
from aai_jax.features.speech_model import at_frames
from aai_jax.inference import network
from aai_jax.models.stage import Weights
from aai_jax.models.systems import System, registered_systems
from aai_jax.protocol.channels import FRAME_RATE
from aai_jax.protocol.splits import stable_hash
from aai_jax.report import card, tables
from aai_jax.report.display import Display
from aai_jax.training.member import member_name

SAMPLED_UTTERANCES = 400


def _sample(experiment: Experiment) -> list[int]:
    """As many test utterances from each speaker, drawn without regard to their scores."""
    prepared, own = experiment.prepared, collections.defaultdict(list)
    tested = np.concatenate([fold.test for fold in experiment.folds[1:]]).tolist()
    for index in sorted(tested, key=lambda index: stable_hash(prepared.names[index])):
        own[prepared.speakers[index]].append(index)
    return sorted(
        i for indices in own.values() for i in indices[: SAMPLED_UTTERANCES // len(own) or 1]
    )


def _columns(experiment: Experiment, index: int) -> list[np.ndarray]:
    prepared = experiment.prepared
    return np.hsplit(prepared.frames[slice(*prepared.rows[index, 1:3])], [prepared.coefficients])


def _speech(experiment: Experiment, system: System, index: int) -> np.ndarray:
    prepared = experiment.prepared
    if not (system.ssl and prepared.ssl):
        return _columns(experiment, index)[0]
    first, start, end, _ = prepared.rows[index]
    frames = 2 * prepared.ssl.first_rows[index] + np.arange(start, end) - first
    return np.hstack([at_frames(layer, frames) for layer in prepared.ssl.layers])


def _inspected(
    experiment: Experiment, system: System, weights: Weights, indices: Sequence[int]
) -> dict[int, network.Inspection]:
    weights, found = jax.device_put(weights), dict[int, network.Inspection]()
    for batch in network.plan(
        experiment.prepared.lengths[indices].tolist(), system.gap, padded=system.padded
    ):
        own = [indices[item] for item in batch]
        features = [_speech(experiment, system, index) for index in own]
        if system.reads_phones and (codes := experiment.prepared.phones) is not None:
            spans = experiment.prepared.rows[own, 1:3]
            features = [np.c_[x, codes[a:b]] for x, (a, b) in zip(features, spans, strict=True)]
        found.update(zip(own, network.inspect(system, weights, features), strict=True))
    return found


def _looks(experiment: Experiment, corpus: Corpus, system: System) -> Iterator[Look]:
    """Each by the weights that were scored on it."""
    prepared, config, folder = experiment.prepared, experiment.config, experiment.workdir.folder
    description, sample = store.read_description(folder / "model"), _sample(experiment)
    found: dict[int, network.Inspection] = {}
    for fold in experiment.folds[1:]:
        tuned = "fine_tuning" in description.training
        if name := description.weights if tuned else description.folds.get(str(fold.held_out)):
            own = np.intersect1d(sample, fold.test).tolist()
            found |= _inspected(experiment, system, store.read_arrays(folder / "model" / name), own)
    sources = Sources(corpus, prepared, config.front_end, config.data)
    for index in sorted(found):
        targets = _columns(experiment, index)[1] - experiment.origins.target[index]
        measured = np.where(prepared.present[index], targets, np.nan)
        yield Look(index, *sources.utterance(index), measured, found[index].positions)


def _embeddings(
    experiment: Experiment, system: System, indices: Sequence[int]
) -> dict[str, np.ndarray]:
    """Of one model, since the folds' spaces cannot be compared."""
    if not system.embeds or not indices:
        return {}
    folder = experiment.workdir.folder / "model"
    weights = store.read_arrays(folder / store.read_description(folder).weights)
    found, prepared = _inspected(experiment, system, weights, indices), experiment.prepared
    return {
        f"{name} embedding": np.stack([found[index].embeddings[name] for index in indices])
        for name in ("speaker", "content")
    } | {"MFCCs": prepared.moments[indices, 0, : prepared.coefficients]}


def _histories(experiment: Experiment) -> dict[str, list[Any]]:
    workdir, found = experiment.workdir, collections.defaultdict(list)
    for stage in experiment.stages:
        for name in (member_name(*entrant) for entrant in experiment.entrants(stage)):
            if (progress := workdir.finished_progress(stage.name, name)) and progress.history:
                found[stage.name].append(progress.history)
    return found


def write_report(
    experiment: Experiment, corpus: Corpus, results: Mapping[str, Any], notes: Sequence[str]
) -> str:
    from aai_jax.report import run_page

    folder, config = experiment.workdir.folder, experiment.config
    stored, system = store.read_arrays(folder / UTTERANCE_SCORES), experiment.stored_system.name
    inner = registered_systems(config.network)[config.system]
    looks = list(_looks(experiment, corpus, inner)) if (folder / "model").exists() else []
    run = run_page.Run(
        title=f"{config.system} on {corpus.folder.name}",
        notes=notes,
        results=results,
        prepared=experiment.prepared,
        scores={
            name: {measure: tables.mean(values, 0) for measure, values in stored[name].items()}
            for name in results["systems"]
        },
        system=system,
        reference=system if system == config.system else experiment.systems[0].name,
        histories=_histories(experiment),
        looks=looks,
        embeddings=_embeddings(experiment, inner, [look.index for look in looks]),
    )
    return f"Report: {run_page.write(folder, run)}."


def publish(
    experiment: Experiment,
    corpus: Corpus,
    results: Mapping[str, Any],
    display: Display,
    notes: Sequence[str] = (),
) -> None:
    """A card that is there already is kept, as its owner may have added to it."""
    model = experiment.workdir.folder / "model"
    if model.exists() and not (model / card.CARD).exists():
        minutes = experiment.prepared.lengths.sum() / FRAME_RATE / 60
        text = card.card(store.read_description(model), results, corpus.folder.name, minutes, notes)
        with files.atomically(model / card.CARD) as partial:
            partial.write_text(text, encoding="utf-8", errors="replace")
    try:
        display.say(write_report(experiment, corpus, results, notes))
    except ModuleNotFoundError as error:  # A machine that only trains may have little installed.
        display.say(f"There is no report, as {error.name} is missing. Install it, and run again.")
