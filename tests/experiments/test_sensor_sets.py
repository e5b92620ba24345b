"""Runs on one speaker, on many, and on corpora whose sensors differ."""

import io
import json

import numpy as np
import pytest
from rich.console import Console

from aai_jax import CHANNELS, InputError, load_model, read_corpus, store
from aai_jax.config.loading import override
from aai_jax.corpus.joining import joined
from aai_jax.experiments.run import run
from aai_jax.report.display import Display
from tests.support.corpora import TINY, make_utterance, make_utterances, write_corpus
from tests.support.jobs import identical

RIDGE = {"systems": "ridge,mean", "system": "ridge"}


def train(corpus, folder, **overrides):
    screen = io.StringIO()
    display = Display(Console(file=screen, markup=False, width=200))
    return run(override(TINY, overrides), corpus, folder, display), screen.getvalue()


def test_one_speaker_is_scored_on_sentences_that_shape_nothing(tmp_path):
    made = make_utterances(["F01"], 10, frames=50)
    corpus = read_corpus(write_corpus(tmp_path / "data", made))
    results, screen = train(corpus, tmp_path / "first", **RIDGE)
    assert results["protocol"] == "speaker-dependent"
    assert "speaker-dependent" in screen
    ridge = results["systems"]["ridge"]
    assert ridge["pcc"] == ridge["unseen_sentences"]["pcc"] == ridge["folds"]["F01"]["pcc"] > 0.8
    scores = store.read_arrays(tmp_path / "first" / "utterance_scores.npz")
    [tested] = np.flatnonzero(np.isfinite(scores["ridge"]["pcc"][0, :, 0]))
    write_corpus(tmp_path / "data", [make_utterance("F01", tested, frames=50, seed=1)])
    train(read_corpus(tmp_path / "data"), tmp_path / "second", **RIDGE)
    folds = (store.read_arrays(tmp_path / run / "model/fold-1.npz") for run in ("first", "second"))
    assert identical(*folds)


def test_many_speakers_fall_into_groups_but_an_older_folder_keeps_its_folds(tmp_path):
    speakers = [f"S{number:02d}" for number in range(11)]
    corpus = read_corpus(write_corpus(tmp_path / "data", make_utterances(speakers, 2, frames=50)))
    results, screen = train(corpus, tmp_path / "new", **RIDGE)
    assert (len(results["folds"]), results["folds"]["group-1"]) == (10, ["S00", "S10"])
    assert list(results["systems"]["ridge"]["folds"]) == speakers
    assert "11 held-out speakers, in 10 groups" in screen
    model = load_model(tmp_path / "new" / "model")
    assert model.weights_without("S10") is model.fold_weights["group-1"]
    assert model.weights_without("S11") is None
    record = json.loads((tmp_path / "new" / "run.json").read_text())
    for name in ("sensors", "anchor", "test_share", "folds", "checks"):
        del record["config"]["data"][name]
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "run.json").write_text(json.dumps(record))
    for _ in range(2):
        assert list(train(corpus, tmp_path / "old", **RIDGE)[0]["folds"]) == speakers


def test_absent_channels_are_masked(tmp_path):
    full = read_corpus(write_corpus(tmp_path / "full", make_utterances(["F01", "F02"])))
    partial = write_corpus(tmp_path / "partial", make_utterances(["M01"]))
    corpus = joined([read_corpus(partial, [*CHANNELS[:10], "ML_x", "ML_z"]), full])
    assert corpus.channels == (*CHANNELS, "ML_x", "ML_z")
    results, screen = train(corpus, tmp_path / "work", **RIDGE)
    assert "LL stands for the jaw" in screen
    assert load_model(tmp_path / "work" / "model").description.data.anchor == "LL"
    scores = store.read_arrays(tmp_path / "work" / "utterance_scores.npz")
    # Nobody else has M01's ML, so no model that holds M01 out has learnt it.
    scored = np.arange(14) < np.where(scores["speakers"] == "M01", 10, 12)[:, None]
    for system in ("mean", "ridge"):
        assert np.array_equal(np.isfinite(scores[system]["rmse_mm"][0]), scored)
        assert not results["systems"][system]["failed_folds"]
    # Without F01, the jaw is learnt from F02 alone, and M01's zeros do not shrink it.
    weights = store.read_arrays(tmp_path / "work" / "model" / "fold-1.npz")["statistics"]
    jaw = np.concatenate([u.ema[25:-25, 10:] for u in make_utterances(["F02"])])
    assert weights["target_scale"][10:12] == pytest.approx(jaw.std(0), rel=0.05)
    assert scores["ridge"]["pcc"][0, :8, 10:12].mean() > 0.8


def test_a_speaker_in_two_corpora_is_refused(tmp_path):
    made = make_utterance()
    folders = [write_corpus(tmp_path / n, [made]) for n in ("a", "b")]
    with pytest.raises(InputError, match="both have a speaker F01"):
        read_corpus(folders)
