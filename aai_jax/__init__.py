"""Acoustic-to-articulatory inversion on JAX. The public names import on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aai_jax.corpus.ema import read_ema
    from aai_jax.corpus.folder import read_corpus
    from aai_jax.errors import InputError
    from aai_jax.features.cepstra import mfcc
    from aai_jax.inference.model import load_model
    from aai_jax.protocol.channels import CHANNELS

__version__ = "0.2.0"
__all__ = ["CHANNELS", "InputError", "load_model", "mfcc", "read_corpus", "read_ema"]

_HOMES = {
    "CHANNELS": "protocol.channels",
    "InputError": "errors",
    "load_model": "inference.model",
    "mfcc": "features.cepstra",
    "read_corpus": "corpus.folder",
    "read_ema": "corpus.ema",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
