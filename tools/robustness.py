"""Measures what moves a model's output, and how its spread relates to its error.

python -m tools.robustness MODEL DATA: docs/inverting.md gives the figures for the bundled run.
"""

import argparse
import collections
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.signal
import scipy.stats
import soxr

from aai_jax import load_model, read_corpus
from aai_jax.corpus.utterance import Utterance
from aai_jax.inference.model import Model

Variant = tuple[str, np.ndarray, int, float]  # Its kind, audio, rate, and delay in seconds.


def _variants(audio: np.ndarray, rate: int, rng: np.random.Generator) -> Iterator[Variant]:
    for other in (16000, 44100, 48000):
        resampled = soxr.resample(audio, rate, other, "VHQ")
        yield "16, 44.1 or 48 kHz, int16", np.round(resampled * 2**15).astype("i2"), other, 0
    yield "20 dB quieter", audio / 10, rate, 0
    yield "20 dB quieter, int16", np.round(audio / 10 * 2**15).astype("i2"), rate, 0
    yield "5 s of silence around", np.pad(audio, 5 * rate), rate, 5
    for seconds in (0.2, 0.537, 3, 30):
        samples, pole = int(seconds * rate), rng.choice([0, 0.9, 0.99])
        noise = scipy.signal.lfilter([1], [1, -pole], rng.standard_normal((2, samples)))
        noise *= audio.std() / noise.std() * 10 ** (-rng.uniform(25, 70) / 20)
        yield "room noise around", np.r_[noise[0], audio, noise[1]], rate, samples / rate
    yield "8 kHz, forced", soxr.resample(audio, rate, 8000), 8000, 0


def changes(model: Model, utterances: Sequence[Utterance]) -> None:
    found, rng = collections.defaultdict(list), np.random.default_rng(0)
    for utterance in utterances:
        audio, rate = utterance.audio * (0.5 / np.abs(utterance.audio).max()), utterance.sample_rate
        plain = model.invert(audio, rate)
        for kind, changed, own_rate, delay in _variants(audio, rate, rng):
            other = model.invert(changed, own_rate, force=own_rate == 8000)
            tracks = np.c_[other.positions, other.valid].T
            *moved, valid = (np.interp(plain.times + delay, other.times, t) for t in tracks)
            error = (np.transpose(moved) - plain.positions)[plain.valid & (valid == 1)]
            found[kind].append(np.sqrt(np.mean(error**2)))
    for kind, values in found.items():
        print(f"{kind}: mean {np.mean(values):.3f}, worst {np.max(values):.3f} mm RMS")


def joining(model: Model, utterances: Sequence[Utterance]) -> None:
    apart = [model.invert(u.audio, u.sample_rate) for u in utterances]
    sounds = [soxr.resample(u.audio, u.sample_rate, 16000) for u in utterances]

    def score(tracks: Sequence[np.ndarray], spans: Sequence[np.ndarray]) -> float:
        pairs = zip(tracks, utterances, spans, strict=True)
        return np.nanmean([scipy.stats.pearsonr(t, u.ema[s])[0] for t, u, s in pairs]).item()

    speech = [np.flatnonzero(r.valid[: len(u.ema)]) for r, u in zip(apart, utterances, strict=True)]
    alone = [result.positions[frames] for result, frames in zip(apart, speech, strict=True)]
    print(f"apart: PCC {score(alone, speech):.3f}")
    whole = [(0, len(sound) // 160) for sound in sounds]
    for title, kept in [("joined", whole), ("no pauses", [(s[0], s[-1] + 1) for s in speech])]:
        parts = [sound[160 * a : 160 * b] for sound, (a, b) in zip(sounds, kept, strict=True)]
        joined = model.invert(np.concatenate(parts), 16000).positions
        starts = np.cumsum([0, *map(len, parts)]) // 160
        tracks = [joined[s + at - a] for s, at, (a, _) in zip(speech, starts, kept, strict=False)]
        print(f"{title}: PCC {score(tracks, speech):.3f}")


def spread(model: Model, utterances: Sequence[Utterance]) -> None:
    """Only speakers that no fold was trained on tell what it means."""
    errors, spreads = collections.defaultdict(list), collections.defaultdict(list)
    for u in utterances:
        if u.speaker not in model.description.training_speakers:
            result = model.invert(u.audio, u.sample_rate, spread=True)
            frames = np.flatnonzero(result.valid[: len(u.ema)])
            errors[u.speaker].append(result.positions[frames] - u.ema[frames])
            spreads[u.speaker].append(result.spread[frames])
    if errors:
        error = np.concatenate([(e := np.concatenate(own)) - e.mean(0) for own in errors.values()])
        deviation = np.concatenate([np.concatenate(own) for own in spreads.values()])
        ranks = [scipy.stats.spearmanr(*p)[0] for p in zip(abs(error.T), deviation.T, strict=True)]
        print(f"rank correlation of spread and error, within a channel: {np.mean(ranks):.2f}")
        for fifth, frames in enumerate(np.array_split(deviation.argsort(axis=0), 5), 1):
            rms = [
                np.sqrt(np.mean(np.take_along_axis(v, frames, 0) ** 2)) for v in (deviation, error)
            ]
            print(f"fifth {fifth}: spread {rms[0]:.2f}, error {rms[1]:.2f} mm RMS")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", nargs="+")
    parser.add_argument("--utterances", type=int, default=40, help="about how many to take")
    flags = parser.parse_args()
    model = load_model(flags.model)
    corpus = read_corpus(flags.data).with_channels(model.description.channels)
    utterances = list(corpus[:: max(len(corpus) // flags.utterances, 1)])
    for measurement in (changes, joining, spread):
        measurement(model, utterances)


if __name__ == "__main__":
    main()
