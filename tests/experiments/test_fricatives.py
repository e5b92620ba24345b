import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from aai_jax import InputError, load_model, read_corpus
from aai_jax.cli.main import main
from aai_jax.config.fricatives import FricativeConfig
from aai_jax.config.loading import flatten, override
from aai_jax.corpus.utterance import Phone
from aai_jax.experiments import fricatives
from aai_jax.report.display import Display
from tests.support.fricatives import SMALL, corpus_of, utterances_by
from tools.mocha_files import write_mocha_files

FLAGS = [
    "train",
    "--config=configs/fricatives.py",
    *(f"--config.{name}={value}" for name, value in flatten(SMALL.model_dump()).items()),
]


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(fricatives.fricative_figures, "draw", lambda *_: {})

    def run(folder, utterances, **changes):
        config = override(SMALL, changes)
        return fricatives.run(config, corpus_of(folder, utterances), folder, Display())

    return run


@pytest.fixture(scope="module")
def mocha(tmp_path_factory):
    """A finished run on files in MOCHA-TIMIT's format and symbols."""
    folder = tmp_path_factory.mktemp("mocha")
    for speaker, voice in {"fsew0": "f1", "msak0": "m2"}.items():
        for number, utterance in enumerate(utterances_by(voice), 100):
            phones = tuple(Phone(label.lower(), *times) for label, *times in utterance.phones)
            lowered = dataclasses.replace(utterance, phones=phones)
            write_mocha_files(folder / "data" / speaker, f"{speaker}_{number}", lowered)
    assert main([*FLAGS, f"--data={folder / 'data'}", f"--workdir={folder / 'run'}"]) == 0
    return folder


def test_the_command_writes_every_row_and_figure(mocha):
    results = json.loads((mocha / "run" / "results.json").read_text())
    systems = results["systems"]
    assert list(systems)[:4] == ["IA-1", "IA-2", "IA-3", "IA-1 without VTLN"]
    assert [entry["name"] for entry in results["left_out"]] == ["msak0_118"]
    assert {name: s["used"] for name, s in results["slopes"].items()} == SMALL.slopes
    assert results["slopes"]["msak0"]["estimated"] > 1 > results["slopes"]["fsew0"]["estimated"]
    assert systems["IA-1"]["pcc"] > max(0.4, systems["IA-1 without VTLN"]["pcc"])
    channels = systems["IA-2"]["folds"]["msak0"]["channels"]
    assert list(channels) == ["LL_x", "LL_z", "TT_x", "TT_z"]
    assert channels["TT_z"]["pcc"] == pytest.approx(np.mean(channels["TT_z"]["pcc_by_size"]))
    assert np.argmax(results["sweep"]["msak0"]["pcc"]) == 1
    assert sorted(path.name[7] for path in (mocha / "run" / "figures").iterdir()) == list("23456")
    assert (mocha / "run" / "report.html").read_text().count("data:image/png") == 5
    assert "Trained on speaker fsew0" in (mocha / "run" / "model" / "README.md").read_text()
    assert np.load(mocha / "run" / "relevance.npz")["information"].shape == (2, 4, 50, 24)


def test_the_stored_model_gives_the_runs_score(mocha):
    model, estimated, measured = load_model(mocha / "run" / "model"), [], []
    corpus = read_corpus(mocha / "data" / "msak0")
    for recording, utterance in zip(corpus.recordings, corpus, strict=True):
        result = model.invert(utterance.audio, 16000, recording.files[-1], slope=1.12)
        height = result.positions[: len(utterance.ema), result.channels.index("TT_z")]
        estimated += list(height[np.isfinite(height)])
        measured += list(utterance.ema[np.isfinite(height), utterance.channels.index("TT_z")])
    results = json.loads((mocha / "run" / "results.json").read_text())
    scores = results["systems"]["IA-1, sizes pooled"]["folds"]["msak0"]["channels"]["TT_z"]
    assert len(measured) == results["frames"]["msak0"]["TT"]
    assert np.corrcoef(estimated, measured)[0, 1] == pytest.approx(scores["pcc"], abs=1e-4)


def test_another_runs_folder_is_refused(mocha, capsys):
    folders = f"--data={mocha / 'data'}", f"--workdir={mocha / 'run'}"
    assert main([*FLAGS, *folders, "--config.slopes.fsew0=0.9"]) == 2
    assert "slopes.fsew0 is 0.94, not 0.9" in capsys.readouterr().err


def scrambled(utterances):
    rng = np.random.default_rng(0)
    return [
        dataclasses.replace(u, ema=rng.normal(size=u.ema.shape).astype("f4")) for u in utterances
    ]


def test_nothing_of_the_tested_speaker_reaches_the_model(tmp_path, run):
    alone = run(tmp_path / "alone", utterances_by("f1"))
    assert list(alone["systems"]) == ["IA-1, same speaker", "IA-2"]
    both = run(
        tmp_path / "both", [*utterances_by("f1"), *scrambled(utterances_by("m2"))], checks=False
    )
    first, second = (np.load(tmp_path / name / "model/weights.npz") for name in ("alone", "both"))
    for name in first:
        np.testing.assert_array_equal(first[name], second[name])
    # The slope comes from audio alone, and EMA that is noise cannot be predicted in any fold.
    assert both["slopes"]["m2"]["used"] == both["slopes"]["m2"]["estimated"] > 1.1
    assert all(abs(row["folds"]["m2"]["pcc"]) < 0.1 for row in both["systems"].values())


def test_a_missing_sensor_and_fewer_components_are_said(tmp_path, run, capsys):
    tongue = [
        dataclasses.replace(u, speaker="<b>[/x]", ema=u.ema[:, :6], channels=u.channels[:6])
        for u in utterances_by("f1")
    ]
    results = run(tmp_path, tongue, **{"mixture.components": 64})
    assert results["channels"] == ["TT_x", "TT_z"]
    said = capsys.readouterr().out
    assert "LL is left out: <b>[/x] has 0 frames" in said
    assert "<b>[" not in (tmp_path / "report.html").read_text()
    assert "too few for 64 components" in said


@pytest.mark.parametrize(
    ("change", "changes", "message"),
    [
        (lambda own: own[:4], {}, "too little to train on"),
        (lambda own: [dataclasses.replace(u, phones=()) for u in own], {}, "no phone labels"),
        (lambda own: [*own, dataclasses.replace(own[0], speaker="m9")], {}, "under two speakers"),
        (lambda own: [dataclasses.replace(u, ema=u.ema / 10) for u in own], {}, "units"),
        (list, {"speakers": "f1,m7"}, "no speaker m7"),
        (list, {"slopes.fl": 0.9}, "no speaker fl"),
    ],
)
def test_bad_input_is_explained_and_leaves_nothing(tmp_path, run, change, changes, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path / "run", change(utterances_by("f1")), **changes)
    assert not (tmp_path / "run").exists()


def test_the_choice_of_speakers():
    corpus = read_corpus("bundled")
    assert fricatives.choose_speakers(SMALL, corpus) == ["f1", "m4"]
    assert fricatives.choose_speakers(override(SMALL, {"speakers": "M2"}), corpus) == ["m2"]
    stated = override(SMALL, {"slopes.m1": 1.1, "slopes.f3": 0.9})
    assert fricatives.choose_speakers(stated, corpus) == ["f3", "m1"]


def test_the_docs_list_every_field():
    page = (Path(__file__).parents[2] / "docs" / "fricatives.md").read_text()
    for name in flatten(FricativeConfig().model_dump()):
        assert f"`{'slopes.SPEAKER' if name.startswith('slopes') else name}`" in page
