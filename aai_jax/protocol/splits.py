"""Leave-one-speaker-out folds, with validation on sentences of the training speakers."""

import dataclasses
import hashlib

import numpy as np
from jaxtyping import Bool, Int, Shaped

Names = Shaped[np.ndarray, " utterance"]


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """Indices of utterances. The all-speaker fold holds nobody out and has no test set."""

    held_out: str | None
    training: Int[np.ndarray, " training"]
    validation: Int[np.ndarray, " validation"]
    test: Int[np.ndarray, " test"]
    unseen: Bool[np.ndarray, " test"]  # No training utterance has this sentence.


def stable_hash(*parts: object) -> int:
    """32 bits that are the same in every process and release."""
    text = "\0".join(map(str, parts)).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2s(text, digest_size=4).digest(), "little")


def make_fold(speakers: Names, sentences: Names, held_out: str | None, share: float) -> Fold:
    """The validation sentences depend on the training speakers' sentences and nothing else."""
    tested = speakers == held_out
    ranked = sorted(np.unique(sentences[~tested]), key=stable_hash)
    count = max(1, round(share * len(ranked))) if share and len(ranked) > 1 else 0
    trained_on = np.isin(sentences, ranked[count:])
    return Fold(
        held_out,
        training=np.flatnonzero(~tested & trained_on),
        validation=np.flatnonzero(~tested & ~trained_on),
        test=np.flatnonzero(tested),
        unseen=~trained_on[tested],
    )


def make_folds(speakers: Names, sentences: Names, share: float) -> list[Fold]:
    """The all-speaker fold, which takes longest, and then one for each speaker."""
    held_out = [None, *np.unique(speakers).tolist()]
    return [make_fold(speakers, sentences, speaker, share) for speaker in held_out]
