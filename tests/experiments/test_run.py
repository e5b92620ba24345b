import io
import json
import shutil

import numpy as np
import pytest
from rich.console import Console
from tensorboardX.proto.event_pb2 import Event

from aai_jax import CHANNELS, InputError, load_model, read_corpus, store
from aai_jax.config.loading import override
from aai_jax.experiments.run import run
from aai_jax.report.display import Display
from aai_jax.training import engine
from tests.support.corpora import TINY, make_utterance, make_utterances, write_corpus
from tests.support.jobs import identical, stored

CONFIG = override(TINY, {"data.trim": "audio", "vae.epochs": 2, "dual_path.epochs": 2})
ROWS = ["DP-VAE" + row for row in ("", "_FR", "_acspkEmb", "_cnt", "_spk", "_cnt_spk")]


def train(folder, utterances=(), **overrides):
    data = write_corpus(folder / "data", utterances)
    screen = io.StringIO()
    display = Display(Console(file=screen, markup=False, width=80))
    results = run(override(CONFIG, overrides), read_corpus(data), folder / "work", display)
    return results, screen.getvalue()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, *train(folder, make_utterances())


def test_a_run_reports_every_row(finished):
    folder, _, screen = finished
    results = json.loads((folder / "work" / "results.json").read_text())
    assert list(results["systems"]) == [*ROWS, "ridge", "mean"]
    assert (results["format_version"], results["simulated"]) == (1, False)
    for name, system in results["systems"].items():
        assert system["oracle"] == (name in ROWS[3:]) == (f"{name} * " in screen)
        assert list(system["folds"]) == ["F01", "F02", "M01"]
        by_fold = [fold["rmse_mm"] for fold in system["folds"].values()]
        assert system["rmse_mm"] == pytest.approx(np.mean(by_fold))
        assert f"{system['rmse_mm']:.2f}" in screen
    assert results["systems"]["ridge"]["pcc"] > 0.8
    assert "speaker_mean" in screen
    assert "DP-VAE without-F01-seed0 epoch 2" in (folder / "work" / "train.log").read_text()


def test_curves_hold_what_the_results_record(finished):
    folder, results, _ = finished
    [path] = (folder / "work" / "tensorboard" / "DP-VAE" / "all-seed0").iterdir()
    content, curves = path.read_bytes(), {}
    while content:
        size = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        curves |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    record = results["training"]["DP-VAE"]["all-seed0"]
    assert {"training/content", "training/speaker", "validation/rmse_mm"} < set(record["best"])
    for name, value in record["best"].items():
        assert curves[name, record["best_epoch"]] == pytest.approx(value)


def test_the_stored_model_gives_the_scores_in_the_results(finished, tmp_path):
    """Scores are worked out again in NumPy, from `invert` and the raw recordings."""
    folder, results, _ = finished
    model_folder = shutil.copytree(folder / "work" / "model", tmp_path / "model")
    shutil.copy(model_folder / "fold-2.npz", model_folder / "all-speakers.npz")
    model, posture = load_model(model_folder), store.read_arrays(model_folder / "fold-2.npz")
    predicted, measured = [], []
    for utterance in make_utterances(["F02"]):
        result = model.invert(utterance.audio, utterance.sample_rate)
        predicted.append(result.positions[result.valid])
        measured.append(utterance.ema[np.flatnonzero(result.valid)])
    mean = np.concatenate(measured).mean(0)

    def rmse(shift, columns=slice(None)):
        errors = [(a - b + shift)[:, columns] for a, b in zip(predicted, measured, strict=True)]
        return np.mean([np.sqrt((error**2).mean(0)) for error in errors])

    pairs = [
        pair
        for a, b in zip(predicted, measured, strict=True)
        for pair in zip(a.T, b.T, strict=True)
    ]
    fold, shift = (
        results["systems"]["DP-VAE"]["folds"]["F02"],
        mean - posture["statistics"]["posture"],
    )
    assert fold["rmse_mm"] == pytest.approx(rmse(shift), rel=1e-4)
    assert fold["tongue"]["rmse_mm"] == pytest.approx(rmse(shift, slice(6)), rel=1e-4)
    assert fold["absolute_rmse_mm"] == pytest.approx(rmse(np.tile(mean[10:], 6)), rel=1e-4)
    assert fold["pcc"] == pytest.approx(np.mean([np.corrcoef(*p)[0, 1] for p in pairs]), abs=1e-4)
    still = np.mean([np.sqrt(((b - mean) ** 2).mean(0)) for b in measured])
    assert results["systems"]["mean"]["folds"]["F02"]["rmse_mm"] == pytest.approx(still, rel=0.01)


def test_invert_names_its_output(finished):
    model, utterance = load_model(finished[0] / "work" / "model"), make_utterance("X01", frames=60)
    result = model.invert(utterance.audio, 16000, utterance.phones, spread=True)
    assert result.channels == CHANNELS
    assert result.positions.shape == result.spread.shape == (111, 12)
    assert result.times[[0, -1]] == pytest.approx([0, 1.1])
    assert result.valid.sum() == pytest.approx(60, abs=2)
    assert (result.spread > 0).all()
    assert model.description.training_speakers == ("F01", "F02", "M01")


def test_the_held_out_speakers_data_changes_none_of_that_folds_weights(finished, tmp_path):
    changed = make_utterances(["F01", "M01"]) + make_utterances(["F02"], seed=1)
    train(tmp_path, changed)
    first, second = finished[0] / "work" / "stages", tmp_path / "work" / "stages"
    paths = [path.relative_to(first) for path in first.glob("*/*.npz")]
    assert len(paths) == 6 * 3 + 3
    for path in paths:
        same = identical(stored(first / path), stored(second / path))
        assert same == ("without-F02" in path.name), path
    folds = (store.read_arrays(f.parent / "model" / "fold-2.npz") for f in (first, second))
    assert identical(*folds)


def test_adding_a_system_or_seed_trains_only_what_is_new(finished, tmp_path, monkeypatch):
    folder = shutil.copytree(finished[0], tmp_path / "copy")
    shutil.rmtree(folder / "work" / "stages" / "DP-VAE_FR")
    trained, real = [], engine.train

    def spy(job, *rest):
        trained.extend((job.stage.name, m.seed) for m in job.members if not m.progress.stopped)
        if trained[-1][1] == 1:
            raise KeyboardInterrupt
        real(job, *rest)

    monkeypatch.setattr(engine, "train", spy)
    results, _ = train(folder, systems="DP-VAE_FR")
    assert trained == [("DP-VAE_FR", 0)] * 3
    assert results["systems"] == finished[1]["systems"]
    with pytest.raises(KeyboardInterrupt):
        train(folder, seeds="1")
    assert trained[3:] == [("ac-VAE", 1)] * 3


def test_another_runs_folder_is_left_as_it_is(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "copy")

    def contents():
        return {
            path: path.read_bytes() for path in (folder / "work").rglob("*.*") if path.is_file()
        }

    before = contents()
    with pytest.raises(InputError, match=r"its vae.epochs is 2, not 3\. Give a new --workdir"):
        train(folder, **{"vae.epochs": 3})
    with pytest.raises(InputError, match="on other recordings"):
        train(folder, [make_utterance(seed=5)])
    assert contents() == before


def test_divergence_is_reported_and_the_floors_are_still_scored(tmp_path):
    with pytest.raises(InputError, match="results but no model"):
        train(tmp_path, make_utterances(), systems="mean", **{"vae.learning_rate": 1e9})
    results = json.loads((tmp_path / "work" / "results.json").read_text())
    assert results["systems"]["DP-VAE"]["rmse_mm"] is None
    assert results["systems"]["DP-VAE"]["failed_folds"] == ["F01", "F02", "M01"]
    assert results["systems"]["mean"]["rmse_mm"] > 0
    assert "its loss is not finite" in (tmp_path / "work" / "train.log").read_text()


def test_a_floor_can_be_the_stored_model(tmp_path):
    train(tmp_path, make_utterances(), systems="ridge", system="ridge", seeds="0,1")
    utterance = make_utterance("X01")
    result = load_model(tmp_path / "work" / "model").invert(utterance.audio, 16000)
    measured = utterance.ema[np.flatnonzero(result.valid), 0]
    assert np.corrcoef(result.positions[result.valid, 0], measured)[0, 1] > 0.8
