"""mngu0 and USC-TIMIT, in files built from the description of their formats."""

import dataclasses

import numpy as np
import pytest

from aai_jax import InputError, read_corpus
from aai_jax.config import Data, FrontEnd
from aai_jax.features.preparation import prepare
from tests.support.corpora import make_utterance, write_corpus
from tools.lab_files import positions_at, write_sound
from tools.mocha_files import write_mocha_files, write_track
from tools.usc_files import write_usc_files


def write_mngu0(folder, made, package="ema_basic_1.1.0", scale=0.1):
    times, positions = positions_at(made, 200)
    coils = ("T3", "T2", "T1", "upperlip", "lowerlip", "jaw")
    names = [f"{coil}_{column}" for coil in coils for column in ("px", "py", "pz", "rms")]
    columns = positions[..., [1, 0, 2, 1]] * [1, -1, 1, 1] * scale
    rows = np.c_[times, np.ones(len(times)), columns.reshape(len(times), -1)]
    for part in (package, "lab_1.1.1"):
        (folder / f"mngu0_s1_{part}").mkdir(parents=True, exist_ok=True)
    write_track(folder / f"mngu0_s1_{package}" / "mngu0_s1_0001.ema", names, rows)
    write_sound(folder / "mngu0_s1_wav_16kHz_1.1.0" / "mngu0_s1_0001.wav", made)
    labels = "separator ;\nnfields 1\n#\n 0.25 26 #\n 0.7 26 a\n 0.9 26 #\n"
    (folder / "mngu0_s1_lab_1.1.1" / "mngu0_s1_0001.lab").write_text(labels)


def test_mngu0(tmp_path):
    write_mngu0(tmp_path, made := make_utterance(), "ema_norm_1.0.1")
    with pytest.raises(InputError, match="z-scored"):
        read_corpus(tmp_path)
    write_mngu0(tmp_path, made)
    [read] = corpus = read_corpus(tmp_path)
    assert read.ema == pytest.approx(made.ema, abs=0.03)
    assert [phone for phone in read.phones if phone.is_speech] == [("a", 0.25, 0.7)]
    assert "z-scored" in corpus.left_out[0].reason
    write_mngu0(tmp_path, made, scale=1)
    with pytest.raises(InputError, match="not in cm"):
        read_corpus(tmp_path)[0]


def test_usc_timit_is_cut_at_its_sentences(tmp_path):
    transcript = (
        "0.00,0.25,sil,,,\n0.25,0.8,w,well,Well, so, yes.,1\n0.8,0.7,x,so,Well, so, yes.,1\n"
        "0.8,1.0,sp,,,\n1.0,1.5,y,yes,Well, so, yes.,1\n1.5,1.7,sil,,,\n"
        "1.7,3.25,n,no,No.,2\n3.25,9.0,sil,,,\n9.0,9.5,m,more,More.,3\n"
    )
    made = dataclasses.replace(make_utterance(frames=300), speaker="f1")
    write_usc_files(tmp_path / "USC-TIMIT/EMA/Data", made, transcript)
    write_usc_files(tmp_path / "USC-TIMIT/EMA/Data", make_utterance("M3"), transcript, kind="mri")
    write_sound(tmp_path / "wav" / "usctimit_ema_f5_461_465.wav", made)
    first, third = corpus = read_corpus(tmp_path)
    assert first.ema == pytest.approx(made.ema[: len(first.ema)], abs=0.05)
    assert first.sentences == (("Well, so, yes.", 0.25, 1.5), ("No.", 1.7, 3.25))
    assert (third.speaker, third.phones, corpus.left_out[0].reason) == (
        "M3",
        (),
        "it has no .mat file",
    )
    prepared = prepare(corpus, FrontEnd(), Data())
    assert prepared.sentences[:2].tolist() == ["well so yes", "no"]
    assert prepared.names[1] == "usctimit_ema_f1_001_005@0001.70s"
    _, start, end, _ = prepared.rows[1]
    assert prepared.frames[start:end, 40:] == pytest.approx(made.ema[170:326], abs=0.05)


def test_one_folder_may_hold_several_corpora(tmp_path):
    made = make_utterance()
    write_corpus(tmp_path / "a", [made])
    write_mocha_files(tmp_path / "b" / "deep", "fsew0_001", made)
    write_mngu0(tmp_path / "c", made)
    write_usc_files(tmp_path, dataclasses.replace(made, speaker="f1"), "0.2,0.7,a,a,A.,1")
    corpus = read_corpus(tmp_path, ["TT_z", "V_z"])
    assert [u.speaker for u in corpus] == ["F01", "F1", "fsew0", "mngu0"]
    assert [u.absent for u in corpus] == [("V_z",), ("V_z",), (), ("V_z",)]
    assert not corpus.left_out
    for utterance in corpus:
        assert utterance.ema[:80, 0] == pytest.approx(made.ema[:80, 5], abs=0.05)
