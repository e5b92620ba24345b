"""The paper's comparisons, for one training speaker and one tested speaker."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from aai_jax.config.fricatives import FricativeConfig
from aai_jax.fricatives.mapping import pooled
from aai_jax.fricatives.mixture import Mixture
from aai_jax.fricatives.phones import CRITICAL, FRICATIVES
from aai_jax.fricatives.slopes import estimate_slope, fit_voice
from aai_jax.fricatives.speaker import Speaker
from aai_jax.fricatives.systems import Choice, Estimates, Systems, Trained
from aai_jax.protocol.channels import sensor_and_axis
from aai_jax.protocol.metrics import STILL_MM
from aai_jax.protocol.splits import stable_hash

UNWARPED = 1.0
MEASURES = ("pcc", "rmse_mm")

Scores = dict[str, Any]


class Proposed(NamedTuple):
    """IA-1, trained on all of one speaker."""

    speaker: Speaker
    slope: float
    voice: Mixture
    trained: Trained


def stated_slope(config: FricativeConfig, speaker: str) -> float | None:
    stated = {name.casefold(): slope for name, slope in config.slopes.items()}
    return stated.get(speaker.casefold())


def train_proposed(systems: Systems, speaker: Speaker) -> Proposed:
    """A training speaker with no stated slope is the reference for all others."""
    slope = stated_slope(systems.config, speaker.name) or UNWARPED
    voice = fit_voice(speaker.speech, slope, systems.config.seed)
    return Proposed(speaker, slope, voice, systems.train(speaker, "relevant", slope))


def _measured(speaker: Speaker, channel: str) -> tuple[Int[np.ndarray, " frame"], np.ndarray]:
    sensor, axis = sensor_and_axis(channel)
    frames = speaker.frames_of(sensor)
    return frames, speaker.targets[sensor][frames, "xz".index(axis)]


def _pcc(estimate: Float[np.ndarray, " frame"], measured: Float[np.ndarray, " frame"]) -> float:
    still = min(estimate.std(), measured.std()) < STILL_MM
    return 0.0 if still else float(np.corrcoef(estimate, measured)[0, 1])


def averaged(parts: dict[str, Scores], key: str) -> Scores:
    """Each measure's mean over the parts, with the parts under `key`."""
    means = {name: float(np.mean([part[name] for part in parts.values()])) for name in MEASURES}
    return means | {key: parts}


def score(estimates: Estimates, speaker: Speaker, *trained: Trained) -> Scores:
    """Over all of the speaker's frames at once, then averaged over sizes and channels."""
    channels = {}
    for channel, by_size in estimates.items():
        means, measured = by_size[:, 0], _measured(speaker, channel)[1]
        correlations = [_pcc(mean, measured) for mean in means]
        counts = [[len(m.mixture.weights) for m in one.mappings[channel]] for one in trained]
        channels[channel] = {
            "pcc": float(np.mean(correlations)),
            "rmse_mm": float(np.sqrt(np.mean((means - measured) ** 2, axis=1)).mean()),
            "pcc_by_size": correlations,
            "spread_mm": float(np.sqrt(by_size[:, 1].mean())),
            "components": np.min(counts, axis=0).tolist() if trained else [],
        }
    return averaged(channels, "channels")


def _phone_means(training: Speaker, tested: Speaker, channels: list[str]) -> Estimates:
    """What the labels alone give. A fricative that training never saw gets the overall mean."""
    estimates = {}
    for channel in channels:
        frames, measured = _measured(training, channel)
        groups = [measured[training.fricatives[frames] == n] for n in range(len(FRICATIVES))]
        table = np.array(
            [(own.mean(), own.var()) for own in (g if len(g) else measured for g in groups)]
        )
        estimates[channel] = table[tested.fricatives[_measured(tested, channel)[0]]].T[None]
    return estimates


def sentence_folds(speaker: Speaker, folds: int) -> Int[np.ndarray, " frame"]:
    """Every reading of a sentence falls in one fold."""
    sentences, sentence_of = np.unique(speaker.sentences, return_inverse=True)
    lip, tip = (np.isin(sentences, speaker.sentences[speaker.frames_of(s)]) for s in CRITICAL)
    # Each sensor's sentences lie together, so that dealing them out gives every fold its share.
    order = np.lexsort(np.array([list(map(stable_hash, sentences)), 1 * tip - lip, lip | tip]))
    return (np.argsort(order) % folds)[sentence_of]


def within_speaker(
    systems: Systems, speaker: Speaker, choice: Choice, slope: float, tick: Callable[[], None]
) -> Scores:
    """Each frame is estimated by mappings that were trained without its sentence."""
    folds = sentence_folds(speaker, systems.config.sentence_folds)
    estimates: Estimates = {}
    trained = []
    for fold in np.unique(folds):
        trained.append(systems.train(speaker, choice, slope, folds != fold))
        for channel, part in systems.apply(trained[-1], speaker, slope, folds == fold).items():
            own = folds[_measured(speaker, channel)[0]] == fold
            whole = estimates.setdefault(channel, np.empty((len(part), 2, len(own))))
            whole[..., own] = part
        tick()
    return score(estimates, speaker, *trained)


def slopes_of(config: FricativeConfig, proposed: Proposed, tested: Speaker) -> dict[str, Any]:
    """A stated slope counts only beside the training speaker's, since they share a reference."""
    stated, estimated = (
        stated_slope(config, tested.name),
        estimate_slope(proposed.voice, tested.speech),
    )
    usable = stated and stated_slope(config, proposed.speaker.name) and not config.estimate_slopes
    return {
        "trained_on": proposed.speaker.name,
        "training": proposed.slope,
        "stated": stated,
        "estimated": estimated,
        "used": stated if usable else estimated,
    }


def across_speakers(
    systems: Systems, proposed: Proposed, tested: Speaker, slope: float, tick: Callable[[], None]
) -> dict[str, Scores]:
    """The rows that are trained on one speaker and tested on the other."""
    training, unwarped = proposed.speaker, proposed.trained
    if proposed.slope != UNWARPED:
        unwarped = systems.train(training, "relevant", UNWARPED)
    tick()
    adjacent = systems.train(training, "adjacent", UNWARPED)
    tick()
    estimates = systems.apply(proposed.trained, tested, slope)
    together = {channel: pooled(by_size)[None] for channel, by_size in estimates.items()}
    return {
        "IA-1": score(estimates, tested, proposed.trained),
        "IA-3": score(systems.apply(adjacent, tested, UNWARPED), tested, adjacent),
        "IA-1 without VTLN": score(systems.apply(unwarped, tested, UNWARPED), tested, unwarped),
        "IA-1, sizes pooled": score(together, tested),
        "phone means": score(_phone_means(training, tested, list(estimates)), tested),
    }


def sweep(systems: Systems, proposed: Proposed, tested: Speaker) -> dict[str, Any]:
    """IA-1 under each slope for the tested speaker. It reads their EMA, so it chooses nothing."""
    slopes = sorted(set(systems.config.sweep))
    scores = [score(systems.apply(proposed.trained, tested, slope), tested) for slope in slopes]
    return {"slopes": slopes, "pcc": [one["pcc"] for one in scores]}
