"""The rows of the results table, by the names under which models are stored."""

import dataclasses
import functools
from collections.abc import Callable

from aai_jax.config import Network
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

    @property
    def stages(self) -> list[Stage]:
        return self.stage.ancestry() if self.stage else []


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
        System("ridge", floors.predict_ridge, floors.RIDGE_GAP),
        System("mean", floors.predict_mean, 0),
    ]
    return {system.name: system for system in systems}
