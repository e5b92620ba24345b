"""However members and batches are spread, the gradients and early weights are the same."""

import functools
import pickle
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from aai_jax.models.dp_vae import DualPath, acoustic_vae
from aai_jax.training.capacity import Capacity
from aai_jax.training.slots import Slots
from tests.support.batches import tree_error
from tests.support.corpora import TINY_NETWORK, make_utterances, prepared_from
from tests.support.jobs import assert_agree_after_steps, make_job, states_after

VAE, DUAL_PATH = acoustic_vae(TINY_NETWORK), DualPath("DP-VAE", TINY_NETWORK)
COLLECTIVE = "all-reduce|all-gather|all-to-all|collective-|reduce-scatter"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return prepared_from(tmp_path_factory.mktemp("data"), make_utterances())


@functools.cache
def on_one_device(prepared, stage):
    capacity = Capacity(1, 3, cached=stage is DUAL_PATH)
    return list(states_after(make_job(prepared, stage), capacity, (1, 10)))


def assert_same(got, wanted):
    (first, tenth), (wanted_first, wanted_tenth) = got, wanted
    for a, b in zip(first, wanted_first, strict=True):
        assert tree_error(a.first_moment, b.first_moment) < 1e-5  # The gradient / 10.
    assert [state.steps for state in tenth] == [10] * len(wanted_tenth)
    assert_agree_after_steps(*([s.trained for s in own] for own in (tenth, wanted_tenth)), 1e-5)


@pytest.mark.parametrize(
    ("stage", "capacity"),
    [
        (VAE, Capacity(2, 2, False)),
        (VAE, Capacity(1, 3, False, shards=3)),
        (DUAL_PATH, Capacity(4, 1, True, shards=2)),
    ],
    ids=["2 devices", "3 devices", "8 devices"],
)
def test_any_mesh_trains_as_one_device_does(prepared, stage, capacity):
    job = make_job(prepared, stage)
    assert_same(states_after(job, capacity, (1, 10)), on_one_device(prepared, stage))
    slots = Slots(job, capacity)
    slots.seat(job.members)
    program = slots.programs.train.lower(*slots.chunk({})).compile().as_text()
    assert bool(re.search(COLLECTIVE, program)) == (capacity.shards > 1)


def test_validation_is_shared_out_too(prepared):
    def scores(capacity):
        slots = Slots(job := make_job(prepared, VAE), capacity)
        slots.seat(job.members)
        job.validation_batches = len(tables := job.planners[job.members[2]].epoch(0))
        totals = slots.validate({2: tables})[2]["reconstruction"].total
        return totals[totals > 0]

    wanted = scores(Capacity(1, 3, False))
    assert len(wanted) == 14
    assert np.allclose(scores(Capacity(2, 2, False, shards=3)), wanted, rtol=1e-5)


def test_two_processes_train_as_one_device_does(prepared, tmp_path):
    (tmp_path / "prepared").write_bytes(pickle.dumps(prepared))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, "-m", "tests.support.one_host", tmp_path, str(port)]
    hosts = [subprocess.Popen([*command, i], cwd=Path(__file__).parents[2]) for i in "01"]
    try:
        assert [host.wait(240) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    for index in range(2):
        states = pickle.loads((tmp_path / f"host{index}").read_bytes())
        assert_same(states, on_one_device(prepared, VAE))
