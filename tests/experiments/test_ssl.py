"""Runs on self-supervised features, with a spectrogram in place of the pretrained model."""

import io
import json

import numpy as np
import pytest
from rich.console import Console

from aai_jax import InputError, load_model, read_corpus
from aai_jax.cli.main import main
from aai_jax.config.loading import override
from aai_jax.experiments.evaluate import evaluate_model
from aai_jax.experiments.run import run
from aai_jax.models.systems import registered_systems
from aai_jax.report.display import Display
from tests.support.corpora import SILENCE, TINY, make_utterance, make_utterances, write_corpus
from tests.support.speech_models import Spectrogram, speech_model
from tools.usc_files import write_usc_files

QUIET = Display(Console(file=io.StringIO()))


@pytest.fixture(autouse=True)
def _spectrogram():
    with speech_model():
        yield


def test_both_kinds_of_dp_vae_share_only_the_stage_that_hears_nothing():
    systems = registered_systems(TINY.network)
    assert [s.name for s in systems["DP-VAE+ssl"].stages] == ["ac-VAE+ssl", "ar-VAE", "DP-VAE+ssl"]
    assert set(systems["DP-VAE+ssl"].stages) & set(systems["DP-VAE"].stages) == {
        systems["DP-VAE"].stages[1]
    }
    assert all(stage.ssl for stage in systems["DP-VAE_acspkEmb+ssl"].stages)


def test_features_join_a_run_and_change_no_other_row(tmp_path):
    corpus = read_corpus(write_corpus(tmp_path / "data", make_utterances(("F01", "M01"))))
    config = override(TINY, {"system": "ridge", "systems": ("ridge",)})
    alone = run(config, corpus, tmp_path / "work", QUIET)["systems"]
    more = {"systems": ("ridge+ssl",), "ssl.model": "other", "ssl.layers": "2,1"}
    mixed = run(override(config, more), corpus, tmp_path / "work", QUIET)["systems"]
    assert mixed["ridge"] == alone["ridge"]
    assert 0.9 < mixed["ridge+ssl"]["pcc"] != mixed["ridge"]["pcc"]
    with pytest.raises(InputError, match=r"its ssl.layers is \(1, 2\), not \(3,\)"):
        run(override(config, more | {"ssl.layers": "3"}), corpus, tmp_path / "work", QUIET)


def test_a_network_learns_from_them(tmp_path):
    corpus = read_corpus(write_corpus(tmp_path / "data", make_utterances(("F01", "M01"))))
    sizes = {"network.best.width": 8, "network.best.blocks": 1, "best.batch_size": 3}
    training = {"best.learning_rate": 0.03, "best.epochs": 12, "best.dropout": 0}
    config = override(TINY, {"system": "best+ssl", "systems": ("best+ssl",)} | sizes | training)
    assert run(config, corpus, tmp_path / "work", QUIET)["systems"]["best+ssl"]["pcc"] > 0.7


def test_the_laptops_config_trains_on_the_download_and_its_model_inverts(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--config=configs/laptop.py", "--cpu"]) == 2
    assert "Run aai download usc-timit" in capsys.readouterr().err
    for made in make_utterances(("f1", "m1"), 6, frames=80):
        number, end = int(made.sentence[-2]), made.phones[1].end
        row = f"0.25,{end},aa,a,{made.sentence},{number}"
        write_usc_files(tmp_path / "data/usc-timit/USC-TIMIT/EMA/Data", made, row, first=5 * number)
    assert main(["train", "--config=configs/laptop.py", "--cpu"]) == 0

    folder = tmp_path / "runs" / "laptop-usc-timit"
    scores = json.loads((folder / "results.json").read_text())["systems"]["linear+ssl"]
    model, new = load_model(folder), make_utterance("M07", frames=150)
    assert (model.description.inputs, model.description.ssl.layers) == (("ssl",), (9,))
    again = evaluate_model(model, read_corpus("data/usc-timit"), QUIET, held_out=True).summary
    assert again["rmse_mm"] == pytest.approx(scores["rmse_mm"], rel=1e-4)
    positions = model.invert(new.audio, new.sample_rate, force=True).positions
    inner = np.arange(SILENCE + 10, SILENCE + 140)
    by_lag = [np.corrcoef(positions[inner + lag, 0], new.ema[inner, 0])[0, 1] for lag in (-1, 0, 1)]
    assert max(by_lag) == by_lag[1] > 0.95

    monkeypatch.setattr(Spectrogram, "digest", "retrained")
    with pytest.raises(InputError, match="no longer has the weights"):
        load_model(folder).invert(new.audio, new.sample_rate)
