"""Folds that hold out speakers or sentences, with validation on sentences of the rest."""

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int, Shaped

Names = Shaped[np.ndarray, " utterance"]

TEST_SENTENCES = "test-sentences"  # What a speaker-dependent fold holds out.
UNKNOWN_SENTENCE = "?"  # Starts the stand-in for a prompt that is not known.
MOST_FOLDS = 10


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """Indices of utterances. The all-speaker fold holds nobody out and has no test set."""

    held_out: str | None  # A speaker, a group such as "group-1", or TEST_SENTENCES.
    training: Int[np.ndarray, " training"]
    validation: Int[np.ndarray, " validation"]
    test: Int[np.ndarray, " test"]
    unseen: Bool[np.ndarray, " test"]  # No training utterance has this sentence, for certain.


def stable_hash(*parts: object) -> int:
    """32 bits that are the same in every process and release."""
    text = "\0".join(map(str, parts)).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2s(text, digest_size=4).digest(), "little")


def _share_of(sentences: Shaped[np.ndarray, " _"], share: float) -> list[str]:
    """At least one sentence, and never all."""
    ranked = sorted(np.unique(sentences).tolist(), key=stable_hash)
    return ranked[: max(1, round(share * len(ranked))) if share and len(ranked) > 1 else 0]


def _fold(
    name: str | None, tested: Bool[np.ndarray, " utterance"], sentences: Names, share: float
) -> Fold:
    """The validation sentences depend on the untested utterances' sentences and nothing else."""
    validated = ~tested & np.isin(sentences, _share_of(sentences[~tested], share))
    trained = ~tested & ~validated
    known = ~np.strings.startswith(sentences, UNKNOWN_SENTENCE)
    unseen = known & ~np.isin(sentences, sentences[trained]) & known[trained].all()
    training, validation, test = map(np.flatnonzero, (trained, validated, tested))
    return Fold(name, training, validation, test, unseen[tested])


def make_fold(speakers: Names, sentences: Names, held_out: str | None, share: float) -> Fold:
    return _fold(held_out, speakers == held_out, sentences, share)


def sentence_fold(sentences: Names, validation_share: float, test_share: float) -> Fold:
    """Tests on sentences that no one trained or validated on, by the training speakers."""
    tested = np.isin(sentences, _share_of(sentences, test_share))
    return _fold(TEST_SENTENCES, tested, sentences, validation_share)


def make_folds(
    speakers: Names, sentences: Names, share: float, most: int = 0, test_share: float = 0.1
) -> list[Fold]:
    """The all-speaker fold, which takes longest, and then those that are scored.

    Each holds out one speaker, or a group if there are over `most` (0 for MOST_FOLDS), or
    sentences if there is one speaker only.
    """
    everyone, names = make_fold(speakers, sentences, None, share), np.unique(speakers).tolist()
    count = most or MOST_FOLDS
    if len(names) == 1:
        return [everyone, sentence_fold(sentences, share, test_share)]
    groups = {name: [name] for name in names}
    if len(names) > count:
        # Names sort by corpus and often by sex, so dealing them out in turn mixes both.
        groups = {f"group-{first + 1}": names[first::count] for first in range(count)}
    return [everyone] + [
        _fold(name, np.isin(speakers, group), sentences, share) for name, group in groups.items()
    ]


def by_speaker(folds: Sequence[Fold], speakers: Names) -> list[Fold]:
    """Each tested speaker's part of the folds, under their name, so that they weigh the same."""
    parts = {}
    for fold in folds:
        for name in np.unique(speakers[fold.test]).tolist():
            own = speakers[fold.test] == name
            parts[name] = Fold(
                name, fold.training, fold.validation, fold.test[own], fold.unseen[own]
            )
    return [parts[name] for name in sorted(parts)]
