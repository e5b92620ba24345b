import csv
import json
import shutil

import numpy as np
import pytest
import scipy.io
import soundfile

from aai_jax import CHANNELS
from aai_jax.cli.main import main
from aai_jax.corpus import est
from tests.support.speech import MODEL, sentence, tiny_model, write_textgrid


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, number=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sentence(number), 16000, "PCM_24")
    return path


def invert(*arguments, model=MODEL):
    return main(["invert", str(model), *map(str, arguments)])


def rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def _csv(folder):
    table = np.genfromtxt(folder / "1 é.csv", delimiter=",", names=True)
    return {name: table[name] for name in table.dtype.names}


def _npz(folder):
    stored = dict(np.load(folder / "1 é.npz"))
    named = dict(zip(stored["channels"], stored["positions"].T, strict=True))
    return stored | named | {"time": stored["times"]}


def _mat(folder):
    sound, *others = scipy.io.loadmat(folder / "1 é.mat", squeeze_me=True)["x1__"]
    assert (sound["NAME"], len(sound["SIGNAL"])) == ("AUDIO", len(sentence()))
    signals = {entry["NAME"]: entry["SIGNAL"] for entry in others}
    named = {name: signals[name[:-2]][:, "xyz".index(name[-1])] for name in CHANNELS}
    times = np.arange(len(signals["LA"])) / others[0]["SRATE"]
    return signals | named | {"time": times, "valid": signals["VALID"]}


def _est(folder):
    names, times, values = est.read_track(folder / "1 é.ema")
    return dict(zip(names, values.T, strict=True)) | {"time": times}


def _praat(folder):
    praat = pytest.importorskip("parselmouth").praat
    sounds = praat.call("Read from file", str(folder / "1 é.Collection"))
    return {sound.name: sound.values[0] for sound in sounds} | {"time": sounds[0].xs()}


@pytest.mark.parametrize("read", [_csv, _npz, _mat, _est, _praat])
def test_each_format_holds_what_python_gives(tmp_path, read):
    path, flags = save(tmp_path / "1 é.wav"), ["--rate=250", "--tract-variables", "--spread"]
    assert invert(path, "--out=out", f"--format={read.__name__[1:]}", *flags) == 0
    found, wanted = read(tmp_path / "out"), tiny_model().invert(path, rate=250)
    assert np.stack([found[name] for name in CHANNELS], 1) == pytest.approx(
        wanted.positions, abs=1e-3
    )
    assert found["time"] == pytest.approx(wanted.times, abs=1e-5)
    assert np.array_equal(found["valid"], wanted.valid)
    aperture = np.hypot(found["UL_x"] - found["LL_x"], found["UL_z"] - found["LL_z"])
    assert found["LA"] == pytest.approx(aperture, abs=3e-3)
    assert any("spread" in name.lower() for name in found)


def test_a_batch_goes_on_skips_what_is_finished_and_keeps_namesakes_apart(tmp_path, capsys):
    data, out = tmp_path / "data", tmp_path / "out"
    for number, name in enumerate(["a/x.wav", "b/x.wav", "b/x.flac", "b/y.WAV"]):
        save(data / name, number)
    for name in ("bad.m4a", "._x.wav", "notes.txt"):
        (data / name).write_bytes(b"\0\0\0\x20ftypM4A ")
    assert invert(data, data / "a/x.wav", "--out", out) == 2
    said = capsys.readouterr()
    assert "4 inverted, 0 skipped as finished, 1 failed" in said.out
    [line] = said.err.splitlines()
    assert "bad.m4a: the file is M4A" in line
    written = {path.relative_to(out).as_posix(): path.read_text() for path in out.rglob("*.csv")}
    assert written.keys() == {"a/x.csv", "b/x_wav.csv", "b/x_flac.csv", "b/y.csv"}
    assert len(set(written.values())) == 4

    (data / "bad.m4a").unlink()
    (out / "b/y.csv").unlink()
    save(data / "a/x.wav", 5)
    assert invert(data, "--out", out) == 0
    assert "2 inverted, 2 skipped" in capsys.readouterr().out
    assert (out / "a/x.csv").read_text() != written["a/x.csv"]


def test_nothing_but_its_own_output_is_overwritten(tmp_path, capsys):
    first, second = save(tmp_path / "a/x.wav"), save(tmp_path / "b/x.wav", 1)
    (tmp_path / "a/x.csv").write_text("measured")
    assert invert(first, "--out=a", "--overwrite") == 2
    assert (tmp_path / "a/x.csv").read_text() == "measured"
    assert invert(first, "--out=out") == 0
    before = (tmp_path / "out/x.csv").read_text()
    assert invert(second, "--out=out", "--overwrite") == 2
    assert invert(first, "--out=out", "--rate=50") == 2
    assert (tmp_path / "out/x.csv").read_text() == before
    said = capsys.readouterr().err
    assert all(cause in said for cause in ("not as aai invert wrote", "output of ../a/x", "rate"))
    assert invert(first, "--out=out", "--rate=50", "--overwrite") == 0
    assert rows(tmp_path / "out/x.csv")[1]["time"] == "0.020000"


def test_intervals_go_into_one_table_across_files_and_runs(tmp_path):
    labels = [("", 0, 0.3), ("@U", 0.3, 0.5), ("=1+1", 0.5, 0.7), ("sil", 0.7, 0.8), ("ʃ", 0.8, 1)]
    for number, encoding in enumerate(["utf-8", "utf-16"]):
        path = save(tmp_path / f"{number}.wav", number)
        write_textgrid(path.with_suffix(".TextGrid"), 1, encoding, other=[("x", 0, 1)], me=labels)
        assert invert(path, "--out=out", "--tier=ME") == 0
    table = rows(tmp_path / "out/intervals.csv")
    assert [(r["file"], r["label"]) for r in table] == [
        (file, label) for file in "01" for label in ("@U", "'=1+1", "ʃ")
    ]
    track = [float(row["TT_z"]) for row in rows(tmp_path / "out/1.csv")]
    assert float(table[3]["TT_z_mid"]) == pytest.approx(track[40], abs=2e-3)
    assert float(table[3]["TT_z_mean"]) == pytest.approx(np.mean(track[30:51]), abs=2e-3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["missing.wav"], "no such file"),
        (["x.wav", "--rate=0"], "from 1 to"),
        (["x.wav", "--textgrid"], "there is no x.TextGrid"),
        (["x.wav", "--textgrid=long.TextGrid", "--tier=words"], "one of its tiers: me"),
        (["x.wav", "--textgrid=long.TextGrid"], "own labels"),
        (["x.wav", "--palate=long.TextGrid"], "long.TextGrid"),
        (["x.wav", "--out=x.wav"], "is a file"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, capsys, flags, message):
    save(tmp_path / "x.wav")
    write_textgrid(tmp_path / "long.TextGrid", 99, me=[("a", 0, 99)])
    assert invert("--out=out", *flags) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_palate_adds_constriction_degrees(tmp_path):
    (tmp_path / "palate.csv").write_text("z;x\r\n100,5;-500\r\n100,5;500\r\n")
    assert invert(save(tmp_path / "x.wav"), "--out=out", "--palate=palate.csv") == 0
    row = rows(tmp_path / "out/x.csv")[50]
    assert float(row["TTCD"]) == pytest.approx(100.5 - float(row["TT_z"]), abs=2e-3)


def test_a_simulated_model_says_so_every_time(tmp_path, capsys):
    description = shutil.copytree(MODEL, tmp_path / "model") / "model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"simulated": True}))
    for _ in range(2):
        assert invert(save(tmp_path / "x.wav"), "--out=out", model=description.parent) == 0
        assert "trained on simulated speech" in capsys.readouterr().err
