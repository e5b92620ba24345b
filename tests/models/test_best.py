import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft

from aai_jax.config.settings import BestNetwork
from aai_jax.models.best import Best
from aai_jax.models.stage import Batch
from aai_jax.models.tuning import FineTuning
from aai_jax.models.warping import warps
from aai_jax.training.capacity import Capacity
from tests.support.batches import Packed, tree_error
from tests.support.corpora import make_utterances, prepared_from
from tests.support.jobs import make_job, states_after

STAGE = Best("best", BestNetwork(width=8, blocks=1))


def test_a_warp_moves_a_formant_and_keeps_its_height():
    bands = np.arange(128)
    cepstrum = scipy.fft.dct(20 * np.exp(-(((bands - 63.5) / 8) ** 2)), norm="ortho")[:40]
    spectra = scipy.fft.idct(cepstrum @ warps(40, 0.04), n=128, norm="ortho")
    shifts = (spectra.argmax(axis=1) - 63.5) / 128
    assert [shifts.min(), shifts.max()] == pytest.approx([-0.04, 0.04], abs=0.008)
    assert spectra.max(axis=1) == pytest.approx(20, abs=0.2)
    assert warps(40, 0.0)[7] == pytest.approx(np.eye(40), abs=1e-6)


def test_neither_padding_nor_a_neighbour_changes_the_output():
    rng = np.random.default_rng(0)
    speech = [rng.normal(size=(length, 5)) for length in (44, 28)]

    def first_output(utterances, elsewhere):
        packed = Packed(list(map(len, utterances)))
        frames = packed.pack(utterances, elsewhere)
        batch = Batch(packed.lanes, frames, frames)
        shapes = jax.eval_shape(STAGE.init, jax.random.key(0), {}, batch)
        own = np.random.default_rng(1)
        weights = jax.tree.map(lambda s: own.normal(0, 0.2, s.shape).astype("f4"), shapes)
        return packed.unpack(jax.jit(STAGE.predict)(weights | {"statistics": {}}, batch))[0]

    assert first_output(speech, 9.0) == pytest.approx(first_output(speech[:1], 0.0), abs=1e-5)


def test_the_weights_that_predict_average_those_that_learn(tmp_path):
    prepared = prepared_from(tmp_path, make_utterances(("F01", "F02")))
    job = make_job(prepared, STAGE, ["F01"], batch_size=3)
    [first], [second] = states_after(job, Capacity(1, 1, cached=False), (2, 3))
    before, after = first.trained, second.trained
    assert tree_error(after["learner"], before["learner"]) > 1e-3
    wanted = jax.tree.map(lambda a, b: 0.3 * a + 0.7 * b, before["network"], after["learner"])
    assert tree_error(after["network"], wanted) < 1e-4
    tuning = FineTuning(STAGE)
    assert tuning.init(jax.random.key(0), before, Batch(None, None, None)).keys() == before.keys()
    tuned = tuning.after_step(before, before | {"learner": after["learner"]}, jnp.array(3))
    assert tree_error(tuned["network"], wanted) < 1e-4
