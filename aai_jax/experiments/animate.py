"""From a model and a recording to a moving picture."""

import copy
import difflib
from pathlib import Path

import numpy as np

from aai_jax.corpus.utterance import Corpus, Utterance
from aai_jax.errors import InputError
from aai_jax.features.cepstra import HOP, SAMPLE_RATE
from aai_jax.features.examples import fill_gaps
from aai_jax.features.front_end import SHORTEST_SPEECH_FRAMES
from aai_jax.inference import audio
from aai_jax.inference.model import Model, naming
from aai_jax.inference.trajectories import Trajectories
from aai_jax.protocol.channels import FRAME_RATE
from aai_jax.report import animation, scene

Part = tuple[float, float | None]  # Seconds.


def find_utterance(corpus: Corpus, name: str) -> Utterance:
    """By its name, or as SPEAKER/NAME."""
    wanted = name.casefold()
    found = [
        r
        for r in corpus.recordings
        if wanted in (r.name.casefold(), f"{r.speaker}/{r.name}".casefold())
    ]
    if len(found) > 1:
        raise InputError(f"Several speakers have a {name}. Choose as in {found[0].speaker}/{name}.")
    if not found:
        [near] = difflib.get_close_matches(name, [r.name for r in corpus.recordings], 1, 0)
        raise InputError(f"{corpus.folder} has no utterance {name}. Did you mean {near}?")
    return found[0].read()


def _frames(part: Part, sound: audio.Sound, out: Path) -> slice:
    (start, end), seconds = part, len(sound) / SAMPLE_RATE
    end = seconds if end is None else min(end, seconds)
    if not 0 <= start <= end - SHORTEST_SPEECH_FRAMES / FRAME_RATE:
        raise InputError(f"The sound lasts {seconds:.2f} s. Give a --start and --end within it.")
    animation.check_output(out, end - start)
    return slice(round(start * FRAME_RATE), int(end * FRAME_RATE), FRAME_RATE // scene.FRAME_RATE)


def _measured(utterance: Utterance, result: Trajectories) -> np.ndarray:
    """Moved to the predicted mean, as the model predicts movement and not posture."""
    ema, _ = fill_gaps(utterance.with_channels(result.channels).ema, 0)
    ema = ema[np.arange(len(result.times)).clip(max=len(ema) - 1)]
    speech = result.valid if result.valid.any() else ~result.valid
    return ema + (result.positions - ema)[speech].mean(axis=0)


def animate(
    model: Model,
    source: Path | Utterance,
    out: Path,
    part: Part,
    *,
    simulated_speech: bool = False,
    channel: int | None = None,
    force: bool = False,
) -> None:
    description, notes = model.description, ["Dots are sensors; the outlines are a sketch."]
    heading, title = "predicted", source.name
    if isinstance(source, Utterance):
        title = f"{source.speaker}: {source.sentence or source.name}"
        notes.append("Both panels have the predicted mean posture.")
        if unheard := model.weights_without(source.speaker):
            model = copy.copy(model)
            model.weights = unheard
            heading += ", by a model that never heard this speaker"
        elif source.speaker in description.training_speakers:
            heading += ", by a model trained on this speaker"
    if description.simulated or simulated_speech:
        kinds = ["speech"] * simulated_speech + ["training data"] * description.simulated
        notes.insert(0, f"Simulated {' and '.join(kinds)}.")
    samples, rate = (
        (source, None) if isinstance(source, Path) else (source.audio, source.sample_rate)
    )
    with naming(source), audio.decode(samples, rate, channel, force) as sound:
        frames = _frames(part, sound, out)
        result = model.invert_sound(sound, force=force)
        heard = sound[frames.start * HOP : frames.stop * HOP]
    panels = {heading: result.positions[frames]}
    if isinstance(source, Utterance):
        panels["simulated" if simulated_speech else "measured"] = _measured(source, result)[frames]
    valid, caption = result.valid[frames], " ".join(notes)
    shown = scene.make_scene(panels, result.channels, valid, heard, title=title, caption=caption)
    animation.write(out, shown)
