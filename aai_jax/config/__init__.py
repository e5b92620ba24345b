"""Typed settings. Config files import them from here."""

from aai_jax.config.settings import (
    Config,
    Data,
    DualPathTraining,
    Engine,
    FrontEnd,
    Network,
    SelfSupervised,
    Training,
    VaeTraining,
)
from aai_jax.config.sweep import Parameter, SweepConfig

__all__ = [
    "Config",
    "Data",
    "DualPathTraining",
    "Engine",
    "FrontEnd",
    "Network",
    "Parameter",
    "SelfSupervised",
    "SweepConfig",
    "Training",
    "VaeTraining",
]
