"""The engine on stages that take one utterance a lane, and on those with two updates."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from aai_jax import InputError
from aai_jax.config import Config, PaddedTraining
from aai_jax.models import losses
from aai_jax.models.padded import PaddedStage
from aai_jax.models.stage import Update
from aai_jax.models.systems import registered_systems
from aai_jax.training.capacity import Capacity
from aai_jax.training.packing import Column, occupied
from tests.support.corpora import make_utterances, prepared_from
from tests.support.jobs import make_job, states_after, train


@dataclasses.dataclass(frozen=True)
class Duel(PaddedStage):
    """One number chases the other, which flees three times as hard."""

    name: str = "duel"
    leaky: bool = False
    updates = (Update(("chaser",), ("chase",)), Update(("prey",), ("flight",), (0.5, 0.9), 10.0))
    cost = 1, 0

    def module(self, channels):
        raise NotImplementedError

    def settings(self, config):
        return PaddedTraining(learning_rate=0.01, batch_size=20, crop_frames=32)

    def loss_weights(self, config):
        return {"chase": 1.0, "flight": -3.0}

    def init(self, key, inherited, batch):
        return {"chaser": jnp.float32(0), "prey": jnp.float32(1)}

    def loss(self, weights, batch, encodings, noise):
        gap = jnp.full_like(batch.ema, weights["prey"] - weights["chaser"])
        gap += self.leaky * batch.ema.std(2, keepdims=True)
        term = losses.squared_error(gap, 0 * gap, batch.lanes)
        return {"chase": term, "flight": term}, gap


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return prepared_from(tmp_path_factory.mktemp("data"), make_utterances())


def test_each_part_follows_its_own_loss_and_optimiser(prepared):
    [[state]] = states_after(make_job(prepared, Duel(), ["F01"]), Capacity(1, 1, False), (1,))
    assert state.first_moment == pytest.approx({"chaser": 0.1 * -2, "prey": 0.5 * -6})
    assert state.trained == pytest.approx({"chaser": 0.01, "prey": 1 + 0.01 - 0.1}, rel=1e-4)


def test_training_takes_moving_crops_and_validation_whole_utterances(prepared):
    job = make_job(prepared, Duel(), [None])
    [(member, planner)] = job.planners.items()
    epochs = [planner.epoch(number) for number in range(2)]
    for tables in (*epochs, planner.validation):
        used = tables[..., Column.LENGTH] > 0
        assert (tables[..., Column.LANE] == np.arange(20))[used].all()
        assert not tables[..., Column.FIRST_TILE].any()
    first, second = (spans[spans[:, Column.UTTERANCE].argsort()] for spans in map(occupied, epochs))
    assert first[:, Column.UTTERANCE].tolist() == member.fold.training.tolist()
    assert first[:, Column.LENGTH].max() == 32 == 16 * job.training_tiles
    assert (first[:, Column.FIRST_ROW] != second[:, Column.FIRST_ROW]).mean() > 0.8
    rows = prepared.rows[member.fold.training]
    assert (first[:, Column.FIRST_ROW] + first[:, Column.LENGTH] <= rows[:, 3]).all()
    whole = occupied(planner.validation)
    assert (whole[:, Column.LENGTH] == prepared.lengths[whole[:, Column.UTTERANCE]]).all()


def test_a_padded_stage_that_mixes_lanes_is_refused(prepared, tmp_path):
    with pytest.raises(InputError, match="one utterance changes another's chase"):
        train(make_job(prepared, Duel(leaky=True), ["F01"]), tmp_path)


def test_mcads_discriminator_joins_after_the_plain_epochs(prepared):
    config = Config()
    stage = registered_systems(config.network)["MCAD"].stage
    job = make_job(prepared, stage, ["F01"], config, plain_epochs=1)
    [member] = job.members
    assert [name for name, w in job.knobs(member).loss_weights.items() if w] == ["trajectory"]
    member.progress.history.append({})
    assert jax.tree.all(job.knobs(member).loss_weights)
