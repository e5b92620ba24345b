"""From timed phones to audio and sensor positions, through VocalTractLab."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import vocaltractlab_cython as vtl
from jaxtyping import Float

from tools.simulator.sentences import SILENCE, TimedPhone
from tools.simulator.speakers import Speaker

AUDIO_RATE = 44100
SAMPLES_PER_STATE = 110  # 400.9 states a second, not 400
SAMPLES_PER_FRAME = 441
F0, CHINK, JAW_ANGLE, JAW_AND_LIPS = 0, 4, 3, slice(2, 6)
TONGUE_SURFACE = 16
RIGID_SENSORS = ((4, 8, 9), (5, 8, 9), (3, -1, -1))  # surface, rib and point of UL, LL, JAW
UPPER_INCISOR_CM = (4.7, -0.8)

# The synthesiser skips unknown symbols silently, so every phone is spelt out here.
SYMBOLS = {consonant.upper(): consonant for consonant in "pbtdkgfvszmnl"} | {
    "TH": "T", "DH": "D", "SH": "S", "ZH": "Z", "CH": "tS", "JH": "dZ", "NG": "N", "HH": "h",
    "W": "u", "Y": "i", "R": "2", "ER": "2", "AE": "E:", "AH": "9", "AH0": "@",
    "AA": "a", "AO": "O", "EH": "E", "IH": "I", "IY": "i", "UH": "U", "UW": "u",
    "EY": "E e", "AY": "a I", "OW": "O U", "AW": "a U", "OY": "O I",
}  # fmt: skip

States = Float[np.ndarray, "state parameter"]


def _segment_lines(phones: Sequence[TimedPhone]) -> Iterator[str]:
    for label, seconds in phones:
        known = label if label in SYMBOLS else label.rstrip("012")
        symbols = [""] if label == SILENCE else SYMBOLS[known].split()
        for symbol in symbols:
            yield f"name = {symbol}; duration_s = {seconds / len(symbols):.4f};\n"


def _plan_movement(
    phones: Sequence[TimedPhone], speaker: Speaker, scratch: Path
) -> tuple[States, States]:
    """The states of the glottis and of the tract."""
    segments, score, motor = (scratch / name for name in ("a.seg", "a.ges", "a.mot"))
    segments.write_text("".join(_segment_lines(phones)))
    vtl.phoneme_file_to_gesture_file(str(segments), str(score))
    tree = ElementTree.parse(score)
    for gesture in tree.iterfind("gesture_sequence[@type='vowel-gestures']/gesture"):
        gesture.set("time_constant_s", f"{speaker.vowel_time_constant_s:.6f}")
    tree.write(score)
    vtl.gesture_file_to_motor_file(str(score), str(motor))
    rows = [line for line in motor.read_text().splitlines() if not line.startswith("#")][2:]
    glottis, tract = np.loadtxt(rows[0::2]), np.loadtxt(rows[1::2])
    glottis[:, CHINK] += speaker.chink_offset
    tract[:, JAW_ANGLE] *= speaker.jaw_gain
    return glottis, tract


def _intonation(states: int, f0_hz: float, rng: np.random.Generator) -> Float[np.ndarray, " state"]:
    """A pitch that falls over the sentence and wanders around that line."""
    progress = np.linspace(0, 1, states)
    wander = np.interp(progress, np.linspace(0, 1, 9), rng.normal(0, 1.2, 9))
    return f0_hz * 2 ** ((2 - 4 * progress + wander) / 12)


def _sound(glottis: States, tract: States, speaker: Speaker) -> Float[np.ndarray, " sample"]:
    scale = np.repeat([speaker.pharynx_scale, speaker.mouth_scale], [16, 24])
    vtl.synthesis_reset()
    pieces = []
    for index in range(0, len(tract), 2):
        tube = vtl.tract_state_to_tube_state(tract[index], fast_calculation=True)
        lengths, areas = tube["tube_length"], tube["tube_area"]
        openness = np.clip((areas - 0.3) / 0.7, 0, 1)  # Constrictions keep their size.
        edges, scaled_edges = (np.r_[0, np.cumsum(lengths * factor)] for factor in (1, scale))
        pieces.append(
            vtl.synthesis_add_tube(
                2 * SAMPLES_PER_STATE if index else 0,
                lengths * scale,
                areas * (1 + (scale**2 - 1) * openness),
                tube["tube_articulator"],
                np.interp(tube["incisor_position"], edges, scaled_edges),
                tube["velum_opening"],
                tube["tongue_tip_side_elevation"],
                glottis[index],
            )
        )
    return np.concatenate(pieces)


def _cubic_terms(tract: States) -> Float[np.ndarray, "state term"]:
    factors = np.c_[np.ones(len(tract)), tract[:, JAW_AND_LIPS]].T
    triples = itertools.combinations_with_replacement(factors, 3)
    return np.stack([a * b * c for a, b, c in triples], axis=1)


@functools.cache
def _rigid_sensor_fit() -> Float[np.ndarray, "term 6"]:
    """Lips and jaw as a cubic in their four parameters: asking for each surface is slow."""
    rng = np.random.default_rng(0)
    tract = np.tile(vtl.get_shape("a-raw", "tract"), (400, 1))
    tract[:, JAW_AND_LIPS] = rng.uniform([-0.5, -7, -1, -0.3], [0, -1, 1, 1.6], (len(tract), 4))
    positions = [
        [
            vtl.get_surface_vertices(state, part)[rib, point, :2]
            for part, rib, point in RIGID_SENSORS
        ]
        for state in tract
    ]
    return np.linalg.lstsq(_cubic_terms(tract), np.reshape(positions, (-1, 6)))[0]


def _sensors(tract: States, frames: int, speaker: Speaker) -> Float[np.ndarray, "frame 12"]:
    times = np.arange(frames) * SAMPLES_PER_FRAME / SAMPLES_PER_STATE
    states = np.stack([np.interp(times, np.arange(len(tract)), track) for track in tract.T], 1)
    ribs = list(speaker.tongue_ribs)
    tongue = np.array([vtl.get_surface_vertices(s, TONGUE_SURFACE)[ribs, 5, :2] for s in states])
    rigid = (_cubic_terms(states) @ _rigid_sensor_fit()).reshape(frames, 3, 2)
    centimetres = np.concatenate([tongue, rigid], axis=1) - UPPER_INCISOR_CM
    return (centimetres * 10 * speaker.mouth_scale).reshape(frames, 12)


def speak(
    phones: Sequence[TimedPhone], speaker: Speaker, rng: np.random.Generator, scratch: Path
) -> tuple[Float[np.ndarray, " sample"], Float[np.ndarray, "frame 12"]]:
    """Audio at 44.1 kHz and EMA in mm at 100 Hz. The speaker must have been activated."""
    glottis, tract = _plan_movement(phones, speaker, scratch)
    glottis[:, F0] = _intonation(len(glottis), speaker.f0_hz, rng)
    # The score runs on after the last label; that part is only more silence.
    labelled = round(sum(phone.seconds for phone in phones) * AUDIO_RATE / SAMPLES_PER_STATE) + 6
    audio = _sound(glottis[:labelled], tract[:labelled], speaker)
    frames = len(audio) // SAMPLES_PER_FRAME
    return audio[: frames * SAMPLES_PER_FRAME], _sensors(tract, frames, speaker)
