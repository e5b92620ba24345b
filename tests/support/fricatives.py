"""Parts of the bundled corpus, and a small config for fricative inversion."""

import functools

import joblib

from aai_jax import read_corpus
from aai_jax.config.fricatives import FricativeConfig, Mixture
from aai_jax.corpus.utterance import Corpus, Recording

SMALL = FricativeConfig(
    atoms=(12, 24),
    adjacent_frames=(1, 3),
    principal_components=(6, 6),
    pairs=100,
    sentence_folds=2,
    sweep=(0.8, 1.1),
    mixture=Mixture(components=2),
)


@functools.cache
def utterances_by(speaker):
    """20 sentences, each at two rates."""
    own = [r for r in read_corpus("bundled").recordings if r.speaker == speaker]
    return tuple(recording.read() for recording in own[:40])


def corpus_of(folder, utterances):
    recordings = [
        Recording(u.speaker, u.name, (), lambda u=u: u, reading=joblib.hash(u)) for u in utterances
    ]
    return Corpus(folder, utterances[0].channels, recordings, simulated=True)
