"""A midsagittal sketch of the mouth around the sensors, frame by frame, for any way of drawing.

Only the dots are data. The outlines are there to be read as tongue, lips and jaw.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from aai_jax.features.cepstra import SAMPLE_RATE, Audio
from aai_jax.protocol.channels import TONGUE_SENSORS, channels_of, sensors_of

FRAME_RATE = 50
WIDTH, HEADER, STRIP, FOOTER = 960, 44, 56, 30  # Pixels.
PANEL_HEIGHT = 340
MARGIN_MM = 5
WAVE_POINTS = 480
THICKEST_LIP_MM = 9
TONGUE, SKIN, BONE, INK, FAINT = "#e08b8b", "#e9d9cf", "#b9b2a3", "#222222", "#999999"
# Points are x + z j, in mm.
JAW_OUTLINE = np.array([-1 + 7j, 1.5 + 7j, 2 + 0j, 1 - 6j, 3 - 13j, -1 - 17j, -8 - 15j, -4 - 5j])
DOT = 0.9 * np.exp(np.arange(10) * 2j * np.pi / 10)

Track = np.ndarray  # Complex, with a value for each frame.


class Shape(NamedTuple):
    colour: str
    points: Float[np.ndarray, "frame point 2"]  # In pixels.


@dataclasses.dataclass(frozen=True)
class Scene:
    title: str
    caption: str
    headings: Sequence[tuple[str, float]]  # Each with its place across the picture.
    shapes: Sequence[Shape]
    valid: Bool[np.ndarray, " frame"]
    audio: Audio
    pixels_a_mm: float

    height = HEADER + PANEL_HEIGHT + STRIP + FOOTER

    @property
    def seconds(self) -> float:
        return len(self.audio) / SAMPLE_RATE

    @property
    def waveform(self) -> Float[np.ndarray, "point 2"]:
        """Its outline, in the strip under the panels."""
        peaks = np.array([np.abs(part).max() for part in np.array_split(self.audio, WAVE_POINTS)])
        heights = 0.5 + 0.45 * STRIP * peaks / max(peaks.max(), 1e-9)
        across, middle = np.linspace(0, WIDTH, WAVE_POINTS), HEADER + PANEL_HEIGHT + STRIP / 2
        return np.r_[np.c_[across, middle - heights], np.c_[across, middle + heights][::-1]]


def _curve(*knots: Track | complex) -> Track:
    """A spline through them, for each frame."""
    from scipy.interpolate import CubicSpline

    points = np.stack(np.broadcast_arrays(*knots), axis=1)
    along = np.r_[0, (np.abs(np.diff(points.mean(axis=0))).clip(1) ** 0.5).cumsum()]
    basis = CubicSpline(along, np.eye(len(along)), bc_type="natural")
    return points @ basis(np.linspace(0, along[-1], 5 * len(along))).T


def _tongue(line: Sequence[Track]) -> Track:
    """From the root, through the sensors, and round the tip to the floor of the mouth."""
    rear, tip = line[0], line[-1]
    floor = 1j * (min(track.imag.mean() for track in line) - 28)
    root = (rear.real + rear.real.mean()) / 2 - 13 + floor
    under = 0.7 * tip.real.mean() + 0.3 * tip.real + floor
    behind, ahead = 0.6 * rear + 0.4 * root - 5 + 2j, tip + 4 - 4j
    return _curve(root, behind, *line, ahead, (ahead + under) / 2 - 2, under)


def _face(at: Mapping[str, Track], ever: Mapping[str, Track]) -> tuple[Track, Track]:
    """Palate to nose, and lower lip to chin. What stands still is placed from `ever`, the tracks
    of all panels, with the palate just over the tongue's reach."""
    upper, lower, jaw = at["UL"], at["LL"], at.get("JAW", at["LL"] - 13)
    thick = 1j * min((ever["UL"] - ever["LL"]).imag.min() / 2, THICKEST_LIP_MM)
    line = [ever[sensor] for sensor in TONGUE_SENSORS if sensor in ever]
    roof = [track.real.mean() + 1j * (track.imag.max() + 1.5) for track in line]
    rest, gum = upper.mean(), complex(jaw.real.mean() + 3, roof[-1].imag - 6)
    top = 1j * max(rest.imag + 27, max(point.imag for point in roof) + 9)
    back = roof[0].real - 14
    palate = back + top, back - 2 + 1j * (roof[0].imag - 1), *roof, gum
    lip = upper - 8 - thick, upper - 2 - 0.7 * thick, upper
    nose = rest - 1 + 9j, rest + 8 + 15j, rest.real + 1 + top
    chin = jaw + lower.mean() - jaw.mean()
    inside = (
        back - 14j + 1j * jaw.imag.mean(),
        jaw - 14 - 7j,
        jaw - 2 - 7j,
        jaw + 3 - 1j,
        lower - 8 + thick,
        lower - 2 + 0.7 * thick,
    )
    outside = (
        lower,
        (lower + chin) / 2 - 4 - 8j,
        chin - 4 - 18j,
        jaw - 1 - 23j,
        jaw - 20 - 21j,
        inside[0] - 7j,
    )
    return _curve(*palate, *lip, *nose), _curve(*inside, *outside)


def _sensors(
    positions: Float[np.ndarray, "frame channel"], channels: Sequence[str]
) -> dict[str, Track]:
    columns = dict(zip(channels, positions.T, strict=True))
    pairs = ((s, channels_of([s])) for s in sensors_of(channels))
    at = {s: columns[x] + 1j * columns[z] for s, (x, z) in pairs if {x, z} <= columns.keys()}
    return {sensor: track for sensor, track in at.items() if np.isfinite(track).all()}


def _outlines(at: Mapping[str, Track], ever: Mapping[str, Track]) -> Iterator[tuple[str, Track]]:
    line = [at[sensor] for sensor in TONGUE_SENSORS if sensor in at]
    if line and {"UL", "LL"} <= at.keys():
        yield from ((SKIN, part) for part in _face(at, ever))
    if "JAW" in at:
        yield BONE, at["JAW"][:, None] + JAW_OUTLINE
    if len(line) > 1:
        yield TONGUE, _tongue(line)
    yield from ((INK, track[:, None] + DOT) for track in at.values())


def make_scene(
    panels: Mapping[str, Float[np.ndarray, "frame channel"]],
    channels: Sequence[str],
    valid: Bool[np.ndarray, " frame"],
    audio: Audio,
    *,
    title: str,
    caption: str,
) -> Scene:
    """From positions at FRAME_RATE. The panels stand side by side, at one scale."""
    sensors = [_sensors(positions, channels) for positions in panels.values()]
    ever = {name: np.concatenate([at[name] for at in sensors if name in at]) for name in sensors[0]}
    drawn = [list(_outlines(at, ever)) for at in sensors]
    everything = np.concatenate([points.ravel() for own in drawn for _, points in own])
    low, high = (complex(f(everything.real), f(everything.imag)) for f in (np.min, np.max))
    room = WIDTH / len(panels)
    size = high - low + 2 * MARGIN_MM * (1 + 1j)
    scale, shapes, headings = min(room / size.real, PANEL_HEIGHT / size.imag), [], []
    for index, (name, own) in enumerate(zip(panels, drawn, strict=True)):
        centre = complex(room * (index + 0.5), HEADER + PANEL_HEIGHT / 2)
        headings.append((name, centre.real))
        for colour, points in own:
            placed = centre + scale * (points - (low + high) / 2).conj()
            shapes.append(Shape(colour, np.stack([placed.real, placed.imag], axis=-1)))
    return Scene(title, caption, headings, shapes, valid, audio, scale)
