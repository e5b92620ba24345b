import numpy as np
import pytest

from aai_jax import CHANNELS, InputError, read_corpus
from aai_jax.corpus import simulated
from tests.support.corpora import make_utterances


@pytest.fixture(scope="module")
def bundled():
    return list(read_corpus("bundled"))


def test_the_bundled_corpus_is_small_and_whole(bundled):
    assert sum(path.stat().st_size for path in simulated.BUNDLED.iterdir()) <= 10e6
    assert read_corpus("bundled").simulated
    assert (len(bundled), len({utterance.speaker for utterance in bundled})) == (800, 8)
    for utterance in bundled:
        assert len(utterance.audio) == 160 * len(utterance.ema)
        assert utterance.phones[-1].end == pytest.approx(len(utterance.ema) / 100, abs=0.02)
        mean = dict(zip(CHANNELS, utterance.ema.mean(0), strict=True))
        assert mean["TR_x"] < mean["TB_x"] < mean["TT_x"] < mean["UL_x"]
        assert mean["UL_z"] > mean["LL_z"]


def test_labels_audio_and_ema_agree_on_when_the_lips_close(bundled):
    apertures, levels = [], []
    for utterance in bundled:
        aperture = utterance.ema[:, 7] - utterance.ema[:, 9]
        level = utterance.audio.reshape(-1, 160).std(1)
        for phone in (phone for phone in utterance.phones if phone.label == "P"):
            middle = round(50 * (phone.start + phone.end))
            apertures.append(np.mean(aperture < aperture[middle]))
            # The burst comes at the middle of the label.
            levels.append(level[middle - 1] / utterance.audio.std())
    assert len(apertures) > 100
    assert np.median(apertures) < 0.1
    assert np.median(levels) < 0.1


def test_a_written_corpus_reads_back(tmp_path):
    made = make_utterances(sentences=2)
    simulated.write_corpus(tmp_path, [made[:4], made[4:]], seed=0)
    for read, wanted in zip(read_corpus(tmp_path), made, strict=True):
        assert (read.name, read.sentence) == (wanted.name, wanted.sentence)
        assert np.abs(read.ema - wanted.ema).max() <= 0.0251
        assert np.corrcoef(read.audio, wanted.audio)[0, 1] > 0.95
    (tmp_path / "reel000.ogg").write_bytes((tmp_path / "reel000.ogg").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"reel000\.ogg.*damaged"):
        read_corpus(tmp_path)[0]
