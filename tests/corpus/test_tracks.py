import numpy as np
import pytest

from aai_jax.corpus.tracks import at_frame_rate


def _movement(times):
    return np.stack([5 * np.sin(2 * np.pi * 7 * times), 20 + times], axis=1)


@pytest.mark.parametrize("rate", [100, 100.08, 145.6, 200, 250, 400.37, 500, 1250])
def test_any_rate_comes_out_at_100_hz_with_no_shift_or_alias(rate):
    times = np.arange(int(2 * rate)) / rate
    hum = (rate > 190) * np.sin(2 * np.pi * 70 * times)[:, None]
    frames = at_frame_rate(times, _movement(times) + hum)
    assert len(frames) in (199, 200)
    assert frames[15:185] == pytest.approx(_movement(np.arange(15, 185) / 100), abs=0.06)


def test_gaps_stay_gaps_and_lost_rows_shift_nothing():
    times = np.delete(0.03 + np.arange(400) / 200, [50, *range(195, 234)])
    values = np.c_[_movement(times), np.full(len(times), np.nan)]
    values[(times > 0.502) & (times < 0.598), 1] = -3.7e28
    frames = at_frame_rate(times, values)
    lost = [0, 1, 2, *range(101, 120)]
    assert np.flatnonzero(np.isnan(frames[:, 0])).tolist() == lost
    assert np.flatnonzero(np.isnan(frames[:, 1])).tolist() == sorted([*lost, *range(51, 60)])
    assert np.isnan(frames[:, 2]).all()
    assert frames[140:190, :2] == pytest.approx(_movement(np.arange(140, 190) / 100), abs=0.02)


def test_a_long_recording_goes_column_by_column_to_the_same_result(monkeypatch):
    times = np.arange(500) / 250
    wanted = at_frame_rate(times, _movement(times))
    monkeypatch.setattr("aai_jax.corpus.tracks.MOST_AT_ONCE", 10)
    assert at_frame_rate(times, _movement(times)) == pytest.approx(wanted, abs=1e-6)
