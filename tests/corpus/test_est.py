import numpy as np
import pytest

from aai_jax import InputError
from aai_jax.corpus.est import read_track
from tools.mocha_files import write_track

ROWS = np.array([[0.0, 1, 1.5, -2], [0.5, 0, 7, 7], [1.0, 1, 3, 4.25]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.ema"


@pytest.mark.parametrize("encoding", ["01", "10", "ascii"])
def test_every_encoding_gives_the_same_track(path, encoding):
    write_track(path, ["a_x", "a_y"], ROWS, encoding)
    track = read_track(path)
    assert track.names == ("a_x", "a_y")
    np.testing.assert_array_equal(track.times, [0, 0.5, 1])
    np.testing.assert_array_equal(track.values, [[1.5, -2], [np.nan, np.nan], [3, 4.25]])


@pytest.mark.parametrize("headed", [True, False])
def test_text_saved_on_windows_reads_the_same(path, headed):
    write_track(path, ["a_x", "a_y"], ROWS, "ascii")
    expected, text = read_track(path), path.read_text()
    text = text if headed else text.partition("EST_Header_End\n")[2]
    path.write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    track = read_track(path)
    assert track.names == (expected.names if headed else ())
    np.testing.assert_array_equal(track.values, expected.values)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-5], "claims 3 rows of 4 values, and it holds 10"),
        (lambda content: content.replace(b"Frames 3", b"Frames 9999999999999"), "claims"),
        (lambda content: content.replace(b"Order 01", b"Order 2"), "ByteOrder"),
        (lambda content: content.replace(b"NumChannels", b"Other"), "no NumChannels"),
        (lambda content: content[:40], "no end"),
        (lambda content: b"", "under two rows"),
        (lambda content: b"1 1 5\n0 1 5\n", "do not rise"),
        (lambda content: bytes(range(256)), "not an EST track"),
    ],
)
def test_damage_is_named(path, damage, cause):
    write_track(path, ["a_x", "a_y"], ROWS)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"a.ema.*{cause}"):
        read_track(path)
