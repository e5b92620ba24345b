"""The audio file beside a recording's tracks."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from aai_jax.errors import InputError

SUFFIXES = (".wav", ".flac", ".sph", ".ogg", ".aiff", ".aif")
BLOCK_SAMPLES = 2**20


def read_sound(path: Path, channel: int | None = None) -> tuple[Float[np.ndarray, " sample"], int]:
    """One channel, counted from 1, and its rate. Channels that differ need `channel`."""
    import soundfile  # Training from prepared arrays needs no audio library.

    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as sound:
            if (channel or 1) > sound.channels:
                raise InputError(
                    f"{path} has no audio channel {channel}, only {sound.channels}. "
                    "Correct audio_channel in the description."
                )
            parts = [np.empty(0, np.float32)]
            # In blocks, so that memory follows what the file holds and not what its header says.
            while len(block := sound.read(BLOCK_SAMPLES, "float32", always_2d=True)):
                if channel is None and (block[:, 1:] != block[:, :1]).any():
                    raise InputError(
                        f"{path} has {sound.channels} audio channels that differ. Say which holds "
                        "the speech, as audio_channel in the description."
                    )
                parts.append(np.ascontiguousarray(block[:, (channel or 1) - 1]))
            return np.concatenate(parts), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path} cannot be read as audio ({error.error_string}). Copy it again, or remove it."
        ) from error
