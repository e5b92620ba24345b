import numpy as np
import pytest

from aai_jax import CHANNELS, InputError
from aai_jax.corpus import mocha
from tests.support.corpora import make_utterance
from tools.mocha_files import write_mocha_files

# Means over fsew0_001, with x forward.
MEANS = [-47.54, -6.43, -29.47, -9.01, -11.46, -11.89, 9.62, 4.09, 11.78, -18.73, -0.70, -20.72]


def opened(folder):
    return mocha.open_corpus(folder, sorted(folder.rglob("*.*")), CHANNELS)


@pytest.mark.parametrize("copy", ["mocha", "mocha_ascii"])
def test_the_real_utterance_in_both_encodings(samples, copy):
    corpus = opened(samples / copy)
    [utterance] = corpus
    coils, times, positions = mocha.read_sensors(corpus.recordings[0].files[0])
    order = [coils.index(coil) for coil in ("td", "tb", "tt", "ul", "ll", "li")]
    np.testing.assert_allclose((positions.mean(0)[order] * [-1, 1]).ravel(), MEANS, atol=0.005)
    np.testing.assert_allclose(times, np.arange(966) / 500, atol=1e-6)
    np.testing.assert_allclose(utterance.ema.mean(0), MEANS, atol=0.02)
    assert (utterance.speaker, utterance.ema.shape) == ("fsew0", (194, 12))
    assert (len(utterance.audio), utterance.sample_rate) == (35495, 16000)
    spoken = [phone for phone in utterance.phones if phone.label not in ("sil", "breath")]
    assert (len(utterance.phones), spoken[0].start, spoken[-1].end) == (18, 0.35, 1.67)


@pytest.mark.parametrize("encoding", ["01", "10", "ascii"])
def test_an_utterance_comes_back_unshifted(tmp_path, encoding):
    written = make_utterance()
    write_mocha_files(tmp_path / "deep" / "er", "FSEW0_007", written, encoding)
    [read] = opened(tmp_path)
    assert (read.speaker, read.name) == ("fsew0", "fsew0_007")
    np.testing.assert_allclose(read.ema, written.ema, atol=0.03)
    np.testing.assert_allclose(read.audio, written.audio, atol=1e-4)
    assert read.phones[1] == written.phones[1]


def test_corrupt_and_incomplete_utterances_are_listed(tmp_path):
    for name in ("msak0_117", "msak0_118", "msak0_119", "msak0_268", "fsew0_118"):
        write_mocha_files(tmp_path, name, make_utterance())
    (tmp_path / "msak0_119.wav").unlink()
    (tmp_path / "msak0_117.lab").unlink()
    corpus = opened(tmp_path)
    assert [(u.name, len(u.phones)) for u in corpus] == [("fsew0_118", 3), ("msak0_117", 0)]
    assert dict(corpus.left_out) == {
        "msak0_118": "it is known to be corrupt in MOCHA-TIMIT",
        "msak0_119": "it has no .wav file",
        "msak0_268": "it is known to be corrupt in MOCHA-TIMIT",
    }


def test_two_copies_are_refused(tmp_path):
    for version in ("v1.0", "v1.1"):
        write_mocha_files(tmp_path / version, "fsew0_001", make_utterance())
    with pytest.raises(InputError, match="two places"):
        opened(tmp_path)


@pytest.mark.parametrize("suffix", mocha.SUFFIXES)
def test_a_damaged_file_is_named(tmp_path, suffix):
    write_mocha_files(tmp_path, "fsew0_001", make_utterance())
    (tmp_path / f"fsew0_001{suffix}").write_text("0 1 2 3\n1 x\n")
    with pytest.raises(InputError, match=f"fsew0_001{suffix}"):
        opened(tmp_path)[0]
