"""The rows of the results table, by the names under which models are stored."""

import dataclasses
import functools
from collections.abc import Callable

from aai_jax.config import Network
from aai_jax.config.settings import SSL_SUFFIX
from aai_jax.errors import InputError
from aai_jax.kernels.lanes import Frames
from aai_jax.models import floors
from aai_jax.models.added import AddedStage, added_stages
from aai_jax.models.best import Best
from aai_jax.models.dp_vae import DualPath
from aai_jax.models.padded import PaddedStage
from aai_jax.models.rivals.bilstm import LowPassBiLstm
from aai_jax.models.rivals.decomposition import decomposition
from aai_jax.models.rivals.mcad import Mcad
from aai_jax.models.rivals.safn import Safn
from aai_jax.models.rivals.spn import Spn
from aai_jax.models.stage import Batch, Stage, Weights

# What a config trains unless it names its systems.
USUAL = (
    *(f"DP-VAE{suffix}" for suffix in ("", "_FR", "_acspkEmb", "_cnt", "_spk", "_cnt_spk")),
    *("ridge", "mean"),
)
LABELS = ("format_version", "simulated", "speakers", "names", "channels")  # Stored beside scores.


@dataclasses.dataclass(frozen=True)
class System:
    name: str
    predict: Callable[[Weights, Batch], Frames]
    gap: int
    stage: Stage | None = None  # The last one that it needs; the floors need none.
    oracle: bool = False  # It reads the EMA that it is scored on.
    regression: floors.Regression | None = None  # It is fitted outside the engine.
    like: Stage | None = None  # Whose kind of batch it takes, if it has no stage to train.

    @property
    def stages(self) -> list[Stage]:
        return self.stage.ancestry() if self.stage else []

    @property
    def padded(self) -> bool:
        return any(stage and stage.padded for stage in (self.stage, self.like))

    @property
    def embeds(self) -> bool:
        return bool(self.stage and self.stage.embeds)

    @property
    def reads_phones(self) -> bool:
        return any(stage and stage.reads_phones for stage in (self.stage, self.like))

    @property
    def ssl(self) -> bool:
        return self.name.endswith(SSL_SUFFIX)

    def on_ssl(self) -> "System":
        name = self.name + SSL_SUFFIX
        if self.regression:
            return _regression(name, self.regression.on_ssl())
        return dataclasses.replace(self, name=name, stage=self.stage and self.stage.on_ssl())


def _regression(name: str, regression: floors.Regression) -> System:
    predict = functools.partial(floors.predict_ridge, regression=regression)
    return System(name, predict, regression.gap, regression=regression)


def _dual_path(stage: DualPath, suffix: str = "", oracle: tuple[str, ...] = ()) -> System:
    predict = functools.partial(stage.predict, oracle=oracle)
    return System(stage.name + suffix, predict, stage.gap, stage, bool(oracle))


def _padded(stage: PaddedStage) -> System:
    return System(stage.name, stage.predict, stage.gap, stage)


@functools.cache
def _own_systems(network: Network) -> list[System]:
    main, shared = DualPath("DP-VAE", network), decomposition(network.decomposition)
    best = Best("best", network.best)
    return [
        _dual_path(main),
        _dual_path(DualPath("DP-VAE_FR", network, tune_decoder=False)),
        _dual_path(DualPath("DP-VAE_acspkEmb", network, acoustic_speaker=True)),
        _dual_path(main, "_cnt", ("content",)),
        _dual_path(main, "_spk", ("speaker",)),
        _dual_path(main, "_cnt_spk", ("content", "speaker")),
        _padded(LowPassBiLstm("BiLSTM", network.bilstm)),
        _padded(Safn("SAFN", shared, network.safn)),
        _padded(Spn("SPN", shared, network.spn)),
        _padded(Mcad("MCAD", network.mcad)),
        System(best.name, best.predict, best.gap, best),
        _regression("linear", floors.LINEAR),
        _regression("ridge", floors.RIDGE),
        System("mean", floors.predict_mean, 0),
    ]


@functools.cache
def _with_added(network: Network, added: tuple[AddedStage, ...]) -> dict[str, System]:
    systems = _own_systems(network)
    taken = {system.name.casefold() for system in systems}
    taken |= {stage.name.casefold() for system in systems for stage in system.stages}
    for stage in added:
        if stage.name.casefold() in {*taken, *LABELS}:
            raise InputError(f"The name {stage.name} is taken. Register your model under another.")
        taken.add(stage.name.casefold())
    everyone = [*systems, *map(_padded, added)]
    return {own.name: own for system in everyone for own in (system, system.on_ssl())}


def registered_systems(network: Network) -> dict[str, System]:
    return _with_added(network, added_stages())
