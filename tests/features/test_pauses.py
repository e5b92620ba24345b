import itertools

import numpy as np
import pytest
import soundfile

from aai_jax.config import FrontEnd
from aai_jax.features import front_end, pauses
from aai_jax.features.tract import tract_variables
from tests.support.speech import sentence


def test_powers_in_blocks_equal_those_of_the_whole():
    for length in (1600, 79999, 80000, 80001, 200123):
        audio = np.random.default_rng(length).standard_normal(length, "f4")
        assert np.array_equal(pauses.measure(audio), front_end.frame_powers(audio))


def test_each_of_many_sentences_is_trimmed_as_in_training():
    parts = [sentence(number) * gain for number, gain in enumerate([1, 0.1, 1, 0.3, 1])]
    starts = np.cumsum([0, *map(len, parts)]) // 160
    wanted = [front_end.analyse(part, 16000, FrontEnd())[1:] for part in parts]
    found = pauses.pieces(np.concatenate(parts), 16000)
    assert np.array(found) == pytest.approx(wanted + starts[:-1, None], abs=2)


@pytest.mark.parametrize("seconds", [0.3, 2, 40])
@pytest.mark.parametrize("rumble", [False, True])
@pytest.mark.parametrize("level", [0.05, 3e-4])
def test_surrounding_noise_does_not_move_the_edges(seconds, rumble, level):
    noise = np.random.default_rng(1).standard_normal(int(16000 * seconds))
    noise = np.convolve(noise, 0.97 ** np.arange(200), "same") if rumble else noise
    noise *= level * sentence().std() / noise.std()
    [found] = pauses.pieces(np.r_[noise, sentence(), noise], 16000)
    [alone] = pauses.pieces(sentence(), 16000)
    assert np.subtract(found, 100 * seconds) == pytest.approx(alone, abs=4)


def test_muffled_speech_is_found_within_hiss():
    muffled = np.convolve(sentence(), 0.95 ** np.arange(100), "same")
    hiss = np.random.default_rng(0).normal(0, 0.1 * muffled.std(), 480000)
    [found] = pauses.pieces(np.r_[hiss, muffled, hiss], 16000)
    assert np.subtract(found, 3000) == pytest.approx(pauses.pieces(muffled, 16000)[0], abs=10)


def test_speech_without_pauses_is_cut_into_touching_pieces():
    found = pauses.pieces(np.concatenate([sentence(n)[3200:-2400] for n in range(14)]), 16000)
    assert len(found) > 2
    assert all(100 < piece.length <= pauses.LONGEST_PIECE for piece in found)
    assert sum(a.end == b.start for a, b in itertools.pairwise(found)) >= 2
    assert sum(piece.length for piece in found) > 0.98 * found[-1].end


def test_noises_before_a_real_sentence_are_not_speech(samples):
    [found] = pauses.pieces(*soundfile.read(samples / "ag501" / "0023.wav"))
    assert found == pytest.approx((147, 310), abs=5)


def test_tract_variables_have_their_closed_forms():
    channels = "TT_x", "TT_z", "UL_x", "UL_z", "LL_x", "LL_z"
    positions = np.array([[0, 0, 3, 4, 0, 0], [2, 9, 3, 4, 3, 2], [13, 6, 3, 4, 9, 4]], float)
    palate = np.array([[10, 10], [-10, 10]], float)
    found = tract_variables(positions, channels, np.ones(3, bool), palate)
    wanted = {"LA": [5, 2, 6], "LP": [-3, 0, 6], "TTCL": [2, 0, -11], "TTCD": [10, 1, 5]}
    assert {name: track.tolist() for name, track in found.items()} == wanted
