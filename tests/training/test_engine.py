import dataclasses
import shutil
import signal

import jax
import numpy as np
import pytest

from aai_jax.kernels.noise import derive
from aai_jax.models.dp_vae import DualPath, Vae, acoustic_vae
from aai_jax.training import engine
from aai_jax.training.capacity import Capacity
from aai_jax.training.checkpoints import Checkpoints
from aai_jax.training.slots import Slots
from aai_jax.training.step import Shared
from tests.support.batches import tree_error
from tests.support.corpora import TINY_NETWORK, make_utterances, prepared_from
from tests.support.jobs import (
    Deaf,
    assert_agree_after_steps,
    identical,
    make_job,
    states_after,
    train,
)

VAE, DUAL_PATH = acoustic_vae(TINY_NETWORK), DualPath("DP-VAE", TINY_NETWORK)
STACKED = Capacity(devices=1, slots_each=3, cached=False)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return prepared_from(tmp_path_factory.mktemp("data"), make_utterances())


@pytest.fixture
def one_device(monkeypatch):
    """Members then lie under one vmap, as on a GPU."""
    first = jax.devices()[:1]
    monkeypatch.setattr(jax, "devices", lambda *_: first)


@pytest.mark.parametrize("stage", [VAE, DUAL_PATH], ids=["VAE", "dual path"])
def test_a_vmapped_fold_equals_that_fold_alone(prepared, stage):
    """For the dual path, it also compares kept encodings with ones computed in each step."""
    capacity = STACKED._replace(cached=stage is DUAL_PATH)
    first, tenth = states_after(make_job(prepared, stage), capacity, (1, 10))
    [first_alone], [tenth_alone] = states_after(
        make_job(prepared, stage, ["F02"]), Capacity(1, 1, False), (1, 10)
    )
    assert tenth_alone.steps == 10
    assert tree_error(first[1].first_moment, first_alone.first_moment) < 1e-5  # The gradient / 10.
    assert tree_error(tenth[1].trained, tenth_alone.trained) < 1e-5
    assert tree_error(tenth[1].trained, first_alone.trained) > 1e-3


def test_a_lane_at_a_time_gives_the_whole_batchs_gradient(prepared):
    job = make_job(prepared, DUAL_PATH, ["F02"], batch_size=32)
    job.start(member := job.members[0])
    assert (job.step.grid.lanes, job.step.one_pass.grid.lanes) == (8, 1)
    table, shared = job.planners[member].epoch(0)[0], Shared(job.corpus, None)
    arguments = member.best, member.inherited, job.knobs(member), shared, table
    wanted = jax.jit(jax.grad(job.step.loss, has_aux=True))(*arguments)
    for got, part in zip(jax.jit(job.step.gradient)(*arguments), wanted, strict=True):
        assert tree_error(got, part) < 1e-5


@pytest.mark.parametrize("decoupled", [False, True])
def test_steps_are_adam_with_weight_decay(prepared, decoupled):
    job = make_job(prepared, VAE, ["F02"], weight_decay=0.5, decoupled_weight_decay=decoupled)
    job.start(member := job.members[0])
    start, table = member.state.trained, job.planners[member].epoch(0)[0]
    [[state]] = states_after(job, Capacity(1, 1, False), (1,))
    knobs = job.knobs(member)
    knobs = knobs._replace(key=derive(jax.numpy.asarray(knobs.key), 0))
    gradient_of = jax.jit(jax.grad(job.step.loss, has_aux=True))
    gradient, _ = gradient_of(start, member.inherited, knobs, Shared(job.corpus, None), table)

    def first_step(weight, gradient):
        gradient = gradient + (0 if decoupled else 0.5 * weight)
        return -1e-3 * (gradient / (np.abs(gradient) + 1e-8) + (0.5 * weight if decoupled else 0))

    change = jax.tree.map(np.subtract, state.trained, start)
    assert tree_error(change, jax.tree.map(first_step, start, gradient)) < 1e-3


@pytest.mark.parametrize("tune_decoder", [False, True])
def test_frozen_weights_stay_bit_identical(prepared, tune_decoder):
    stage = dataclasses.replace(DUAL_PATH, tune_decoder=tune_decoder)
    job = make_job(prepared, stage, ["F02"], weight_decay=0.1)
    before = jax.tree.map(np.copy, (member := job.members[0]).inherited)
    slots = Slots(job, Capacity(1, 1, False))
    slots.seat([member])
    slots.train(slots.chunk({0: job.planners[member].epoch(0)}))
    _, state, _, frozen, *_ = slots.chunk({})
    after = jax.tree.map(lambda stack: stack[0], frozen | state.trained)
    changed = {part for part in before if not identical(before[part], after[part])}
    assert changed == ({"articulatory_decoder"} if tune_decoder else set())


@pytest.mark.usefixtures("one_device")
def test_members_keep_their_own_schedules_and_one_that_diverges_harms_no_other(prepared, tmp_path):
    healthy = train(make_job(prepared, VAE), tmp_path, slots=3)
    job = make_job(prepared, VAE)
    job.members[0].settings = job.members[0].settings.model_copy(update={"learning_rate": 1e9})
    job.members[1].settings = job.members[1].settings.model_copy(update={"epochs": 1})
    wild, brief, normal = train(job, tmp_path, slots=3)
    assert (wild.progress.stopped, wild.progress.best_epoch) == ("diverged", 0)
    assert brief.progress.history == healthy[1].progress.history[:1]
    assert identical(normal.best, healthy[2].best)
    losses = [epoch["validation/loss"] for epoch in normal.progress.history]
    assert losses == sorted(losses, reverse=True)


@pytest.mark.usefixtures("one_device")
def test_the_best_weights_are_kept_and_not_the_last(prepared, tmp_path, monkeypatch):
    [wanted, *_] = train(make_job(prepared, VAE, epochs=2), tmp_path, slots=3)
    scores = iter([5.0, 4.0, 6.0, 7.0])
    job = make_job(prepared, VAE, epochs=9, patience_epochs=2)
    progress, end_epoch = job.members[0].progress, job.members[0].progress.end_epoch
    monkeypatch.setattr(
        progress, "end_epoch", lambda _, *rest: end_epoch({"loss": next(scores)}, *rest)
    )
    [member, *_] = train(job, tmp_path, slots=3)
    assert (progress.stopped, progress.epochs, progress.best_epoch) == ("patience", 4, 2)
    assert identical(member.best, wanted.best)


@pytest.mark.usefixtures("one_device")
def test_taking_turns_and_shrinking_change_no_member(prepared, tmp_path, monkeypatch):
    wanted = train(make_job(prepared, DUAL_PATH, epochs=2), tmp_path, slots=3)
    sizes, build = [], Slots.__init__
    monkeypatch.setattr(Slots, "__init__", lambda *a: (sizes.append(a[2].slots), build(*a))[1])
    monkeypatch.setattr(engine, "COMPILATION_WORK", 0)
    got = train(make_job(prepared, DUAL_PATH, epochs=2), tmp_path, slots=2)
    assert sizes == [2, 1]
    for a, b in zip(got, wanted, strict=True):
        assert tree_error(a.best, b.best) < 1e-5
        assert a.progress.history[-1] == pytest.approx(b.progress.history[-1], rel=1e-4)


@pytest.mark.usefixtures("one_device")
@pytest.mark.parametrize("damaged", [False, True])
def test_a_stage_resumes_from_its_newest_good_checkpoint(prepared, tmp_path, damaged):
    class Interrupted(Deaf):
        def __init__(self):
            self.seen = []

        def epoch_ended(self, member):
            self.seen.append(member.progress.epochs)

        def advanced(self, epochs):
            if first_try and min(epochs.values()) > 2:
                raise KeyboardInterrupt

    wanted, first_try = train(make_job(prepared, VAE), tmp_path, slots=3), True
    with pytest.raises(KeyboardInterrupt):
        train(make_job(prepared, VAE), tmp_path, Interrupted(), slots=3, checkpoint_seconds=0)
    if damaged:
        newest = max((tmp_path / "checkpoints").iterdir(), key=lambda path: int(path.name))
        shutil.rmtree(newest / "arrays")
    first_try, listener = False, Interrupted()
    got = train(make_job(prepared, VAE), tmp_path, listener, slots=3)
    assert 1 not in listener.seen
    for a, b in zip(got, wanted, strict=True):
        assert identical(a.best, b.best)
        assert a.progress == b.progress


def test_a_stage_that_mixes_utterances_is_refused(prepared, tmp_path):
    class Leaky(Vae):
        def features(self, batch):
            return batch.speech - batch.speech.mean((0, 1, 2))

    with pytest.raises(ValueError, match="one utterance changes another"):
        train(make_job(prepared, Leaky("leaky", TINY_NETWORK, "acoustic"), ["F01"]), tmp_path)


@pytest.mark.usefixtures("one_device")
@pytest.mark.parametrize("cause", ["signal", "deadline"])
def test_a_stop_loses_no_step_and_other_devices_can_go_on(prepared, tmp_path, monkeypatch, cause):
    class Stopping(Deaf):
        def advanced(self, epochs):
            if cause == "signal":
                signal.raise_signal(signal.SIGINT)

    wanted, job = train(make_job(prepared, VAE), tmp_path, slots=3), make_job(prepared, VAE)
    with pytest.raises(KeyboardInterrupt if cause == "signal" else engine.OutOfTimeError):
        train(job, tmp_path, Stopping(), deadline=0 if cause == "deadline" else np.inf, slots=3)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    job = make_job(prepared, VAE)
    Checkpoints(tmp_path / "checkpoints").restore(job.members)
    assert [member.state.steps for member in job.members] == [1, 1, 1]
    monkeypatch.undo()
    got = train(make_job(prepared, VAE), tmp_path)
    assert_agree_after_steps(*([member.best for member in own] for own in (got, wanted)), 1e-4)


def test_a_last_member_resumes_to_the_same_bits(prepared, tmp_path):
    wanted, job = train(make_job(prepared, VAE), tmp_path), make_job(prepared, VAE)
    for member in job.members[1:]:
        member.progress.stopped = "epochs"
    assert identical(train(job, tmp_path)[0].best, wanted[0].best)


@pytest.mark.usefixtures("one_device")
def test_a_full_disk_keeps_the_earlier_checkpoint(prepared, tmp_path, monkeypatch):
    usage, free = shutil.disk_usage(tmp_path), iter([10**9, 0])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=next(free)))
    with pytest.raises(OSError, match="No room for a checkpoint"):
        train(make_job(prepared, VAE), tmp_path, slots=3, checkpoint_seconds=0)
    members = make_job(prepared, VAE).members
    Checkpoints(tmp_path / "checkpoints").restore(members)
    assert [member.state.steps for member in members] == [1, 1, 1]
