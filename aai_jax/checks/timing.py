"""Is the audio in step with the EMA? They predict each other best at the true offset.

Changes of the low cepstra and of the positions are whitened. The squared size of their
cross-covariance at a lag is then the sum of the squared canonical correlations.
"""

import functools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from aai_jax.checks.findings import Fault, Sitting
from aai_jax.protocol.channels import FRAME_RATE, TONGUE_SENSORS

Series = Float[np.ndarray, "frame column"]

CEPSTRA = 13
CHANGE_FRAMES = 4
LAGS = np.arange(-FRAME_RATE, FRAME_RATE + 1)  # By how many frames the audio is late.
OFFSET_FRAMES = 4, 7  # To warn, and to stop. Movement leads its sound by a frame or two.
FEWEST_FRAMES, FEWEST_TO_JUDGE_ALL = 15 * FRAME_RATE, 60 * FRAME_RATE
ENOUGH_FRAMES = 120 * FRAME_RATE
CLEAR_GAIN, RELATED_GAIN = 1.1, 4  # Of the best lag: over no lag, and over the median lag.
OWN_GAIN, OWN_SCORE = 3, 0.7  # Against the utterance's score in step, and the sitting's usual one.
SHORTEST_FRAMES = 100
LOOSE_SHARE = 0.08  # Of how well the audio explains the other sensors.


def _whitener(series: Series) -> Float[np.ndarray, "column column"]:
    variances, axes = np.linalg.eigh(series.T @ series / len(series))
    return axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-12)


class Timing:
    def __init__(self, sitting: Sitting) -> None:
        self._sitting = sitting
        every = max(1, sitting.prepared.lengths[sitting.utterances].sum() // ENOUGH_FRAMES)
        self._pairs = list(map(self._changes, sitting.utterances[::every]))
        self._frames = sum(len(heard) for heard, _ in self._pairs)

    def _changes(self, utterance: int) -> tuple[Series, Series]:
        prepared = self._sitting.prepared
        first, *_, last = prepared.rows[utterance]
        frames = np.asarray(prepared.frames[first:last])
        changes = frames[CHANGE_FRAMES:] - frames[:-CHANGE_FRAMES]
        moved = changes[:, prepared.coefficients + self._sitting.columns.ravel()]
        return changes[:, : min(CEPSTRA, prepared.coefficients)], moved

    @functools.cached_property
    def _fit(self) -> tuple[Float[np.ndarray, " lag"], Float[np.ndarray, "lag cepstrum channel"]]:
        """The strength at each lag, and the map that weighs a cepstrum against a channel there."""
        sides, reach = list(zip(*self._pairs, strict=True)), LAGS[-1]
        first, second = (_whitener(np.concatenate(side)) for side in sides)
        # Zeros between the utterances keep each from meeting its neighbour.
        heard, moved = (
            np.concatenate([np.pad(s, ((reach, 0), (0, 0))) for s in side]) for side in sides
        )
        heard = np.pad(heard, ((0, reach), (0, 0)))
        products = np.stack(
            [heard[reach + lag :][: len(moved) - reach].T @ moved[reach:] for lag in LAGS]
        )
        white = first.T @ products @ second / self._frames
        return np.square(white).sum(axis=(1, 2)), first @ white @ second.T

    def sitting_fault(self) -> Fault | None:
        if self._frames < FEWEST_FRAMES:
            return None
        strength = self._fit[0]
        lag = LAGS[strength.argmax()]
        if strength.max() < RELATED_GAIN * np.median(strength):
            text = (
                "the audio does not follow the EMA at any offset up to 1 s. Check that files of "
                "one name belong together, and that both start at the same moment"
            )
            return Fault("offset", text) if self._frames > FEWEST_TO_JUDGE_ALL else None
        if abs(lag) < OFFSET_FRAMES[0] or strength.max() < CLEAR_GAIN * strength[LAGS == 0]:
            return None
        text = (
            f"the audio is offset against the EMA: about {abs(lag) / FRAME_RATE:.2f} s "
            f"{'late' if lag > 0 else 'early'}. Add {lag / FRAME_RATE:.2f} to audio_delay"
        )
        return Fault("offset", text, bool(abs(lag) >= OFFSET_FRAMES[1]))

    def loose_sensors(self) -> Iterator[Fault]:
        """A sensor on the tongue can be heard, and one that has come loose cannot."""
        if self._frames < FEWEST_TO_JUDGE_ALL or len(self._sitting.sensors) < 3:
            return
        heard, moved = (np.concatenate(side) for side in zip(*self._pairs, strict=True))
        covariances = _whitener(heard).T @ heard.T @ moved / len(heard)
        explained = np.square(covariances).sum(axis=0) / (np.square(moved).mean(axis=0) + 1e-12)
        shares = explained.reshape(-1, 2).max(axis=1)
        for sensor, share in zip(self._sitting.sensors, shares, strict=True):
            if sensor in TONGUE_SENSORS and share < LOOSE_SHARE * np.median(shares):
                text = (
                    f"sensor {sensor} seems detached, as its movement has nothing to do with the "
                    "audio. Correct it in sensors, or remove it"
                )
                yield Fault("detached", text)

    def _scores(
        self, utterance: int, weights: Float[np.ndarray, "_ _"]
    ) -> Float[np.ndarray, " lag"]:
        heard, moved = self._changes(utterance)
        size = 1 << int(len(heard) + LAGS[-1]).bit_length()
        first, second = (np.fft.rfft(series, size, axis=0) for series in (heard @ weights, moved))
        return np.fft.irfft((first * second.conj()).sum(axis=1), size)[LAGS] / len(heard)

    def utterance_faults(self) -> Iterator[tuple[int, Fault]]:
        """Those that fit well at some other offset than the rest, and badly at theirs."""
        if self._frames < FEWEST_TO_JUDGE_ALL:
            return
        strength, maps = self._fit
        usual, utterances = strength.argmax(), self._sitting.utterances
        scores = np.stack([self._scores(utterance, maps[usual]) for utterance in utterances])
        best, lags = scores.max(axis=1), scores.argmax(axis=1) - usual
        shifted = (best > OWN_GAIN * scores[:, usual]) & (best > OWN_SCORE * np.median(best))
        long = self._sitting.prepared.lengths[utterances] >= SHORTEST_FRAMES
        for at in np.flatnonzero(shifted & long & (np.abs(lags) >= OFFSET_FRAMES[1])).tolist():
            text = f"its audio is offset against the EMA by {lags[at] / FRAME_RATE:+.2f} s"
            yield at, Fault("offset", text)
