"""The usual articulatory channels: millimetres, x forward, z up."""

from collections.abc import Iterable, Sequence

FRAME_RATE = 100
TONGUE_SENSORS = ("TR", "TB", "TT")
SENSORS = (*TONGUE_SENSORS, "UL", "LL", "JAW")


def channels_of(sensors: Iterable[str], axes: str = "xz") -> tuple[str, ...]:
    return tuple(f"{sensor}_{axis}" for sensor in sensors for axis in axes)


CHANNELS = channels_of(SENSORS)


def sensor_and_axis(channel: str) -> tuple[str, str]:
    sensor, _, axis = channel.rpartition("_")
    return sensor, axis


def sensors_of(channels: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(sensor_and_axis(channel)[0] for channel in channels))


def tongue_columns(channels: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(channels) if sensor_and_axis(name)[0] in TONGUE_SENSORS]
