"""Finds the English fricatives among labels in ARPAbet, MOCHA-TIMIT's symbols, SAMPA or IPA."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from aai_jax.corpus.utterance import Phone
from aai_jax.features.phones import frames_within, symbols_of

# In IPA, which names them; then in MOCHA-TIMIT and lower-case ARPAbet; then in SAMPA.
SPELLINGS = ("f", "v", "θ th T", "ð dh D", "s", "z", "ʃ sh S", "ʒ zh Z")
FRICATIVES = tuple(spellings[0] for spellings in SPELLINGS)
NUMBERS = {symbol: n for n, spellings in enumerate(SPELLINGS) for symbol in spellings.split()}
NOT_FRICATIVE = -1
# The fricatives for which each sensor is the critical articulator.
CRITICAL = {"LL": (0, 1), "TT": (2, 3, 4, 5, 6, 7)}
CHANNELS = tuple(f"{sensor}_{axis}" for sensor in CRITICAL for axis in "xz")


def fricative_of_frames(phones: Sequence[Phone], frames: int) -> Int[np.ndarray, " frame"]:
    """Each frame's place in `FRICATIVES`, or `NOT_FRICATIVE`."""
    numbers = np.full(frames, NOT_FRICATIVE)
    for phone, symbol in zip(phones, symbols_of(phones), strict=True):
        if symbol in NUMBERS:
            numbers[frames_within(phone, frames)] = NUMBERS[symbol]
    return numbers
