"""One tiny run, and then what can be done with it: read, evaluate, animate and fine-tune."""

import csv
import dataclasses
import json
from unittest import mock

import numpy as np
import pytest
import soundfile
from PIL import Image

from aai_jax import CHANNELS, load_model, read_corpus
from aai_jax.cli.main import main
from aai_jax.experiments import publishing
from aai_jax.experiments.publishing import write_report
from aai_jax.experiments.run import run
from aai_jax.report.display import Display
from tests.support.browser import opened
from tests.support.corpora import TINY, make_utterances, write_corpus
from tests.support.speech import MODEL

ODD = "<b>=1+1".upper()  # The reader puts speakers in capitals.


@pytest.fixture(scope="module", autouse=True)
def _with_reports():
    with mock.patch.object(publishing, "write_report", write_report):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A floor is the model, which needs no training."""
    folder = tmp_path_factory.mktemp("using")
    write_corpus(folder / "data", make_utterances(["F01", "=1+1", ODD], 6))
    config = TINY.model_copy(update={"systems": ("ridge", "mean"), "system": "ridge"})
    run(config, read_corpus(folder / "data"), folder / "work", Display())
    return folder


def read_json(path):
    return json.loads(path.read_text())


def evaluate(out, *flags):
    assert main(["evaluate", *map(str, flags), f"--out={out}"]) == 0
    return read_json(out / "evaluation.json")


def test_the_report_works_offline_and_names_stay_text(folder):
    scores = read_json(folder / "work/results.json")["systems"]["ridge"]
    with opened(folder / "work/report.html") as page:
        cells = page.locator("#by-speaker tr").nth(1).locator("td").all_inner_texts()
        assert cells[:3] == [ODD, "6", f"{scores['folds'][ODD]['rmse_mm']:.2f}"]
        assert f"{scores['pcc']:.2f} ±" in page.inner_text("#systems")
        assert page.locator("td b, h3 b, #paper").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.wait_for_function("document.querySelector('audio').duration > 0.8")
    with (folder / "work/tables/by-speaker.csv").open() as stream:
        assert [row["speaker"] for row in csv.DictReader(stream)] == [ODD, "'=1+1", "F01"]
    latex = (folder / "work/tables/by-speaker.tex").read_text()
    assert r"\textless{}B\textgreater{}=1+1 & 6" in latex
    card = (folder / "work/model/README.md").read_text()
    assert r"\<B\>=1+1" in card
    assert f"| ridge | {scores['rmse_mm']:.2f} ±" in card


def test_evaluate_gives_trainings_scores_and_says_who_was_trained_on(folder, tmp_path, capsys):
    flags = folder / "work/model", "--data", folder / "data"
    wanted = read_json(folder / "work/results.json")["systems"]["ridge"]
    held_out = evaluate(tmp_path, *flags, "--held-out")
    for measure in ("rmse_mm", "pcc", "absolute_rmse_mm"):
        assert held_out[measure] == pytest.approx(wanted[measure], rel=1e-4)
    assert held_out["trained_on"] == []
    assert evaluate(tmp_path, *flags)["trained_on"] == [ODD, "=1+1", "F01"]
    assert "trained on speakers of these names" in capsys.readouterr().out


def test_predictions_score_as_their_closed_form(folder, tmp_path):
    """Half the movement, in other coordinates, each speaker in another form."""
    wanted = []
    for speaker in (ODD, "=1+1", "F01"):
        own = [u for u in read_corpus(folder / "data") if u.speaker == speaker]
        speech = [u.ema[25:-24] for u in own]
        mean = np.concatenate(speech).mean(axis=0)
        wanted.append(np.mean([np.sqrt(((ema - mean) ** 2).mean(0)) / 2 for ema in speech]))
        for utterance in own:
            path, predicted = tmp_path / utterance.name, utterance.ema / 2 + 7
            times = np.arange(len(predicted)) / 100
            if speaker == "F01":
                header = ",".join(["Time", *CHANNELS[::-1]]).lower()
                table = np.c_[times, predicted[:, ::-1]]
                np.savetxt(f"{path}.csv", table, delimiter=",", header=header, comments="")
            elif speaker == ODD:
                np.savez(path, times=times, channels=CHANNELS, positions=predicted)
            else:
                np.save(path, predicted)
    flags = "--predictions", tmp_path, "--data", folder / "data"
    found = evaluate(tmp_path / "out", *flags)
    assert (found["rmse_mm"], found["pcc"]) == pytest.approx((np.mean(wanted), 1), rel=1e-4)

    path.with_suffix(".csv").unlink()
    assert [entry["name"] for entry in evaluate(tmp_path / "out", *flags)["left_out"]] == [
        path.name
    ]
    np.save(path, predicted[::2])
    assert main(["evaluate", *map(str, flags)]) == 2


def test_the_real_recordings_can_be_evaluated(samples, tmp_path):
    found = evaluate(tmp_path, MODEL, "--data", samples / "hprc", "--data", samples / "mocha")
    assert len(found["speakers"]) == 3
    assert 1 < found["rmse_mm"] < 10


def animate(folder, out):
    flags = [f"--data={folder / 'data'}", f"--out={out}"]
    return main(["animate", str(MODEL), f"{ODD}_B01_S01_R01_N", *flags])


def test_the_animated_page_follows_its_scrubber_and_its_sound(folder, tmp_path):
    assert animate(folder, tmp_path / "a.html") == 0
    with opened(tmp_path / "a.html") as page:
        assert f"{ODD}: Sentence 1." in page.locator("svg").text_content()
        drawn = "[...document.querySelectorAll('.moving')].map(s => s.getAttribute('points'))"
        before = page.evaluate(drawn)
        page.locator("#scrubber").fill("25")
        assert page.inner_text("#time") == "0.50 s"
        assert all(a != b for a, b in zip(before, page.evaluate(drawn), strict=True))
        page.click("#play")
        page.wait_for_function("scrubber.value > 30")
    assert animate(folder, tmp_path / "a.html") == 2  # It exists.


def test_films_last_as_long_as_their_sound(folder, tmp_path):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
    soundfile.write(tmp_path / "a.wav", read_corpus(folder / "data")[0].audio, 16000)
    for name in ("a.gif", "a.mp4"):
        flags = [str(tmp_path / "a.wav"), "--start=0.2", "--end=0.6", f"--out={tmp_path / name}"]
        assert main(["animate", str(MODEL), *flags]) == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames * gif.info["duration"] == 400
    facts, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "a.mp4"))
    assert (len(frames) / facts["fps"], facts["audio_codec"]) == (0.4, "aac")


def fine_tune(folder, utterances):
    flags = [f"--data={write_corpus(folder / 'data', utterances)}", f"--workdir={folder / 'work'}"]
    flags += ["--config.dual_path.epochs=12", "--config.dual_path.learning_rate=0.01"]
    assert main(["train", f"--init={MODEL}", *flags]) == 0
    return load_model(folder / "work/model")


def test_fine_tuning_helps_on_sentences_that_it_never_saw(tmp_path):
    utterances = make_utterances(["X01", "X02"], 10, frames=60)
    tuned = fine_tune(tmp_path / "a", utterances)
    systems = read_json(tmp_path / "a/work/results.json")["systems"]
    assert systems["after"]["rmse_mm"] < 0.9 * systems["before"]["rmse_mm"]
    assert tuned.description.training_speakers == ("F01", "M01", "X01", "X02")
    assert "fine-tuned" in (tuned.folder / "README.md").read_text()
    with opened(tmp_path / "a/work/report.html") as page:
        assert page.inner_text("#differences td") == "after"
        assert "speaker embedding" in page.inner_text("#speaker-identity")

    scores = np.load(tmp_path / "a/work/utterance_scores.npz")
    tested = scores["names"][np.isfinite(scores["after/pcc"][0, :, 0])]
    assert len(tested) == 4
    changed = [
        dataclasses.replace(u, ema=u.ema * 1.1) if u.name in tested else u for u in utterances
    ]
    with mock.patch.object(publishing, "write_report", return_value=""):
        other = fine_tune(tmp_path / "b", changed)
    first, second = (np.load(model.folder / "all-speakers.npz") for model in (tuned, other))
    assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", f"--init={MODEL}"], "Give those with --data"),
        (["train", f"--init={MODEL}", "--data=bundled", "--config.network.width=4"], "model's own"),
        (["evaluate", "--data=bundled"], "Give a model, or --predictions"),
        (["animate", str(MODEL), "a.wav", "--out=a.avi"], ".mp4, .gif, .html"),
        (["animate", str(MODEL), "f1_S01_N", "--data=bundled", "--out=a.gif"], "Did you mean f1_"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
