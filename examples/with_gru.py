"""The comparison, with the model in gru.py."""

from pathlib import Path

import gru  # noqa: F401

from aai_jax.config import AddedTraining, Config
from aai_jax.config.loading import load_config

TRAINING = AddedTraining(learning_rate=4e-3, epochs=10, batch_size=8, crop_frames=128)


def get_config(demo: bool = False) -> Config:
    config, _ = load_config(Path("configs/compare.py"), demo=demo)
    return config.model_copy(
        update={"systems": (*config.systems, "GRU"), "added": {"GRU": TRAINING}}
    )


def get_demo_config() -> Config:
    return get_config(demo=True)
