"""A model of real speech with no GPU. Run `aai download usc-timit` first. See docs/features.md."""

from aai_jax.config import Config


def get_config() -> Config:
    return Config(corpus="usc-timit", system="linear+ssl", systems=("linear+ssl", "ridge", "mean"))
