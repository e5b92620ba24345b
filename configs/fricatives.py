"""Fricative inversion from one training speaker. docs/fricatives.md lists every field."""

from aai_jax.config.fricatives import FricativeConfig


def get_config() -> FricativeConfig:
    """The paper's system and its slopes for MOCHA-TIMIT, which are the defaults."""
    return FricativeConfig()
