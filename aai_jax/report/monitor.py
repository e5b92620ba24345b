"""Turns the engine's events into status lines, learning curves and an estimate of time left."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import humanize
import numpy as np

from aai_jax.report.display import Display
from aai_jax.training.member import Member

COLLAPSED_NATS = 1.0
SETTLED_SECONDS = 3  # Of training, before a rate is believed.


def _describe(scores: Mapping[str, float]) -> str:
    groups: dict[str, list[str]] = {}
    for name, value in scores.items():
        group, _, term = name.rpartition("/")
        groups.setdefault(group, []).append(f"{term} {value:.3g}")
    return "; ".join(f"{group} {', '.join(terms)}".strip() for group, terms in groups.items())


def with_nats(scores: Mapping[str, float]) -> dict[str, float]:
    """Adds the content code's information. Eq. 5 leaves out the divergence's half."""
    nats = {
        f"{name[:-2]}nats_a_frame": kl / 2 for name, kl in scores.items() if name.endswith("/kl")
    }
    return {**scores, **nats}


class Clock:
    """Time left, from the work done so far. Work is in any unit that is the same for all stages."""

    def __init__(self, work: float, stages: int) -> None:
        self.work_left, self._stages_left = work, stages
        self._worked = self._working_seconds = 0.0
        self._start_up_seconds: list[float] = []

    def begin_stage(self) -> None:
        self._stages_left = max(self._stages_left - 1, 0)
        self._last, self._starting = time.monotonic(), True

    def advance(self, work: float) -> None:
        """A stage's first chunk is mostly compilation, so it counts apart."""
        now = time.monotonic()
        self.work_left -= work
        if self._starting:
            self._start_up_seconds.append(now - self._last)
        else:
            self._worked += work
            self._working_seconds += now - self._last
        self._last, self._starting = now, False

    def time_left(self) -> str | None:
        if self._working_seconds < SETTLED_SECONDS:
            return None
        seconds = max(self.work_left, 0) * self._working_seconds / self._worked
        seconds += self._stages_left * float(np.mean(self._start_up_seconds))
        return humanize.naturaldelta(seconds)


class Monitor:
    """Follows the stages of one run, one after another."""

    def __init__(self, display: Display, curves: Path, clock: Clock, simulated: bool) -> None:
        self._display, self._curves, self._clock = display, curves, clock
        self._label = " (simulated)" if simulated else ""
        self._writers: dict[Member, Any] = {}
        self._announced = False

    def begin_stage(self, name: str, epoch_work: Mapping[Member, float]) -> None:
        self._stage, self._epoch_work, self._latest = name, epoch_work, ""
        self._epochs: dict[Member, float] = {}
        self._clock.begin_stage()
        self._display.status(name, 0, "compiling")

    def advanced(self, epochs: dict[Member, float]) -> None:
        work = 0.0
        for member, done in epochs.items():
            if member not in self._epochs:  # What a checkpoint holds was not done just now.
                self._epochs[member] = member.progress.epochs
                self._clock.work_left -= member.progress.epochs * self._epoch_work[member]
            work += (done - self._epochs[member]) * self._epoch_work[member]
        self._epochs |= epochs
        self._clock.advance(work)
        left = self._clock.time_left()
        if left and not self._announced:
            self._announced = True
            self._display.say(f"Training should take {left}, or less if members stop early.")
        share = sum(done / member.settings.epochs for member, done in self._epochs.items())
        detail = f"{left} left{self._latest}" if left else ""
        self._display.status(self._stage, share / len(self._epoch_work), detail)

    def _writer(self, member: Member) -> Any:
        if member not in self._writers:
            from tensorboardX import SummaryWriter  # Slow to import.

            folder = self._curves / (self._stage + self._label) / member.name
            epoch = member.progress.epochs
            self._writers[member] = SummaryWriter(str(folder), purge_step=epoch, flush_secs=10)
        return self._writers[member]

    def epoch_ended(self, member: Member) -> None:
        scores, epoch = with_nats(member.progress.history[-1]), member.progress.epochs
        self._display.log(
            f"{self._stage} {member.name} epoch {epoch}{self._label}: {_describe(scores)}"
        )
        shown = {k: v for k, v in member.progress.history[-1].items() if k.startswith("training/")}
        self._latest = f"; {_describe(shown).removeprefix('training ')}"
        for name, value in scores.items():
            self._writer(member).add_scalar(name, value, epoch)

    def saved(self) -> None:
        self._display.log(f"{self._stage}: checkpoint")

    def finished(self, member: Member) -> None:
        self._clock.work_left -= (member.settings.epochs - self._epochs[member]) * self._epoch_work[
            member
        ]
        self._epochs[member] = member.settings.epochs
        if member in self._writers:
            self._writers.pop(member).close()
        if member.progress.stopped == "diverged":
            best = member.progress.best_epoch
            outcome = f"It keeps its weights from epoch {best}" if best else "It has no result"
            self._display.say(
                f"{self._stage} {member.name} was stopped in epoch {member.progress.epochs + 1}: "
                f"its loss is not finite. {outcome}. Try a lower learning rate."
            )

    def end_stage(self, members: Sequence[Member]) -> None:
        usable = [member for member in members if member.progress.best_epoch]
        bests = {m.name: with_nats(m.progress.history[m.progress.best_epoch - 1]) for m in usable}
        if not bests:
            return
        shared = [
            n for n in next(iter(bests.values())) if all(n in best for best in bests.values())
        ]
        means = {
            n: float(np.mean([best[n] for best in bests.values()])) for n in shared if "/" in n
        }
        self._display.say(
            f"{self._stage}{self._label}, mean of {len(bests)} members: {_describe(means)}"
        )
        collapsed = [
            name
            for name, best in bests.items()
            if best.get("training/nats_a_frame", np.inf) < COLLAPSED_NATS
        ]
        if collapsed:
            self._display.say(
                f"The content code of {self._stage} holds under {COLLAPSED_NATS:g} nat a frame in "
                f"{', '.join(collapsed)}, so it has collapsed. Lower its kl_weight."
            )

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()
