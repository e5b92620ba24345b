import shutil

import numpy as np
import pytest
import scipy.io

from aai_jax import CHANNELS, InputError, read_corpus
from tests.support.corpora import make_utterance
from tools.hprc_files import write_hprc_file

SIZES = {"F01": (262, 114881, 2.405), "M01": (270, 118400, 2.485)}
MEANS = {
    "F01": "-48.67 -5.27 -34.65 -2.59 -16.38 -8.46 9.09 4.15 5.79 -22.19 -4.46 -24.21",
    "M01": "-40.44 -8.91 -23.61 -11.29 -13.73 -12.22 12.92 0.99 12.39 -25.86 -0.05 -22.32",
}


def test_real_recordings(samples):
    corpus = read_corpus(samples / "hprc")
    assert [utterance.speaker for utterance in corpus] == ["F01", "M01"]
    for utterance in corpus:
        (frames, length, end), means = SIZES[utterance.speaker], MEANS[utterance.speaker]
        assert (utterance.ema.shape, len(utterance.audio)) == ((frames, 12), length)
        assert (utterance.sample_rate, utterance.channels) == (44100, CHANNELS)
        assert utterance.ema.mean(0) == pytest.approx(np.array(means.split(), float), abs=0.01)
        spoken = [phone for phone in utterance.phones if phone.label != "sp"]
        assert (spoken[0].start, spoken[-1].end) == pytest.approx((0.2, end), abs=1e-3)


def _rewrite(path, change):
    scipy.io.savemat(path, {"x": change(scipy.io.loadmat(path)[path.stem])})


def test_sensors_and_fields_are_found_by_name_among_litter(tmp_path):
    made = make_utterance()
    path = write_hprc_file(tmp_path / "deep é" / "er", made)
    fields = ["PHONES", "SIGNAL", "NAME", "SRATE"]
    _rewrite(path, lambda struct: struct[fields].astype([(f, object) for f in fields])[:, ::-1])
    path.rename(path.with_name(path.name.swapcase()))
    for name in ("F01_palate.mat", "._F01_B01_S02_R01_N.mat", ".DS_Store", "notes.mat"):
        path.with_name(name).write_text("litter")
    corpus = read_corpus(tmp_path)
    [read] = corpus
    assert (read.speaker, read.sentence, read.phones) == ("F01", "B01_S01", made.phones)
    assert np.array_equal(read.ema, made.ema)
    assert np.array_equal(read.audio, made.audio)
    assert [entry.name for entry in corpus.left_out] == ["notes.mat"]


def test_other_channels_and_missing_sensors(tmp_path):
    path = write_hprc_file(tmp_path, made := make_utterance())
    _rewrite(path, lambda struct: struct[struct["NAME"] != "ML"])
    ema = read_corpus(tmp_path, ["TT_z", "ML_x"])[0].ema
    assert np.array_equal(ema[:, 0], made.ema[:, 5])
    assert np.isnan(ema[:, 1]).all()
    with pytest.raises(InputError, match="Choose from TR_x"):
        read_corpus(tmp_path, ["nose"])


def test_other_sensor_rates_come_out_at_100_hz(tmp_path):
    path = write_hprc_file(tmp_path, made := make_utterance())

    def at_50_hz(struct):
        struct["SRATE"][0, 1:] = 50
        return struct

    _rewrite(path, at_50_hz)
    assert np.array_equal(read_corpus(tmp_path)[0].ema[::2], made.ema)


@pytest.mark.parametrize("kept", [0, 50, 128, 140, 5000, -1])
def test_a_truncated_file_is_named(tmp_path, kept):
    path = write_hprc_file(tmp_path, make_utterance())
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{path.name} is truncated.*Copy it again"):
        read_corpus(tmp_path)[0]


def test_a_file_in_two_folders_is_refused(tmp_path):
    write_hprc_file(tmp_path, make_utterance())
    shutil.copytree(tmp_path / "F01", tmp_path / "F02")
    with pytest.raises(InputError, match=r"F01/data.*F02/data.*same recording"):
        read_corpus(tmp_path)
