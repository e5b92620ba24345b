"""Writes trajectories for R, NumPy, MVIEW, the Edinburgh Speech Tools and Praat."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from aai_jax.features.cepstra import SAMPLE_RATE
from aai_jax.inference.trajectories import Trajectories
from aai_jax.protocol.channels import sensor_and_axis, sensors_of

FORMAT_VERSION = 1
BLOCK_ROWS = 8192

Columns = dict[str, Float[np.ndarray, " frame"]]


@dataclasses.dataclass(frozen=True)
class Output:
    trajectories: Trajectories
    rate: float
    tract: Columns
    sound: Any  # Gives 16 kHz samples in slices.
    simulated: bool

    @property
    def extras(self) -> Columns:
        result = self.trajectories
        spreads = () if result.spread is None else result.spread.T
        named = {f"{c}_spread": own for c, own in zip(result.channels, spreads, strict=False)}
        return {"valid": result.valid.astype(np.float32), **self.tract, **named}

    @property
    def columns(self) -> Columns:
        result = self.trajectories
        return dict(zip(result.channels, result.positions.T, strict=True)) | self.extras


def _characters(values: Float[np.ndarray, " frame"], decimals: int) -> list[np.ndarray]:
    """Each place of the numbers as text, with 0 where it is blank. NaN is all blank.

    Formatting an hour's numbers one by one would take a tenth as long as inverting it.
    """
    known, places = np.isfinite(values), list[np.ndarray]()
    rest = np.rint(np.abs(np.where(known, values, 0), dtype=float) * 10**decimals).astype(np.uint64)
    while len(places) <= decimals or rest.any():
        shown, higher = known if len(places) <= decimals else rest > 0, rest // 10
        places.append(shown * (ord("0") + (rest - 10 * higher).astype(np.uint8)))
        rest = higher
    point = [known * np.uint8(ord("."))] * bool(decimals)
    sign = (known & (values < 0)) * np.uint8(ord("-"))
    return [*places[:decimals], *point, *places[decimals:], sign][::-1]


def _csv(path: Path, output: Output) -> None:
    columns = {"time": output.trajectories.times} | output.columns
    decimals = {"time": 2 if output.rate == 100 else 6, "valid": 0}
    with path.open("wb") as stream:
        stream.write(",".join(columns).encode() + b"\n")
        for start in range(0, len(columns["time"]), BLOCK_ROWS):
            places = []
            for name, values in columns.items():
                places += _characters(values[start : start + BLOCK_ROWS], decimals.get(name, 3))
                places.append(np.full_like(places[0], ord(",")))
            places[-1][:] = ord("\n")
            stream.write(np.array(places).T.tobytes().translate(None, b"\0"))


def _npz(path: Path, output: Output) -> None:
    arrays = {name: value for name, value in vars(output.trajectories).items() if value is not None}
    facts = {"format_version": FORMAT_VERSION, "simulated": output.simulated}
    np.savez(path, allow_pickle=False, **arrays, **output.tract, **facts)


def _mview(path: Path, output: Output) -> None:
    """One struct array, named like the file: the audio, and then x, y and z for each sensor."""
    import scipy.io

    result = output.trajectories
    sensors = {s: np.zeros((len(result.times), 3), np.float32) for s in sensors_of(result.channels)}
    for channel, track in zip(result.channels, result.positions.T, strict=True):
        sensor, axis = sensor_and_axis(channel)
        sensors[sensor][:, "xyz".index(axis)] = track
    signals = sensors | {name.upper(): track[:, None] for name, track in output.extras.items()}
    source = "aai-jax" + ", trained on simulated speech" * output.simulated
    entries = [("AUDIO", float(SAMPLE_RATE), output.sound[:][:, None], source)]
    entries += [(name, float(output.rate), signal, source) for name, signal in signals.items()]
    struct = np.array([entries], [(name, object) for name in ("NAME", "SRATE", "SIGNAL", "SOURCE")])
    variable = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", path.stem, flags=re.ASCII))
    scipy.io.savemat(path, {variable[:63]: struct})


def _est(path: Path, output: Output) -> None:
    columns, times = output.columns, output.trajectories.times
    header = ["EST_File Track", "DataType binary", "ByteOrder 01", f"NumFrames {len(times)}"]
    header += [f"NumChannels {len(columns)}", "EqualSpace 1", "BreaksPresent true"]
    header += [f"Channel_{index} {name}" for index, name in enumerate(columns)]
    header += ["units mm", f"simulated_model {int(output.simulated)}", "EST_Header_End\n"]
    rows = np.stack([times, np.ones(len(times)), *columns.values()], axis=1, dtype="<f4")
    path.write_bytes("\n".join(header).encode() + rows.tobytes())


def _praat(path: Path, output: Output) -> None:
    """A collection with a Sound for each column: Praat gives a Sound's channels no names."""
    columns, frames, step = output.columns, len(output.trajectories.times), 1 / output.rate
    domain = f"0 {len(output.sound) / SAMPLE_RATE!r} {frames} {step!r} 0\n1 1 1 1 1\n"
    with path.open("w", encoding="utf-8") as stream:
        stream.write(f'File type = "ooTextFile"\nObject class = "Collection"\n\n{len(columns)}\n')
        for name, track in columns.items():
            values = ("%.3f\n" * frames % tuple(track.tolist())).replace("nan", "--undefined--")
            stream.write(f'"Sound 2"\n"{name}"\n{domain}{values}')


class Format(NamedTuple):
    suffix: str
    write: Callable[[Path, Output], None]


FORMATS = {
    "csv": Format(".csv", _csv),
    "npz": Format(".npz", _npz),
    "mat": Format(".mat", _mview),
    "est": Format(".ema", _est),
    "praat": Format(".Collection", _praat),
}
