"""Scores a stored model, or other code's trajectories, on a corpus, as training scores."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from aai_jax import files
from aai_jax.checks.review import fit_to_train
from aai_jax.config import Data, FrontEnd
from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.evaluation import results
from aai_jax.evaluation.predictions import in_place_of_features
from aai_jax.evaluation.scoring import MEASURES, Scorer, Scores
from aai_jax.experiments.run import add_ssl, require_phones
from aai_jax.features.preparation import prepare
from aai_jax.features.prepared import Prepared
from aai_jax.features.sources import Sources
from aai_jax.features.targets import Origins, find_origins
from aai_jax.inference import spreadsheets
from aai_jax.inference.model import Model
from aai_jax.kernels.backend import choose_compute
from aai_jax.models.systems import System
from aai_jax.protocol.splits import Fold, by_speaker
from aai_jax.report.display import Display

FORMAT_VERSION = 1
SUMMARY, UTTERANCES = "evaluation.json", "evaluation.csv"
GIVEN = System("predictions", lambda weights, batch: batch.speech, 0)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    prepared: Prepared
    scores: Scores

    def write(self, folder: Path) -> None:
        prepared, rows = self.prepared, []
        for speaker, name, own in zip(prepared.speakers, prepared.names, self.scores, strict=True):
            for channel, values in zip(prepared.channels, own.T.tolist(), strict=True):
                labels = {"speaker": str(speaker), "utterance": str(name), "channel": channel}
                simulated = {"simulated": self.summary["simulated"]}
                rows.append(labels | dict(zip(MEASURES, values, strict=True)) | simulated)
        spreadsheets.write_rows(folder / UTTERANCES, rows)
        files.write_json(folder / SUMMARY, FORMAT_VERSION, self.summary)


def _evaluation(prepared: Prepared, scores: Scores, data: Data, **facts: Any) -> Evaluation:
    everything = np.arange(len(prepared.names))
    whole = Fold(None, everything[:0], everything[:0], everything, everything < 0)
    summary = results.summarise(
        scores[None], by_speaker([whole], prepared.speakers), prepared.channels
    )
    speakers = summary.pop("folds")
    for own in (summary, *speakers.values()):
        del own["unseen_sentences"]  # A model does not record its sentences.
    del summary["failed_folds"]
    for name, own in speakers.items():
        own["utterances"] = int(np.sum(prepared.speakers == name))
    scored = np.isfinite(scores[:, 0]).any(axis=0)
    summary |= {
        "speakers": speakers,
        "channels": np.array(prepared.channels)[scored].tolist(),
        "origin": data.origin,
        "simulated": prepared.simulated,
        "left_out": [entry._asdict() for entry in prepared.left_out],
        "versions": results.versions(),
    }
    return Evaluation(summary | facts, prepared, scores)


def _prepared(corpus: Corpus, front_end: FrontEnd, data: Data, display: Display) -> Prepared:
    prepared = prepare(corpus, front_end, data, lambda share: display.status("Preparing", share))
    return fit_to_train(corpus, prepared, display.say) if data.checks else prepared


def in_channels_of(model: Model, corpus: Corpus) -> Corpus:
    channels = model.description.channels
    if not set(channels) & set(corpus.channels):
        raise InputError(
            f"{corpus.folder} has none of the model's channels. Name its sensors as in "
            f"{', '.join(channels)}."
        )
    return corpus.with_channels(channels)


def posture_from(origins: Origins, model: Model, posture: np.ndarray) -> np.ndarray:
    """A posture of the model's, measured from the sensor that stands for the corpus's jaw."""
    if origins.anchor == model.description.data.anchor:
        return posture
    channels = model.description.channels
    return posture - posture[[channels.index(f"{origins.anchor}_{c[-1]}") for c in channels]]


def evaluate_model(model: Model, corpus: Corpus, display: Display, *, held_out: bool) -> Evaluation:
    """With `held_out`, a training speaker is scored by the weights of the fold without them."""
    description = model.description
    data = description.data
    corpus = in_channels_of(model, corpus)
    prepared = _prepared(corpus, description.front_end, data, display)
    require_phones(prepared, corpus, [model.system])
    if description.ssl:
        settings = description.front_end, data, description.ssl
        prepared = add_ssl(prepared, corpus, settings, display)
        model.require_own_features(prepared.ssl and prepared.ssl.digest)
    origins = find_origins(prepared, data)
    scorer = Scorer(prepared, origins, choose_compute("float32"))
    scores = np.empty((len(prepared.names), len(MEASURES), len(prepared.channels)))
    trained_on = []
    for speaker in np.unique(prepared.speakers).tolist():
        weights = model.weights
        if held_out and (unheard := model.weights_without(speaker)):
            weights = unheard
        elif speaker in description.training_speakers:
            trained_on.append(speaker)
        statistics = weights["statistics"]
        posture = posture_from(origins, model, np.asarray(statistics["posture"]))
        own = np.flatnonzero(prepared.speakers == speaker)
        placed = weights | {"statistics": statistics | {"posture": posture}}
        scores[own] = scorer.scores(model.system, placed, own)
    facts = {"system": description.system, "simulated_model": description.simulated}
    return _evaluation(prepared, scores, data, trained_on=trained_on, **facts)


def evaluate_predictions(
    folder: Path, corpus: Corpus, display: Display, model: Model | None
) -> Evaluation:
    """A model only lends its channels and its settings for the targets."""
    front_end, data = FrontEnd(), Data()
    if model:
        front_end, data = model.description.front_end, model.description.data
        corpus = in_channels_of(model, corpus)
    measured = _prepared(corpus, front_end, data, display)
    prepared = in_place_of_features(
        folder, measured, Sources(corpus, measured, front_end, data), data
    )
    zeros, ones = np.zeros(len(prepared.channels)), np.ones(len(prepared.channels))
    unscaled = {"mfcc_mean": zeros, "target_mean": zeros, "posture": zeros}
    unscaled |= {"mfcc_scale": ones, "target_scale": ones}
    scorer = Scorer(prepared, find_origins(prepared, data), choose_compute("float32"))
    scores = scorer.scores(GIVEN, {"statistics": unscaled}, np.arange(len(prepared.names)))
    scores[:, MEASURES.index("absolute_rmse_mm")] = np.nan  # Their coordinates are not known.
    return _evaluation(prepared, scores, data, system=GIVEN.name, trained_on=None)
