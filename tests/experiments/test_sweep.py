import io
import itertools
import json
import math
import shutil

import jax
import optuna
import pytest
from rich.console import Console

from aai_jax import InputError, read_corpus
from aai_jax.config import Parameter, SweepConfig
from aai_jax.config.loading import load_config, override
from aai_jax.experiments import run as training
from aai_jax.experiments.sweeps.run import run
from aai_jax.experiments.sweeps.study import Study, Trial
from aai_jax.report.display import Display
from aai_jax.training import engine
from tests.support.corpora import TINY, make_utterances, write_corpus

SWEEP = SweepConfig(
    base=override(TINY, {"vae.epochs": 1, "dual_path.epochs": 3, "engine.slots": 3}),
    space=(
        Parameter(name="dual_path.learning_rate", low=1e-4, high=3e-2, log=True),
        Parameter(name="dual_path.dropout", low=0, high=0.4),
        Parameter(name="vae.kl_weight", values=(0.01, 0.1)),
    ),
    round_size=8,
    folds=("F02",),
)


def sweep(folder, utterances=(), config=SWEEP, runner=run, **overrides):
    screen, corpus = io.StringIO(), read_corpus(write_corpus(folder / "data", utterances))
    display = Display(Console(file=screen, markup=False, width=120))
    return runner(override(config, overrides), corpus, folder / "work", display), screen.getvalue()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, events, train = tmp_path_factory.mktemp("sweep"), [], engine.train

    def spy(job, *rest):
        events.append([job.stage.name, [m.name for m in job.members if not m.progress.stopped], 0])
        train(job, *rest)

    def count(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration") and "_train" in fun_name:
            events[-1][2] += 1

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "train", spy)
        outcome = sweep(folder, make_utterances())
    jax.monitoring.unregister_event_duration_listener(count)
    return folder, *outcome, events


def test_sixteen_trials_share_stages_and_one_compilation_of_each(finished):
    _, record, screen, jobs = finished
    assert [(stage, len(members), compiled) for stage, members, compiled in jobs] == [
        ("ac-VAE", 4, 1),
        ("ar-VAE", 4, 1),
        ("DP-VAE", 16, 1),
        ("DP-VAE", 16, 0),
    ]
    assert "at most 4 ac-VAE, 4 ar-VAE, 32 DP-VAE members" in " ".join(screen.split())
    for study in record["studies"].values():
        states = [trial["state"] for trial in study["trials"]]
        assert (len(states), set(states[:8])) == (16, {"complete"})
        complete = [trial for trial in study["trials"] if trial["state"] == "complete"]
        assert study["best"] == min(complete, key=lambda trial: min(trial["curve"]))["number"]
        assert f"{min(study['trials'][study['best']]['curve']):.3f}" in screen
    pruned = [t for s in record["studies"].values() for t in s["trials"] if t["state"] == "pruned"]
    assert pruned
    assert all(len(trial["curve"]) < 3 for trial in pruned)


def test_only_the_winners_weights_stay_and_optuna_opens_the_studies(finished):
    work, record = finished[0] / "work", finished[1]
    assert json.loads((work / "sweep.json").read_text()) == {"format_version": 1, **record}
    assert len(list(work.glob("stages/*/*"))) == 2 * 3
    backend = optuna.storages.journal.JournalFileBackend(str(work / "studies.log"))
    for name, study in record["studies"].items():
        loaded = optuna.load_study(study_name=name, storage=optuna.storages.JournalStorage(backend))
        assert loaded.best_params == study["trials"][study["best"]]["values"]


def test_a_speakers_data_changes_no_trial_of_the_fold_that_holds_them_out(finished, tmp_path):
    changed = make_utterances(["F01", "M01"]) + make_utterances(["F02"], seed=1)
    before, after = finished[1]["studies"], sweep(tmp_path, changed)[0]["studies"]

    def search(study):
        return [trial | {"held_out": None} for trial in study["trials"]]

    assert search(before["without-F02"]) == search(after["without-F02"])
    assert before["without-F02"] != after["without-F02"]
    assert search(before["all"]) != search(after["all"])


def test_a_sweep_that_runs_out_of_time_resumes_its_running_trials(finished, tmp_path):
    shutil.copytree(finished[0] / "data", tmp_path / "data")
    with pytest.raises(InputError, match="Run it again to go on"):
        sweep(tmp_path, minutes=1e-9)
    sweep(tmp_path, trials=8)
    assert "time is up with 8 trials left" in sweep(tmp_path, minutes=1e-9)[1]
    assert sweep(tmp_path)[0]["studies"] == finished[1]["studies"]


def test_the_best_config_retrains_the_best_trial_and_is_marked(finished, tmp_path):
    folder, study = finished[0], finished[1]["studies"]["all"]
    config, _ = load_config(folder / "work" / "best_config.py", demo=False)
    shutil.copytree(folder / "data", tmp_path / "data")
    results, screen = sweep(tmp_path, (), config, training.run, systems="DP-VAE")
    retrained = results["training"]["DP-VAE"]["all-seed0"]["best"]["validation/rmse_mm"]
    assert retrained == pytest.approx(min(study["trials"][study["best"]]["curve"]), rel=1e-5)
    assert results["tuned_on"] == ["F01", "F02", "M01"]
    assert "tuned on these speakers" in screen


def test_trials_are_grouped_by_shape_and_can_validate_on_a_speaker(tmp_path, monkeypatch):
    space = (
        Parameter(name="vae.batch_size", values=(2, 3)),
        Parameter(name="vae.learning_rate", values=(1e-3, 1e-2)),
        Parameter(name="network.content_inversion_blocks", values=(1, 2)),
    )
    jobs = []
    monkeypatch.setattr(engine, "train", lambda job, *_: jobs.append(job))
    config = SWEEP.model_copy(update={"space": space})
    with pytest.raises(InputError, match="No trial"):
        sweep(tmp_path, make_utterances(), config, search="grid", validation="speaker")
    members = [member for job in jobs if job.stage.name == "ac-VAE" for member in job.members]
    assert len(members) == 2 * 4
    assert all(len({m.settings.batch_size for m in job.members}) == 1 for job in jobs)
    fold = next(member.fold for member in members if member.fold.held_out)
    speakers = [{index // 8 for index in part} for part in (fold.training, fold.validation)]
    assert sorted(map(list, speakers)) == [[0], [2]]


def searched(search, space, trials, score):
    study = Study("all", SweepConfig(space=space, search=search, trials=trials))
    while running := study.open_round():
        for trial in running:
            trial.state, trial.curve = "complete", [score(*trial.values.values())]
    return study.trials


def test_a_grid_is_covered_once_and_tpe_closes_in():
    space = Parameter(name="network.blocks", values=(1, 2, 3)), SWEEP.space[2]
    points = [tuple(t.values.values()) for t in searched("grid", space, 16, lambda *_: 1.0)]
    assert sorted(points) == list(itertools.product((1, 2, 3), (0.01, 0.1)))
    late = {
        search: [
            t.rmse_mm
            for t in searched(search, SWEEP.space[:1], 40, lambda r: abs(math.log(r / 2e-3)))[20:]
        ]
        for search in ("tpe", "random")
    }
    assert sum(late["tpe"]) < 0.7 * sum(late["random"])


def test_a_trial_is_pruned_by_earlier_rounds_only():
    values = {"vae.kl_weight": 0.1}
    earlier = [Trial(n, values, "complete", [5.0 + n, 2.0 + n]) for n in range(3)]
    study = Study("all", SweepConfig(space=SWEEP.space[2:]), earlier)
    first, second, *_ = study.open_round()
    first.state, first.curve, second.curve = "complete", [0.1, 0.1], [9.0, 2.9]
    assert not study.should_prune(second, epochs=10)
    second.curve[-1] = 3.1
    assert study.should_prune(second, epochs=10)
    assert not study.should_prune(second, epochs=100)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": ()}, "space is empty"),
        ({"space": (Parameter(name="vae.droput", values=(0,)),)}, "Did you mean vae.dropout"),
        ({"space": (Parameter(name="vae.dropout", low=0, high=1),)}, "vae.dropout cannot be 1"),
        ({"folds": ("F2",)}, "no fold F2. Choose from F01, F02, M01"),
        ({"base": override(TINY, {"system": "ridge"})}, "nothing to tune"),
        ({"base": override(TINY, {"data.validation_share": 0})}, "something to validate on"),
        ({"search": "grid"}, "a grid needs values"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        sweep(tmp_path, make_utterances(), SWEEP.model_copy(update=change))
    assert not (tmp_path / "work").exists()
