"""Tunes DP-VAE's learning rate, dropout and KL weight. docs/sweeps.md lists every field."""

from pathlib import Path

from aai_jax.config import Parameter, SweepConfig
from aai_jax.config.loading import load_config, override

BASE = Path(__file__).with_name("dp_vae.py")
SPACE = (
    Parameter(name="dual_path.learning_rate", low=1e-4, high=1e-2, log=True),
    Parameter(name="dual_path.dropout", low=0.0, high=0.4),
    # With few values, trials share their VAEs, which take most of the time.
    Parameter(name="vae.kl_weight", values=(0.003, 0.01, 0.03)),
)


def get_config() -> SweepConfig:
    return SweepConfig(base=load_config(BASE, demo=False)[0], space=SPACE)


def get_demo_config() -> SweepConfig:
    """Runs when there is no --data: one fold and the all-speaker member, in minutes."""
    base = override(load_config(BASE, demo=True)[0], {"vae.epochs": 3, "dual_path.epochs": 3})
    return SweepConfig(base=base, space=SPACE, folds=("f1",))
