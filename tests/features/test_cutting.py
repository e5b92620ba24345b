import dataclasses

import numpy as np
import pytest

from aai_jax import read_corpus
from aai_jax.config import Data, FrontEnd
from aai_jax.corpus.utterance import Phone
from aai_jax.features.cutting import utterances_of
from aai_jax.features.examples import make_example, sentence_key
from tests.support.corpora import make_utterance


@pytest.mark.parametrize("labels", ["sentences", "phones", "none"])
def test_a_long_recording_falls_into_its_sentences_with_audio_and_ema_in_step(labels):
    parts = list(read_corpus()[1:20:2])
    starts = np.cumsum([0, *(len(part.ema) for part in parts)]) / 100
    phones = [
        [Phone(label, start + a, start + b) for label, a, b in part.phones]
        for part, start in zip(parts, starts, strict=False)
    ]
    spoken = [[phone for phone in own if phone.is_speech] for own in phones]
    sentences = [
        Phone(p.sentence, s[0].start, s[-1].end) for p, s in zip(parts, spoken, strict=True)
    ]
    whole = dataclasses.replace(
        parts[0],
        sentence="",
        audio=np.concatenate([part.audio for part in parts]),
        ema=np.arange(round(starts[-1] * 100), dtype="f4")[:, None].repeat(12, 1),
        phones=tuple(phone for own in phones for phone in own) * (labels != "none"),
        sentences=tuple(sentences) * (labels == "sentences"),
        curated=False,
    )
    pieces, end = utterances_of(whole), 0
    for piece, sentence in zip(pieces, sentences, strict=True):
        first, last = int(piece.ema[0, 0]), int(piece.ema[-1, 0]) + 1
        assert end <= first <= sentence.start * 100 < sentence.end * 100 <= last
        assert np.array_equal(piece.audio, whole.audio[first * 160 : last * 160])
        assert piece.sentence == sentence.label * (labels == "sentences")
        if own := [phone for phone in piece.phones if phone.is_speech]:
            assert own[0].start == pytest.approx(sentence.start - first / 100)
        end = last
    assert len({sentence_key(piece) for piece in pieces}) == len(parts)


def test_targets_are_low_passed_at_20_hz_with_no_shift():
    made = make_utterance(frames=100)
    times = np.arange(len(made.ema))[:, None] / 100
    gains = {5: 1, 20: 0.5, 30: 0}  # A Butterworth filter, applied twice.
    ema = np.sin(2 * np.pi * times * np.resize([*gains], 12)).astype("f4")
    example = make_example(dataclasses.replace(made, ema=ema, curated=False), FrontEnd(), Data())
    wanted = ema[25:126] * np.resize([*gains.values()], 12)
    assert example.frames[example.start : example.end, 40:] == pytest.approx(wanted, abs=0.005)
