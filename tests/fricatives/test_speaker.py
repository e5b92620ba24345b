import dataclasses
from pathlib import Path

import numpy as np

from aai_jax import read_corpus
from aai_jax.fricatives.speaker import read_speaker
from aai_jax.fricatives.study import sentence_folds
from tests.support.fricatives import corpus_of, utterances_by


def read(utterances, span=60):
    return read_speaker(corpus_of(Path(), utterances).recordings, span)


def test_the_real_utterance_gives_its_labelled_frames(samples):
    corpus = read_corpus(samples / "mocha")
    speaker, ema = read_speaker(corpus.recordings, 60)[0], corpus[0].ema
    tip = np.r_[35:42, 50:61, 68:75, 92:98, 142:167]  # dh s z z s
    for sensor, frames, columns in (("LL", np.r_[111:118], [8, 9]), ("TT", tip, [4, 5])):
        expected = ema[frames][:, columns] - ema[35:167, columns].mean(axis=0)
        np.testing.assert_allclose(
            speaker.targets[sensor][speaker.frames_of(sensor)], expected, atol=1e-4
        )


def test_slow_drift_is_removed():
    steady = utterances_by("m1")
    drifting = [dataclasses.replace(u, ema=u.ema + 0.25 * n) for n, u in enumerate(steady)]

    def left_over(span):
        before, after = (read(own, span)[0].targets["TT"] for own in (steady, drifting))
        return np.std(after - before)

    assert left_over(span=9) < 0.4
    assert left_over(span=40) > 2.5


def test_gaps_lose_only_their_frames_and_unlabelled_utterances_are_listed():
    good, gappy, unlabelled, skipped = utterances_by("m1")[:4]
    gappy = dataclasses.replace(gappy, ema=gappy.ema * np.where(np.arange(12) == 4, np.nan, 1))
    corpus = corpus_of(Path(), [good, gappy, dataclasses.replace(unlabelled, phones=()), skipped])
    speaker, left_out = read_speaker(corpus.recordings, 60, {skipped.name})
    assert (speaker.utterances, left_out) == (2, [(unlabelled.name, "it has no phone labels")])
    assert len(speaker.frames_of("TT")) == len(read([good])[0].frames_of("TT")) > 0


def test_all_readings_of_a_sentence_share_a_fold():
    speaker = read(utterances_by("m1"))[0]
    folds = sentence_folds(speaker, 5)
    assert len(set(zip(speaker.sentences, folds, strict=True))) == len(set(speaker.sentences)) == 20
    assert set(folds[speaker.frames_of("LL")]) == set(range(5))
