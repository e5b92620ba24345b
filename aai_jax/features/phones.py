"""Phone labels as one code for each frame, in any alphabet."""

import functools
import math
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from aai_jax.corpus.utterance import Phone
from aai_jax.protocol.channels import FRAME_RATE
from aai_jax.protocol.splits import stable_hash

Codes = Int[np.ndarray, " frame"]

SILENCE = 0  # Also of frames that have no label.
LARGEST_CODE = 2**24  # So float32 holds every code exactly.

_MARKS = re.compile(r"(_[BIES]|[\d:\N{MODIFIER LETTER TRIANGULAR COLON}])+$")
_ONLY_ARPABET = re.compile(r"[TDSZCJH]H|NG|A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW]")
_ONLY_SAMPA = re.compile(r"[a-z@{].?")


def symbols_of(phones: Sequence[Phone]) -> list[str]:
    """Without marks of stress, length and position. T, D and V are stops and a fricative in
    ARPAbet, but fricatives and a vowel in SAMPA, so the other labels decide whether case counts."""
    symbols = [_MARKS.sub("", phone.label.strip()) if phone.is_speech else "" for phone in phones]
    arpabet = any(_ONLY_ARPABET.fullmatch(s.upper()) and not s.islower() for s in symbols)
    if arpabet or not any(map(_ONLY_SAMPA.fullmatch, symbols)):
        return [symbol.lower() for symbol in symbols]
    return symbols


def frames_within(phone: Phone, frames: int) -> slice:
    """From the label's start to just before its end."""
    start, end = (min(max(0.0, edge * FRAME_RATE), frames) for edge in (phone.start, phone.end))
    return slice(math.ceil(start - 1e-4), math.ceil(end - 1e-4))


@functools.lru_cache(maxsize=4096)
def _code(symbol: str) -> int:
    return 1 + stable_hash(symbol) % LARGEST_CODE


def phone_codes(phones: Sequence[Phone], frames: int) -> Codes:
    """A code is a hash of the symbol, so it depends on no other recording."""
    codes = np.full(frames, SILENCE, np.int32)
    for phone, symbol in zip(phones, symbols_of(phones), strict=True):
        if phone.is_speech:
            codes[frames_within(phone, frames)] = _code(symbol)
    return codes


def commonest(codes: Codes, count: int) -> Int[np.ndarray, " count"]:
    """Filled up with -1, which is no code."""
    found, frames = np.unique(codes, return_counts=True)
    kept = found[np.argsort(-frames, kind="stable")[:count]]
    return np.pad(kept, (0, count - len(kept)), constant_values=-1)
