"""The format of simulated corpora, the bundled one included.

Utterances lie end to end on reels: `REEL.ogg` holds their audio and `REEL.npz` their EMA, as
differences between frames. `simulated-corpus.json` lists them, with their phones.
"""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from jaxtyping import Float

from aai_jax import files
from aai_jax.corpus.utterance import Corpus, Phone, Recording, Utterance
from aai_jax.errors import InputError
from aai_jax.protocol.channels import CHANNELS, FRAME_RATE
from aai_jax.protocol.splits import stable_hash

FORMAT_VERSION = 1
INDEX = "simulated-corpus.json"
BUNDLED = Path(__file__).with_name("bundled")
KNOWN_CHANNELS = CHANNELS
SAMPLE_RATE = 16000
HOP = SAMPLE_RATE // FRAME_RATE
EMA_STEP_MM = 0.05
# Simulated closures are digitally silent, as no room is. Noise would cost bits, so it is added on
# reading.
ROOM_NOISE_DB = -40


@functools.lru_cache(maxsize=1)
def _decode(
    sound: Path, tracks: Path, changed_ns: int
) -> tuple[Float[np.ndarray, " sample"], Float[np.ndarray, "frame channel"]]:
    try:
        with np.load(tracks) as stored:
            ema = np.cumsum(stored["steps"], axis=1).T * EMA_STEP_MM
        audio = soundfile.read(sound, frames=len(ema) * HOP, dtype="float32")[0]
        return audio.reshape(len(ema) * HOP), ema.astype(np.float32)
    except Exception as error:  # Both libraries raise many kinds on a damaged file.
        raise InputError(
            f"{sound} or {tracks.name} is damaged ({error}). Copy or simulate the corpus again."
        ) from error


def _read(reel: tuple[Path, Path], entry: dict[str, Any], channels: tuple[str, ...]) -> Utterance:
    all_audio, all_ema = _decode(*reel, max(path.stat().st_mtime_ns for path in reel))
    start, end = entry["frames"]
    audio = all_audio[start * HOP : end * HOP]
    noise = np.random.default_rng(stable_hash(entry["name"])).standard_normal(len(audio), "f4")
    edges = (np.cumsum([0, *entry["phone_ms"]]) / 1000).tolist()
    return Utterance(
        entry["speaker"],
        entry["name"],
        entry["sentence"],
        audio + noise * audio.std() * 10 ** (ROOM_NOISE_DB / 20),
        SAMPLE_RATE,
        channels,
        all_ema[start:end, [CHANNELS.index(channel) for channel in channels]],
        tuple(map(Phone, entry["phones"].split(), edges, edges[1:])),
        curated=True,
    )


def open_corpus(folder: Path, channels: tuple[str, ...]) -> Corpus:
    recordings = []
    for entry in files.read_json(folder / INDEX, FORMAT_VERSION)["utterances"]:
        reel = folder / f"{entry['reel']}.ogg", folder / f"{entry['reel']}.npz"
        read = functools.partial(_read, reel, entry, channels)
        recordings.append(Recording(entry["speaker"], entry["name"], (*reel, folder / INDEX), read))
    return Corpus(folder, channels, recordings, simulated=True)


def write_corpus(folder: Path, reels: Iterable[Sequence[Utterance]], seed: int) -> None:
    """Stores utterances whose audio is at 16 kHz and exactly as long as their EMA."""
    folder.mkdir(parents=True, exist_ok=True)
    entries = []
    for number, utterances in enumerate(reels):
        reel, start = f"reel{number:03d}", 0
        path = folder / f"{reel}.ogg"
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, compression_level=0.8) as sound:
            for utterance in utterances:
                sound.write(utterance.audio)
                phones = utterance.phones
                entries.append(
                    {
                        "speaker": utterance.speaker,
                        "name": utterance.name,
                        "sentence": utterance.sentence,
                        "reel": reel,
                        "frames": [start, start + len(utterance.ema)],
                        "phones": " ".join(phone.label for phone in phones),
                        "phone_ms": [round(1000 * (phone.end - phone.start)) for phone in phones],
                    }
                )
                start += len(utterance.ema)
        levels = np.round(np.concatenate([u.ema for u in utterances]).T / EMA_STEP_MM)
        steps = np.diff(levels, axis=1, prepend=0).astype(np.int16, order="C")
        np.savez_compressed(folder / f"{reel}.npz", steps=steps)
    files.write_json(folder / INDEX, FORMAT_VERSION, {"seed": seed, "utterances": entries})
