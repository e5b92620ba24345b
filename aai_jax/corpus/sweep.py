"""Reads one of a lab's recordings, as its description says."""

import dataclasses
from pathlib import Path

import numpy as np
from jaxtyping import Float

from aai_jax.corpus import ema, labels
from aai_jax.corpus.description import FILE_NAME, MILLIMETRES, Setup
from aai_jax.corpus.sound import read_sound
from aai_jax.corpus.tables import Table
from aai_jax.corpus.text import read_text
from aai_jax.corpus.tracks import at_frame_rate
from aai_jax.corpus.utterance import Phone, Utterance
from aai_jax.errors import InputError, UnusableUtteranceError
from aai_jax.protocol.channels import FRAME_RATE, channels_of

SENTENCE_TIERS = ("sentences", "sentence", "utterances", "utterance")
SLACK_SECONDS, SLACK_SHARE = 0.35, 0.03  # Between the lengths of the audio and the tracks.


@dataclasses.dataclass(frozen=True)
class Sweep:
    speaker: str
    name: str
    setup: Setup
    tracks: Path
    sound: Path
    labels: Path | None
    prompt: str | Path
    phone_tier: str
    sentence_tier: str

    def _columns(self, table: Table, sensor: str) -> list[int]:
        source, axes = self.setup.sensors[sensor], (self.setup.forward[-1], self.setup.up[-1])
        if isinstance(source, tuple):
            choices = list(table.headings)
            folded = [heading.casefold() for heading in choices]
            found = [folded.index(s.casefold()) if s.casefold() in folded else None for s in source]
            lacking = f"columns {' and '.join(source)}"
        else:
            sensors = ema.sensor_columns(table.headings)
            own = next(
                (v for name, v in sensors.items() if name.casefold() == source.casefold()), {}
            )
            found, choices = [own.get(axis) for axis in axes], list(sensors)
            lacking = f"sensor {source} with axes {' and '.join(axes)}"
        if None in found:
            cure = f"Choose from {', '.join(choices)}" if choices else f"Write {sensor} = [1, 2]"
            raise InputError(
                f"{self.tracks} has no {lacking}, which {FILE_NAME} gives for {sensor}. {cure}"
                + ("." if choices else ", with its forward and up columns.")
            )
        columns = [column for column in found if column is not None]
        if np.isnan(table.values[:, columns]).all():
            raise UnusableUtteranceError(f"sensor {sensor} is missing: {source} is unused or empty")
        return columns

    def _ema(self) -> Float[np.ndarray, "frame channel"]:
        setup, table = self.setup, ema.read_columns(self.tracks)
        times = ema.times_of(table, self.tracks, setup.rate) + setup.audio_delay
        pairs = table.values[:, [self._columns(table, sensor) for sensor in setup.sensors]]
        signs = [-1 if axis.startswith("-") else 1 for axis in (setup.forward, setup.up)]
        cos, sin = (f(np.radians(setup.rotate_degrees)) for f in (np.cos, np.sin))
        turned = (pairs * signs * MILLIMETRES[setup.units or "mm"]) @ [[cos, sin], [-sin, cos]]
        return at_frame_rate(times, turned.reshape(len(times), -1))

    def _intervals(self) -> tuple[tuple[Phone, ...], tuple[Phone, ...]]:
        """Phones and sentences."""
        if self.labels is None or self.labels.suffix.lower() != ".textgrid":
            return labels.read_labels(self.labels) if self.labels else (), ()
        tiers = labels.read_tiers(self.labels)
        phones, sentences = (
            labels.named_tier(self.labels, tiers, named)
            if named
            else labels.find_tier(tiers, *usual)
            for named, usual in (
                (self.phone_tier, labels.PHONE_TIERS),
                (self.sentence_tier, SENTENCE_TIERS),
            )
        )
        return phones or (), sentences or ()

    def read(self) -> Utterance:
        tracks, (audio, rate) = self._ema(), read_sound(self.sound, self.setup.audio_channel)
        heard, moved = len(audio) / rate, len(tracks) / FRAME_RATE
        slack = SLACK_SECONDS + SLACK_SHARE * heard + abs(self.setup.audio_delay)
        if abs(heard - moved) > slack:
            raise UnusableUtteranceError(
                f"its audio lasts {heard:.2f} s and its tracks {moved:.2f} s, so the rate is wrong "
                "or one is cut short"
            )
        prompt = read_text(self.prompt).strip() if isinstance(self.prompt, Path) else self.prompt
        channels = channels_of(self.setup.sensors)
        return Utterance(
            self.speaker, self.name, prompt, audio, rate, channels, tracks, *self._intervals()
        )
