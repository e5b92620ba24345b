"""Faults planted in the bundled corpus are named, and sound recordings raise no alarm."""

import dataclasses
import functools
import itertools

import numpy as np
import pytest

from aai_jax import CHANNELS, InputError, read_corpus
from aai_jax.checks import layout
from aai_jax.checks.review import fit_to_train, review
from aai_jax.config import Data, FrontEnd
from aai_jax.features.preparation import prepare
from aai_jax.protocol.channels import SENSORS
from tests.support.labs import AG501_DESCRIPTION, described_copy

RNG = np.random.default_rng(0)
TT, LIPS_AND_JAW = [4, 5], slice(6, None)


def reviewed(corpus):
    return review(corpus, prepare(corpus, FrontEnd(), Data()))


@functools.cache
def clean():
    """Half of one speaker, with the corpus that it is from."""
    corpus = read_corpus()[400:450]
    return corpus, list(corpus)


def planted(change, places, label):
    corpus, utterances = clean()
    changed = [change(u, at) if at in places else u for at, u in enumerate(utterances)]
    recordings = [
        r._replace(read=lambda u=u: u, reading=label)
        for r, u in zip(corpus.recordings, changed, strict=True)
    ]
    return dataclasses.replace(corpus, recordings=recordings)


def on_ema(function):
    def change(utterance, at):
        ema = utterance.ema.copy()
        changed = function(ema, at)
        return dataclasses.replace(utterance, ema=ema if changed is None else changed.astype("f4"))

    return change


def on_audio(function):
    return lambda u, at: dataclasses.replace(u, audio=function(u.audio).astype("f4"))


def put(where, value):
    return on_ema(lambda ema, at: ema.__setitem__(where, value(ema[where])))


def resting(tracks):
    return tracks.mean(0) + RNG.normal(0, 0.03, tracks.shape)


def wandering(tracks):
    walk = np.cumsum(RNG.normal(0, 0.5, tracks.shape), axis=0)
    return tracks.mean(0) + walk - walk.mean(0)


def turned(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return on_ema(lambda ema, at: (ema.reshape(-1, 2) @ [[cos, sin], [-sin, cos]]).reshape(-1, 12))


def swaying(ema, at):
    times = np.arange(len(ema))[:, None] / 100 + 3 * at
    return ema + np.tile(4 * np.sin(2 * np.pi * times * [0.13, 0.21]), 6)


def another_sentence(ema, at):
    other = clean()[1][at - 7].ema[::-1]
    return np.concatenate([other, other[::-1], other])[: len(ema)]


SWAP = on_ema(lambda ema, at: ema[:, [0, 1, 4, 5, 2, 3, *range(6, 12)]])
ONE_FILE = {
    "TT is flat": put(np.s_[:, TT], resting),
    "TT does not move": put(np.s_[:, TT], lambda tracks: tracks[0]),
    "TT seems detached": put(np.s_[:, TT], lambda tracks: tracks - np.array([0, 18])),
    "TT is missing for 0.30 s": put(np.s_[60:90, TT], lambda tracks: np.nan),
    "TT jumps": put(np.s_[70:73, 5], lambda track: track + 10),
    "TB and TT are swapped": SWAP,
    "taken for millimetres": on_ema(lambda ema, at: ema / 10),
    "bite-plane": put(np.s_[:], resting),
    "only the tongue moves, as in a palate trace": put(np.s_[:, LIPS_AND_JAW], resting),
    "steady noise": on_audio(lambda audio: RNG.normal(0, 1e-3, len(audio))),
    "silent": on_audio(np.zeros_like),
    "clipped": on_audio(lambda audio: (6 * audio / np.abs(audio).max()).clip(-1, 1)),
    "offset against the EMA by -0.15": on_ema(lambda ema, at: np.roll(ema, 15, axis=0)),
}
ONE_SPEAKER = {
    "TT is flat": put(np.s_[:, TT], lambda tracks: resting(0 * tracks) + np.array([-15, 7])),
    "TT seems detached": put(np.s_[:, TT], wandering),
    "TT lies": put(np.s_[:, TT], lambda tracks: tracks - np.array([0, 50])),
    "TB and TT are swapped": SWAP,
    "x is mirrored": on_ema(lambda ema, at: ema * np.tile([-1, 1], 6)),
    "z is mirrored": on_ema(lambda ema, at: ema * np.tile([1, -1], 6)),
    "centimetres": on_ema(lambda ema, at: ema / 10),
    "z-scored": on_ema(lambda ema, at: (ema - ema[20:-15].mean(0)) / ema[20:-15].std(0)),
    "uncorrected head movement": on_ema(swaying),
    "lips too high": turned(30),
    "lips too low": turned(-30),
    "0.12 s late. Add 0.12": on_ema(lambda ema, at: np.roll(ema, -12, axis=0)),
    "0.30 s early": on_ema(lambda ema, at: np.roll(ema, 30, axis=0)),
    "does not follow the EMA": on_ema(another_sentence),
}


def test_the_bundled_corpus_raises_no_alarm():
    result = reviewed(read_corpus())
    assert (result.findings, result.prepared.left_out, len(result.sittings)) == ([], (), 8)


@pytest.mark.parametrize("sample", ["hprc", "mocha", "mocha_ascii", "ag501"])
def test_real_recordings_raise_no_alarm(samples, tmp_path, sample):
    folder = samples / sample
    if sample == "ag501":
        folder = described_copy(folder, tmp_path, AG501_DESCRIPTION)
    result = reviewed(read_corpus(folder))
    assert (result.findings, result.prepared.left_out) == ([], ())


def test_each_faulty_file_is_left_out_by_name():
    changes = dict(zip(range(1, 50, 3), ONE_FILE.values(), strict=False))
    corpus = planted(lambda u, at: changes[at](u, at), changes, "files")
    result = reviewed(corpus)
    reasons = dict(result.prepared.left_out)
    assert not result.findings
    assert reasons.keys() == {corpus.recordings[at].name for at in changes}
    for at, reason in zip(changes, ONE_FILE, strict=True):
        assert reason in reasons[corpus.recordings[at].name]
    assert not reasons.keys() & {*result.prepared.names}


@pytest.mark.parametrize("text", ONE_SPEAKER)
def test_a_speakers_fault_stops_training_unless_it_is_accepted(text):
    corpus = planted(ONE_SPEAKER[text], range(50), text)
    prepared = prepare(corpus, FrontEnd(), Data())
    [finding] = review(corpus, prepared).grave
    with pytest.raises(InputError, match=f"^m1: .*{text}"):
        fit_to_train(corpus, prepared, print)
    accepting = dataclasses.replace(corpus, accepted=frozenset({(finding.fault.check, "m1")}))
    assert finding.fault.check not in [f.fault.check for f in review(accepting, prepared).grave]


def test_speech_in_hiss_is_still_speech():
    hiss = on_audio(lambda audio: audio + RNG.normal(0, audio.std() / 3, len(audio)))
    result = reviewed(planted(hiss, range(50), "hiss"))
    assert (result.findings, result.prepared.left_out) == ([], ())


def test_a_sensor_that_comes_off_for_good_stops_training():
    corpus = planted(ONE_FILE["TT seems detached"], range(30, 50), "for good")
    [finding] = reviewed(corpus).grave
    assert corpus.recordings[30].name in finding.fault.text
    assert "TT seems detached" in finding.fault.text


def test_slight_faults_only_warn():
    def change(utterance, at):
        ema = utterance.ema + (np.array(CHANNELS) == "UL_z") * at / 5
        ema[50 : 50 + 4 * (at == 3), 0] = np.nan
        return dataclasses.replace(utterance, ema=ema.astype("f4"), sentence="")

    corpus, warnings = planted(change, range(50), "slight"), []
    assert (
        len(fit_to_train(corpus, prepare(corpus, FrontEnd(), Data()), warnings.append).names) == 50
    )
    expected = [f"interpolated in {corpus.recordings[3].name}", "UL drifts by 5 mm", "no prompt"]
    for warning, text in zip(warnings, expected, strict=True):
        assert text in warning


def _assert_every_mistake_is_explained(points):
    assert layout.layout_fault(points) is None
    for a, b in itertools.combinations(points, 2):
        fault = layout.layout_fault(points | {a: points[b], b: points[a]})
        assert fault.text == f"{a} and {b} are swapped"
    for text, undo in layout.MIRRORS.items():
        mirrored = {name: undo(undo(undo(point))) for name, point in points.items()}
        assert layout.layout_fault(mirrored).text == text


def _mean_points(utterances):
    means = np.concatenate([utterance.ema for utterance in utterances]).mean(0)
    return layout.points_of(SENSORS, means.reshape(-1, 2))


def test_every_swap_and_mirror_of_a_simulated_mouth():
    _assert_every_mistake_is_explained(_mean_points(clean()[1]))


def test_every_swap_and_mirror_of_real_mouths(samples, tmp_path):
    own = described_copy(samples / "ag501", tmp_path, AG501_DESCRIPTION)
    for utterance in read_corpus([samples / "hprc", samples / "mocha", own]):
        _assert_every_mistake_is_explained(_mean_points([utterance]))
