"""The audio file beside a recording's tracks."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from aai_jax.errors import InputError

SUFFIXES = (".wav", ".flac", ".sph", ".ogg", ".aiff", ".aif")
BLOCK_SAMPLES = 2**20
LONGEST_HOURS = 4
# libsndfile reads what is there, and at most notes in its log that the header claims more.
WAV_CLAIM = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
SPHERE_CLAIM = re.compile(rb"^NIST_1A.*?sample_count -i (\d+)", re.DOTALL)
CURE = "Copy it again, or remove it."


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A `soundfile.SoundFile` that holds all that its header claims."""
    import soundfile  # Training from prepared arrays needs no audio library.

    with path.open("rb") as stream:
        sphere = SPHERE_CLAIM.match(stream.read(1024))
    try:
        with soundfile.SoundFile(path) as sound:
            wav = WAV_CLAIM.search(sound.extra_info)
            if (wav and int(wav[1]) > int(wav[2])) or (sphere and int(sphere[1]) > sound.frames):
                raise InputError(f"{path} is truncated: its header claims more audio. {CURE}")
            yield sound
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path} cannot be read as audio ({error.error_string}). {CURE}"
        ) from error


def read_sound(path: Path, channel: int | None = None) -> tuple[Float[np.ndarray, " sample"], int]:
    """One channel, counted from 1, and its rate. Channels that differ need `channel`."""
    with opened(path) as sound:
        if (channel or 1) > sound.channels:
            raise InputError(
                f"{path} has no audio channel {channel}, only {sound.channels}. "
                "Correct audio_channel in the description."
            )
        if sound.frames > LONGEST_HOURS * 3600 * sound.samplerate:
            raise InputError(
                f"{path} lasts over {LONGEST_HOURS} hours. Cut the recording in parts."
            )
        audio, filled = np.empty(sound.frames, np.float32), 0
        # In blocks, so that the other channels are never held whole.
        while len(block := sound.read(BLOCK_SAMPLES, "float32", always_2d=True)):
            if channel is None and (block[:, 1:] != block[:, :1]).any():
                raise InputError(
                    f"{path} has {sound.channels} audio channels that differ. Say which holds "
                    "the speech, as audio_channel in the description."
                )
            audio[filled : filled + len(block)] = block[:, (channel or 1) - 1]
            filled += len(block)
        return audio[:filled], sound.samplerate
