"""The rows of the results table, by the names under which models are stored."""

import dataclasses
import functools
from collections.abc import Callable

from aai_jax.config import Network
from aai_jax.config.settings import SSL_SUFFIX
from aai_jax.kernels.lanes import Frames
from aai_jax.models import floors
from aai_jax.models.dp_vae import DualPath
from aai_jax.models.stage import Batch, Stage, Weights


@dataclasses.dataclass(frozen=True)
class System:
    name: str
    predict: Callable[[Weights, Batch], Frames]
    gap: int
    stage: Stage | None = None  # The last one that it needs; the floors need none.
    oracle: bool = False  # It reads the EMA that it is scored on.
    regression: floors.Regression | None = None  # It is fitted outside the engine.

    @property
    def stages(self) -> list[Stage]:
        return self.stage.ancestry() if self.stage else []

    @property
    def padded(self) -> bool:
        return bool(self.stage and self.stage.padded)

    @property
    def reads_phones(self) -> bool:
        return bool(self.stage and self.stage.reads_phones)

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


@functools.cache
def registered_systems(network: Network) -> dict[str, System]:
    main = DualPath("DP-VAE", network)
    systems = [
        _dual_path(main),
        _dual_path(DualPath("DP-VAE_FR", network, tune_decoder=False)),
        _dual_path(DualPath("DP-VAE_acspkEmb", network, acoustic_speaker=True)),
        _dual_path(main, "_cnt", ("content",)),
        _dual_path(main, "_spk", ("speaker",)),
        _dual_path(main, "_cnt_spk", ("content", "speaker")),
        _regression("linear", floors.LINEAR),
        _regression("ridge", floors.RIDGE),
        System("mean", floors.predict_mean, 0),
    ]
    return {own.name: own for system in systems for own in (system, system.on_ssl())}
