"""The work that both sides are timed on. This imports neither JAX nor PyTorch."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Int

from aai_jax.config import Config
from aai_jax.config.loading import load_config, override

StageName = Literal["ac-VAE", "ar-VAE", "DP-VAE"]
Row = dict[str, Any]

STAGES: tuple[StageName, ...] = ("ac-VAE", "ar-VAE", "DP-VAE")
COEFFICIENTS, CHANNELS, SPEAKERS = 40, 12, 8
HPRC_UTTERANCES, HPRC_HOURS = 12000, 7.9


@dataclasses.dataclass(frozen=True)
class Case:
    title: str
    stage: StageName
    config: Config
    members: int
    seconds: tuple[float, float] | None = None  # The range of lengths; None is like HPRC's.

    @property
    def name(self) -> str:
        return f"step: {self.stage}, {self.title}, {self.members} member{'s' * (self.members > 1)}"

    @property
    def batch_size(self) -> int:
        return self.config.vae.batch_size

    def lengths(self, count: int) -> Int[np.ndarray, " utterance"]:
        """In frames. A larger count starts with the same ones."""
        rng = np.random.default_rng(0)
        if self.seconds is None:
            return rng.lognormal(np.log(200), 0.25, count).clip(90, 384).astype(int)
        low, high = np.log(self.seconds)
        return (100 * np.exp(rng.uniform(low, high, count))).astype(int)

    @property
    def mean_length(self) -> int:
        return round(float(self.lengths(HPRC_UTTERANCES).mean()))


def preset(*, demo: bool) -> Config:
    return load_config(Path("configs/dp_vae.py"), demo=demo)[0]


def tuned_cases(*, gpu: bool) -> list[Case]:
    paper, demo = preset(demo=False), preset(demo=True)
    if gpu:
        return [Case("paper size", stage, paper, members) for members in (8, 1) for stage in STAGES]
    return [
        *(Case("demo size", stage, demo, 8) for stage in STAGES),
        Case("demo size", "ac-VAE", demo, 1),
        *(Case("paper size", stage, paper, 2) for stage in STAGES),
        Case("paper size", "ac-VAE", paper, 1),
    ]


def drawn_cases(seed: int, *, gpu: bool) -> list[Case]:
    """Widths, lengths, batch sizes and member counts that nothing was tuned for."""
    rng, cases = np.random.default_rng(seed), []
    for width, members in [(64, 20), (256, 3), (128, 3), (128, 20)][: 4 if gpu else 3]:
        shortest = int(rng.integers(1, 5))
        longest = int(rng.integers(shortest + 2, 21))
        frames = rng.uniform(1, 2) * (20000 if gpu else 2000)
        batch = max(2, round(frames / (50 * (shortest + longest))))
        sizes = {f"network.{name}": width for name in ("width", "bank_width", "content_size")}
        batches = {"vae.batch_size": batch, "dual_path.batch_size": batch}
        config = override(preset(demo=False), sizes | batches)
        title = f"width {width}, {shortest}-{longest} s, batch {batch}"
        stage = STAGES[rng.integers(len(STAGES))]
        cases.append(Case(title, stage, config, members, (shortest, longest)))
    return cases
