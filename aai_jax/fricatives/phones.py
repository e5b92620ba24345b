"""Finds the English fricatives among labels in ARPAbet, MOCHA-TIMIT's symbols, SAMPA or IPA."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from aai_jax.corpus.utterance import Phone
from aai_jax.protocol.channels import FRAME_RATE

# In IPA, which names them; then in MOCHA-TIMIT and lower-case ARPAbet; then in SAMPA.
SPELLINGS = ("f", "v", "θ th T", "ð dh D", "s", "z", "ʃ sh S", "ʒ zh Z")
FRICATIVES = tuple(spellings[0] for spellings in SPELLINGS)
NUMBERS = {symbol: n for n, spellings in enumerate(SPELLINGS) for symbol in spellings.split()}
NOT_FRICATIVE = -1
# The fricatives for which each sensor is the critical articulator.
CRITICAL = {"LL": (0, 1), "TT": (2, 3, 4, 5, 6, 7)}
CHANNELS = tuple(f"{sensor}_{axis}" for sensor in CRITICAL for axis in "xz")

_MARKS = re.compile(r"(_[BIES]|[\d:\N{MODIFIER LETTER TRIANGULAR COLON}])+$")
_ONLY_ARPABET = re.compile(r"[TDSZCJH]H|NG|A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW]")
_ONLY_SAMPA = re.compile(r"[a-z@{].?")


def _symbols(phones: Sequence[Phone]) -> list[str]:
    """T, D and V are stops and a fricative in ARPAbet, but fricatives and a vowel in SAMPA, so the
    other labels decide whether letter case counts."""
    symbols = [_MARKS.sub("", phone.label.strip()) if phone.is_speech else "" for phone in phones]
    arpabet = any(_ONLY_ARPABET.fullmatch(s.upper()) and not s.islower() for s in symbols)
    if arpabet or not any(map(_ONLY_SAMPA.fullmatch, symbols)):
        return [symbol.lower() for symbol in symbols]
    return symbols


def frames_within(phone: Phone, frames: int) -> slice:
    """From the label's start to just before its end."""
    edges = np.nan_to_num([phone.start, phone.end]).clip(0, frames / FRAME_RATE)
    return slice(*np.ceil(edges * FRAME_RATE - 1e-4).astype(int))


def fricative_of_frames(phones: Sequence[Phone], frames: int) -> Int[np.ndarray, " frame"]:
    """Each frame's place in `FRICATIVES`, or `NOT_FRICATIVE`."""
    numbers = np.full(frames, NOT_FRICATIVE)
    for phone, symbol in zip(phones, _symbols(phones), strict=True):
        if symbol in NUMBERS:
            numbers[frames_within(phone, frames)] = NUMBERS[symbol]
    return numbers
