import numpy as np
import pytest
import scipy.stats
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from aai_jax.config import Config
from aai_jax.evaluation.closer_look import phone_class, probe
from aai_jax.report import tables


def test_paired_intervals_are_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 8))
    found = tables.paired_interval(np.r_[first - second, np.nan])
    wanted = scipy.stats.ttest_rel(first, second).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(wanted)
    assert tables.shown(tables.paired_interval(np.array([0.5]))) == "0.50"


def test_the_probe_is_scikit_learns_ridge_classifier():
    rng, speakers = np.random.default_rng(0), np.repeat(np.arange(4), 30)
    embeddings = rng.normal(size=(4, 6))[speakers] + 1.5 * rng.normal(size=(120, 6))
    sentences, classifier = np.arange(120) % 5, make_pipeline(StandardScaler(), RidgeClassifier())
    wanted = cross_val_score(
        classifier, embeddings, speakers, groups=sentences, cv=LeaveOneGroupOut()
    )
    assert probe(embeddings, speakers, sentences) == pytest.approx(wanted.mean())
    assert 0.4 < wanted.mean() < 0.95


def test_phones_of_each_corpus_find_their_class():
    assert [phone_class(label) for label in ("AY1", "T", "ng", "dh", "zz")] == [
        "vowel", "stop", "nasal", "fricative", "other",
    ]  # fmt: skip
    assert [phone_class(label, sampa=True) for label in ("T", "V", "i:")] == [
        "fricative", "vowel", "vowel",
    ]  # fmt: skip


def test_the_papers_figures_stand_beside_hprc_alone():
    results = {
        "speakers": tables.HPRC_SPEAKERS,
        "protocol": "speaker-independent",
        "simulated": False,
        "systems": {"DP-VAE": {"rmse_mm": 3.0, "pcc": None}, "ridge": {}},
        "origin": "running",
        "utterances": 9,
        "channels": ["TT_x"],
        "config": Config().model_dump(),
    }
    names = np.array(["F01_B01_S01_R01_N"])
    assert tables.is_hprc(results, names)
    assert not tables.is_hprc(results | {"simulated": True}, names)
    assert not tables.is_hprc(results | {"speakers": ["F01", "M01"]}, names)
    assert not tables.is_hprc(results, np.array(["F01_0001"]))
    table = tables.beside_paper(results)
    assert r"DP-VAE & 3.00 & - & 2.57 & 0.72 \\" in table.latex(False)
    assert "running mean" in table.note
