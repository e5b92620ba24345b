"""Small made-up corpora, in which the EMA can be heard in the audio."""

import numpy as np

from aai_jax import CHANNELS, read_corpus
from aai_jax.config import Config, DualPathTraining, Network, VaeTraining
from aai_jax.corpus.utterance import Phone, Utterance
from aai_jax.features.preparation import prepare
from aai_jax.protocol.splits import stable_hash
from tools.hprc_files import write_hprc_file

TINY_NETWORK = Network(
    width=8,
    blocks=1,
    bank_width=4,
    bank_taps=(1, 9),
    content_size=6,
    speaker_blocks=1,
    style_blocks=1,
    content_inversion_blocks=1,
    speaker_inversion_blocks=1,
)
TINY = Config(
    network=TINY_NETWORK,
    vae=VaeTraining(learning_rate=1e-3, epochs=3, batch_size=3, dropout=0.1),
    dual_path=DualPathTraining(learning_rate=1e-3, epochs=3, batch_size=3, dropout=0.1),
)
POSTURE = np.array([-46, -5, -30, -4, -15, -8, 10, 4, 10, -20, -2, -22])
SILENCE = 25  # Frames at each end.


def make_utterance(speaker="F01", sentence=1, *, frames=None, seed=0):
    name = f"{speaker}_B01_S{sentence:02d}_R01_N"
    frames = frames or 40 + stable_hash(name) % 30
    rng = np.random.default_rng([stable_hash(name), seed])
    times = np.arange((frames + 2 * SILENCE) * 160) / 16000
    movement = np.sin(2 * np.pi * (rng.uniform(2, 5, 3) * times[:, None] + rng.random(3)))
    tones = np.sin(2 * np.pi * np.array([400, 1500, 3500]) * times[:, None]) * np.exp(movement)
    start, end = SILENCE / 100, (SILENCE + frames) / 100
    audio = 0.03 * tones.sum(1) * ((times >= start) & (times < end))
    audio += rng.normal(0, 3e-4, len(times))
    posture = np.random.default_rng([stable_hash(speaker), seed]).normal(0, 1, 12) + POSTURE
    ema = movement[::160] @ np.random.default_rng(0).normal(0, 2, (3, 12)) + posture
    phones = Phone("sp", 0.0, start), Phone("AA1", start, end), Phone("sp", end, float(times[-1]))
    text = f"Sentence {sentence}."
    return Utterance(
        speaker,
        name,
        text,
        audio.astype("f4"),
        16000,
        CHANNELS,
        ema.astype("f4"),
        phones,
        curated=True,
    )


def make_utterances(speakers=("F01", "F02", "M01"), sentences=8, **options):
    return [make_utterance(s, number, **options) for s in speakers for number in range(sentences)]


def write_corpus(folder, utterances):
    for utterance in utterances:
        write_hprc_file(folder, utterance)
    return folder


def prepared_from(folder, utterances, config=TINY):
    return prepare(read_corpus(write_corpus(folder, utterances)), config.front_end, config.data)
