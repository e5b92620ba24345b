"""One simulated recording at a time, kept on disk so that a long synthesis can be resumed."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from tools.simulator import sentences, speakers, synthesis

SPEAKING_RATES = {"N": 1.0, "F": 1.3}


class Take(NamedTuple):
    speaker: speakers.Speaker
    number: int
    sentence: str
    rate: str

    @property
    def name(self) -> str:
        return f"{self.speaker.name}_S{self.number + 1:03d}_{self.rate}"


def plan_takes(speaker_count: int, sentence_count: int, seed: int) -> list[Take]:
    texts = sentences.draw_sentences(sentence_count, seed)
    return [
        Take(speakers.draw_speaker(index, seed), number, text, rate)
        for index in range(speaker_count)
        for number, text in enumerate(texts)
        for rate in SPEAKING_RATES
    ]


def record(take: Take, folder: Path) -> Path:
    """Synthesises the take, unless an earlier call did."""
    path = folder / f"{take.name}.npz"
    if path.exists():
        return path
    rng = np.random.default_rng([*take.speaker.seed, 2, take.number, ord(take.rate)])
    phones = sentences.time_phones(
        take.sentence, take.speaker.rate * SPEAKING_RATES[take.rate], rng
    )
    with TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        speakers.activate(take.speaker, scratch)
        audio, ema = synthesis.speak(phones, take.speaker, rng, scratch)
        labels, seconds = zip(*phones, strict=True)
        np.savez(
            scratch / path.name, audio=audio.astype("f4"), ema=ema, labels=labels, seconds=seconds
        )
        (scratch / path.name).replace(path)
    return path
