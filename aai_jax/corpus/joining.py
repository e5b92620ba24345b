"""Several corpora as one."""

from collections.abc import Sequence

from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.protocol.channels import CHANNELS


def in_usual_order(channels: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys((*CHANNELS, *channels)) if name in channels)


def joined(corpora: Sequence[Corpus], channels: Sequence[str] | None = None) -> Corpus:
    """With `channels`, or else all that any of them has. Their order does not matter."""
    homes: dict[str, Corpus] = {}
    for corpus in corpora:
        for speaker in sorted({recording.speaker for recording in corpus.recordings}):
            # One person under two names would be trained on while held out.
            if (home := homes.setdefault(speaker.casefold(), corpus)) is not corpus:
                raise InputError(
                    f"{home.folder} and {corpus.folder} both have a speaker {speaker}. If that is "
                    "one person, put both under one folder and description; if not, rename one."
                )
    ordered = sorted(filter(None, corpora), key=lambda corpus: corpus.recordings[0].speaker)
    names = tuple(channels or in_usual_order([name for c in ordered for name in c.channels]))
    recordings = [r for corpus in ordered for r in corpus.with_channels(names).recordings]
    if len(ordered) > 1:
        recordings.sort(key=lambda recording: recording.speaker)
    left_out = [entry for corpus in corpora for entry in corpus.left_out]
    simulated = any(corpus.simulated for corpus in corpora)
    accepted = frozenset(pair for corpus in corpora for pair in corpus.accepted)
    return Corpus(corpora[0].folder, names, recordings, left_out, simulated, accepted)
