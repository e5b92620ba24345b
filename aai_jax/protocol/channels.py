"""The usual articulatory channels: millimetres, x forward, z up."""

from collections.abc import Sequence

FRAME_RATE = 100
TONGUE_SENSORS = ("TR", "TB", "TT")
SENSORS = (*TONGUE_SENSORS, "UL", "LL", "JAW")
CHANNELS = tuple(f"{sensor}_{axis}" for sensor in SENSORS for axis in "xz")


def sensor_and_axis(channel: str) -> tuple[str, str]:
    sensor, _, axis = channel.rpartition("_")
    return sensor, axis


def tongue_columns(channels: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(channels) if sensor_and_axis(name)[0] in TONGUE_SENSORS]
