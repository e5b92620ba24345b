"""Typed settings. Config files import them from here."""

from aai_jax.config.settings import (
    AddedTraining,
    Config,
    Data,
    DualPathTraining,
    Engine,
    FrontEnd,
    Network,
    PaddedTraining,
    SelfSupervised,
    Training,
    VaeTraining,
)
from aai_jax.config.sweep import Parameter, SweepConfig

__all__ = [
    "AddedTraining",
    "Config",
    "Data",
    "DualPathTraining",
    "Engine",
    "FrontEnd",
    "Network",
    "PaddedTraining",
    "Parameter",
    "SelfSupervised",
    "SweepConfig",
    "Training",
    "VaeTraining",
]
