"""mngu0 (Richmond, Hoole and King 2011): one speaker, who reads each prompt once.

`mngu0_s1_0001.ema` is an EST track at 200 Hz in cm, in which `_py` points backward and `_pz` up.
Its `.wav` and `.lab` come in other packages.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aai_jax.corpus.est import read_track
from aai_jax.corpus.labels import read_labels
from aai_jax.corpus.pairing import has_name, paired
from aai_jax.corpus.sound import read_sound
from aai_jax.corpus.tables import Table
from aai_jax.corpus.tracks import at_frame_rate
from aai_jax.corpus.utterance import Corpus, LeftOut, Recording, Utterance
from aai_jax.errors import InputError
from aai_jax.protocol.channels import channels_of, sensor_and_axis

SPEAKER = "mngu0"
NAME = re.compile(r"mngu0_s\d_\d{4}\w*")
COILS = {"TR": "t3", "TB": "t2", "TT": "t1", "UL": "upperlip", "LL": "lowerlip", "JAW": "jaw"}
KNOWN_CHANNELS = channels_of(COILS)
MM_PER_UNIT = 10
REAR_TONGUE_MM = 30, 80  # Behind the incisors. It is near 54 in the corpus.
NORMALISED = "ema_norm"
CURE = "Give the package mngu0_s1_ema_basic."


def read_columns(path: Path) -> Table:
    """In mm, with x lateral, y backward and z up."""
    names, times, values = read_track(path)
    kept = [at for at, name in enumerate(names) if re.search("_p[xyz]$", name)]
    headings = tuple(re.sub("_p(.)$", r"_\1", names[at]) for at in kept)
    return Table(headings, values[:, kept] * MM_PER_UNIT, times)


def _read(paths: dict[str, Path], name: str, channels: tuple[str, ...]) -> Utterance:
    headings, values, times = read_columns(paths[".ema"])
    tracks = dict(zip(map(str.lower, headings), values.T, strict=True))
    if lacking := [name for name in channels_of(COILS.values(), "yz") if name not in tracks]:
        raise InputError(f"{paths['.ema']} has no coil {sensor_and_axis(lacking[0])[0]}. {CURE}")
    rear = tracks["t3_y"][np.isfinite(tracks["t3_y"])]
    if len(rear) and not REAR_TONGUE_MM[0] < np.median(rear) < REAR_TONGUE_MM[1]:
        raise InputError(
            f"{paths['.ema']} is normalised, or not in cm: its T3_py is about "
            f"{np.median(rear) / MM_PER_UNIT:.2f}, where 5.4 is expected. {CURE}"
        )
    columns = [
        -tracks[f"{COILS[sensor]}_y"] if axis == "x" else tracks[f"{COILS[sensor]}_z"]
        for sensor, axis in map(sensor_and_axis, channels)
    ]
    assert times is not None
    ema, (audio, rate) = at_frame_rate(times, np.transpose(columns)), read_sound(paths[".wav"])
    phones = read_labels(paths[".lab"]) if ".lab" in paths else ()
    return Utterance(SPEAKER, name, name, audio, rate, channels, ema, phones)


def owns(path: Path) -> bool:
    return has_name(path, NAME, ".ema")


def open_corpus(folder: Path, files: Sequence[Path], channels: tuple[str, ...]) -> Corpus:
    scaled = {p for p in files if NORMALISED in str(p.relative_to(folder.parent)).lower()}
    found, left_out = paired(
        [p for p in files if p not in scaled], NAME, (".ema", ".wav"), [".lab"]
    )
    if scaled and not found:
        raise InputError(f"{min(scaled)} is z-scored and trimmed of silence. {CURE}")
    if scaled:
        left_out.append(LeftOut(f"mngu0_s1_{NORMALISED}", "it is z-scored and trimmed of silence"))
    recordings = [
        Recording(
            SPEAKER,
            name,
            tuple(paths.values()),
            functools.partial(_read, paths, name, channels),
            session=name.split("_")[1],
        )
        for name, paths in found.items()
    ]
    return Corpus(folder, channels, recordings, left_out)
