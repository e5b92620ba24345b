"""Our own model. See docs/best.md."""

from aai_jax.config import Config
from aai_jax.config.loading import override

SMALL = {
    "network.best.width": 32,
    "network.best.blocks": 8,
    "best.learning_rate": 4e-3,
    "best.epochs": 14,
    "best.batch_size": 8,
    "best.dropout": 0,
    "tuned_on": ("f3", "m2"),  # The bundled speakers that chose the model and these settings.
}


def get_config() -> Config:
    """Self-supervised features lead on real speech in the literature, so that model is stored."""
    return Config(system="best+ssl", systems=("best", "best+ssl", "linear+ssl", "ridge", "mean"))


def get_demo_config() -> Config:
    """Runs when there is no --data: on MFCCs, so it needs no extra."""
    return override(Config(system="best", systems=("best", "ridge", "mean")), SMALL)
