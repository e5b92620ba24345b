import dataclasses
import shutil

import numpy as np
import pytest

from aai_jax import InputError, read_corpus
from aai_jax.config import Data, FrontEnd
from aai_jax.corpus.utterance import Phone
from aai_jax.features import preparation
from aai_jax.features.examples import make_example
from aai_jax.features.targets import find_origins, fold_statistics
from tests.support.corpora import (
    SILENCE,
    make_utterance,
    make_utterances,
    prepared_from,
    write_corpus,
)


def test_only_the_edges_are_cut():
    labels = [("sp", 0, 0.3), ("A", 0.3, 0.4), ("sp", 0.4, 0.6), ("B", 0.6, 0.7), ("SIL", 0.7, 1)]
    made = dataclasses.replace(make_utterance(frames=60), phones=tuple(Phone(*p) for p in labels))
    example = make_example(made, FrontEnd(), Data())
    assert (example.start, example.end) == (20, 61)
    assert np.array_equal(example.frames[:, 40:], made.ema[10:91])
    unlabelled = make_example(dataclasses.replace(made, phones=()), FrontEnd(), Data())
    assert unlabelled.end - unlabelled.start == pytest.approx(60, abs=2)


def test_short_gaps_are_interpolated_and_margins_stop_at_long_ones():
    made = make_utterance(frames=60)
    made.ema[40:50, 2], made.ema[:20, 0], made.ema[60, 5] = np.nan, np.nan, np.inf
    example = make_example(made, FrontEnd(), Data())
    assert example.start == SILENCE - 20
    assert np.isfinite(example.frames).all()
    line = np.linspace(made.ema[39, 2], made.ema[50, 2], 12)
    assert example.frames[19:31, 42] == pytest.approx(line, abs=1e-5)


def test_unusable_utterances_are_listed_with_their_reasons(tmp_path):
    made = make_utterances(["F01"], 7)
    made[0].ema[30:45, 4] = np.nan
    made[1].ema[:, 8:10] = 1
    made[2].audio[:] = 0
    made[3].audio[5] = np.nan
    made[4] = dataclasses.replace(made[4], ema=made[4].ema[:30])
    made[6] = dataclasses.replace(made[5], name=made[6].name)
    prepared = prepared_from(tmp_path, made)
    assert prepared.names.tolist() == [made[5].name]
    reasons = ["TT is missing for 0.15 s", "LL does not move", "silent", "NaN", "at 0.30 s", "copy"]
    for entry, reason in zip(prepared.left_out, reasons, strict=True):
        assert reason in entry.reason


def test_a_corpus_with_nothing_usable_is_refused(tmp_path):
    (made := make_utterance()).audio[:] = 0
    with pytest.raises(InputError, match=r"No recording.*silent"):
        prepared_from(tmp_path, [made])


def test_the_cache_follows_content_and_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("AAI_JAX_CACHE", str(tmp_path / "cache"))
    folder = write_corpus(tmp_path / "data", make_utterances(sentences=2))

    def prepare(folder, **front_end):
        work = []
        prepared = preparation.prepare(
            read_corpus(folder), FrontEnd(**front_end), Data(), work.append
        )
        return bool(work), np.array(prepared.frames)

    worked, first = prepare(folder)
    assert worked
    assert not prepare(shutil.copytree(folder, tmp_path / "moved"))[0]
    [frames] = (tmp_path / "cache").rglob("frames.f32")
    frames.write_bytes(b"damaged")
    assert np.array_equal(prepare(folder)[1], first)
    assert not np.array_equal(prepare(folder, f_max=6000)[1], first)
    write_corpus(folder, [make_utterance("F01", 0, seed=1)])
    assert not np.array_equal(prepare(folder)[1], first)


def test_workers_and_an_unwritable_cache_change_nothing(tmp_path, monkeypatch):
    wanted = prepared_from(tmp_path / "data", made := make_utterances(sentences=2))
    (tmp_path / "file").touch()
    monkeypatch.setenv("AAI_JAX_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr(preparation, "TASK_RECORDINGS", 2)
    got = prepared_from(tmp_path / "data", made)
    assert got.frames == pytest.approx(wanted.frames, abs=1e-3)
    assert got.names.tolist() == wanted.names.tolist()


@pytest.mark.parametrize("origin", ["speaker_mean", "jaw", "running"])
def test_targets_and_statistics_match_their_definitions(tmp_path, origin):
    prepared = prepared_from(tmp_path, make_utterances(sentences=5))
    speech = [prepared.frames[start:end].astype(float) for _, start, end, _ in prepared.rows]
    origins = find_origins(prepared, Data(origin=origin, running_recordings=3))
    means = [np.concatenate(speech[first : first + 5])[:, 40:].mean(0) for first in (0, 5, 10)]
    wanted = {
        "speaker_mean": means[1],
        "jaw": np.tile(means[1][10:], 6),
        "running": np.concatenate(speech[6:9])[:, 40:].mean(0),
    }
    assert origins.target[7] == pytest.approx(wanted[origin])
    statistics = fold_statistics(prepared, origins, np.arange(10))
    targets = np.concatenate([speech[u][:, 40:] - origins.target[u] for u in range(10)])
    assert statistics["target_mean"] == pytest.approx(targets.mean(0), abs=1e-5)
    assert statistics["target_scale"] == pytest.approx(targets.std(0), rel=1e-5)
    assert statistics["mfcc_scale"] == pytest.approx(
        np.concatenate(speech[:10])[:, :40].std(0), rel=1e-5
    )
    posture = np.mean([mean - np.tile(mean[10:], 6) for mean in means[:2]], axis=0)
    expected = {"speaker_mean": posture, "jaw": 0 * posture, "running": posture}[origin]
    assert statistics["posture"] == pytest.approx(
        expected, abs=0.5 if origin == "running" else 1e-5
    )
