"""Position files of the Carstens AG500 and AG501.

Each frame holds seven float32 for each channel: x, y and z in mm, two angles, a fit error and a
spare. The AG501 puts a text header first, whose second line is its size. The AG500 puts none.
"""

import re
from pathlib import Path

import numpy as np

from aai_jax.corpus.tables import Table
from aai_jax.errors import InputError
from aai_jax.protocol.channels import channels_of

MAGIC = b"AG50xDATA"
VALUES = 7
AG500_CHANNELS, AG500_RATE = 12, 200
HEADER = re.compile(
    rb"AG50xDATA_V\d+\s+(\d{1,12})\s+NumberOfChannels=(\d{1,9})\s+SamplingFrequencyHz=(\d+\.?\d*)"
)
CURE = "Copy it again, or remove it."


def read_pos(path: Path) -> Table:
    """Sensors are named by their channel, from 1. The zeros of an unused channel become NaN."""
    with path.open("rb") as stream:
        head = stream.read(256)
    start, channels, rate = 0, AG500_CHANNELS, float(AG500_RATE)
    if head.startswith(MAGIC):
        if not (header := HEADER.match(head)) or not int(header[2]) * float(header[3]):
            raise InputError(f"{path} has a header with no size, channels or rate. {CURE}")
        start, channels, rate = int(header[1]), int(header[2]), float(header[3])
    size = path.stat().st_size
    frames, rest = divmod(size - start, channels * VALUES * 4)
    if frames < 1 or rest:
        layout = f"a header of {start} bytes" if start else "no header, as from an AG500,"
        raise InputError(
            f"{path} is truncated or damaged: {layout} and frames of {channels} channels do not "
            f"fit its {size} bytes. {CURE}"
        )
    positions = np.fromfile(path, "<f4", offset=start).reshape(frames, channels, VALUES)[..., :3]
    positions[~positions.any(axis=-1)] = np.nan
    headings = channels_of(map(str, range(1, channels + 1)), "xyz")
    return Table(headings, positions.reshape(frames, -1), np.arange(frames) / rate)
