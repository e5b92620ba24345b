"""Predictions and embeddings for a sample of a run's test utterances, and what they show."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from aai_jax.corpus.utterance import Utterance
from aai_jax.protocol.channels import FRAME_RATE
from aai_jax.protocol.splits import Names, stable_hash

PROBE_FOLDS, PROBE_PENALTY = 5, 1.0
# ARPAbet, and the spellings of MOCHA-TIMIT and mngu0. Letter case is ignored only if need be.
PHONE_CLASSES = {
    "vowel": "AA AE AH AO AW AX AXR AY EH ER EY IH IX IY OW OY UH UW UX a e i o u @ @@ ii iy oo uu "
    "ei ai oi ou ow eir i@ @U A E I O Q U V aI aU eI OI E@ I@ U@ o^",
    "stop": "P B T D K G DX p b t d k g",
    "affricate": "CH JH tS dZ",
    "fricative": "F V TH DH S Z SH ZH HH f v s z h",
    "nasal": "M N NG EM EN m n m! n!",
    "approximant": "L R W Y EL l r w y j lw l!",
}
_CLASS_OF = {label: kind for kind, labels in PHONE_CLASSES.items() for label in labels.split()}
SAMPA_ONLY = {"T": "fricative", "D": "fricative", "V": "vowel"}  # ARPAbet has these for others.


@dataclasses.dataclass(frozen=True, eq=False)
class Look:
    index: int
    utterance: Utterance
    speech: slice  # The utterance's frames that the arrays cover.
    measured: Float[np.ndarray, "frame channel"]  # NaN in a channel that was not recorded.
    predicted: Float[np.ndarray, "frame channel"]

    @property
    def phones_a_second(self) -> float:
        spoken = sum(phone.is_speech for phone in self.utterance.phones)
        return spoken * FRAME_RATE / len(self.measured)


def phone_class(label: str, *, sampa: bool = False) -> str:
    label = re.sub(r"[\d:ː]", "", label.strip())  # noqa: RUF001
    if sampa and label in SAMPA_ONLY:
        return SAMPA_ONLY[label]
    return _CLASS_OF.get(label) or _CLASS_OF.get(label.upper(), "other")


def errors_by_phone_class(looks: Sequence[Look]) -> dict[str, Float[np.ndarray, "_ channel"]]:
    """Each class's errors, frame by frame."""
    found: dict[str, list[np.ndarray]] = {kind: [] for kind in (*PHONE_CLASSES, "other")}
    for look in looks:
        errors = look.predicted - look.measured
        spoken = [phone for phone in look.utterance.phones if phone.is_speech]
        sampa = any(phone.label.islower() for phone in spoken)
        for label, *times in spoken:
            start, end = (max(round(time * FRAME_RATE) - look.speech.start, 0) for time in times)
            found[phone_class(label, sampa=sampa)].append(errors[start:end])
    return {kind: np.concatenate(parts) for kind, parts in found.items() if sum(map(len, parts))}


def probe(
    embeddings: Float[np.ndarray, "utterance size"], speakers: Names, sentences: Names
) -> float:
    """How often a ridge classifier names the speaker of a sentence that it was not fitted on."""
    names, truth = np.unique(speakers, return_inverse=True)
    ranks = {text: rank for rank, text in enumerate(sorted(set(sentences), key=stable_hash))}
    parts = np.array([ranks[text] % PROBE_FOLDS for text in sentences])
    right = []
    for tested in (parts == part for part in np.unique(parts) if (parts != part).any()):
        known, wanted = embeddings[~tested], np.eye(len(names))[truth[~tested]]
        scaled = (embeddings - known.mean(0)) / known.std(0).clip(1e-6)
        x = scaled[~tested]
        weights = np.linalg.solve(x.T @ x + PROBE_PENALTY * np.eye(x.shape[1]), x.T @ wanted)
        right += list((scaled[tested] @ weights + wanted.mean(0)).argmax(1) == truth[tested])
    return float(np.mean(right)) if right else np.nan
