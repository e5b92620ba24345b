import numpy as np
import pytest

from aai_jax.protocol import metrics
from aai_jax.protocol.splits import make_fold, make_folds, stable_hash
from tests.support.batches import Packed


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_speakers_and_sentences_apart(seed):
    rng = np.random.default_rng(seed)
    speakers, sentences = rng.choice(list("abcd"), 400), rng.integers(0, 50, 400).astype(str)
    folds = make_folds(speakers, sentences, 0.1)
    assert [fold.held_out for fold in folds] == [None, *"abcd"]
    for fold in folds:
        assert sorted([*fold.training, *fold.validation, *fold.test]) == list(range(400))
        assert fold.held_out not in speakers[np.r_[fold.training, fold.validation]]
        trained = set(sentences[fold.training])
        assert not trained & set(sentences[fold.validation])
        assert len(set(sentences[fold.validation])) == 5
        assert fold.unseen.tolist() == [text not in trained for text in sentences[fold.test]]
        others = np.where(speakers == fold.held_out, np.arange(400, 800).astype(str), sentences)
        assert np.array_equal(
            make_fold(speakers, others, fold.held_out, 0.1).training, fold.training
        )


def test_one_sentence_leaves_nothing_to_validate_on():
    fold = make_fold(np.array(["a", "b"]), np.array(["s", "s"]), "a", 0.1)
    assert (fold.training.tolist(), fold.validation.tolist()) == ([1], [])


def test_the_hash_that_stored_runs_depend_on_is_fixed():
    assert stable_hash("F01", 3) == 3968410594


def test_metrics_match_numpy_and_ignore_padding():
    rng, packed = np.random.default_rng(0), Packed([20, 45, 16], lanes=2)
    a, b = ([rng.normal(30, 2, (n, 3)) for n in packed.lengths] for _ in range(2))
    a[0][:, 0], b[0][:, 1] = 3.3, -41.7
    tracks = packed.pack(a, 99), packed.pack(b, -5), packed.lanes
    rmse, pcc = np.array(metrics.rmse(*tracks)), np.array(metrics.pcc(*tracks))
    for u in range(3):
        assert rmse[u] == pytest.approx(np.sqrt(((a[u] - b[u]) ** 2).mean(0)), rel=1e-5)
        assert pcc[u, 2] == pytest.approx(np.corrcoef(a[u][:, 2], b[u][:, 2])[0, 1], abs=1e-5)
    assert pcc[0, 0] == 0
    assert np.isnan(pcc[0, 1])
