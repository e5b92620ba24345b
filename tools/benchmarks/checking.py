"""Times `aai check` as users run it, from its start to its page, on simulated speech."""

import contextlib
import dataclasses
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
import psutil
import soxr

from aai_jax import read_corpus
from aai_jax.corpus.description import FILE_NAME
from aai_jax.corpus.utterance import Utterance
from tools import lab_files
from tools.benchmarks.cases import HPRC_HOURS, Row
from tools.benchmarks.preparing import write_hprc_sized
from tools.benchmarks.rows import make_row

COMMAND = "import sys; from aai_jax.cli.main import main; sys.exit(main())"
AUDIO_RATE = 48000
LONG_RECORDINGS, LONG_SECONDS = 4, 900


def _recorded(utterance: Utterance, rng: np.random.Generator) -> Utterance:
    """With noise of its own, or it would be left out as a copy."""
    audio = soxr.resample(utterance.audio, utterance.sample_rate, AUDIO_RATE)
    noisy = (audio * 8000 + 10 * rng.standard_normal(len(audio), "f4")).astype(np.int16)
    return dataclasses.replace(utterance, audio=noisy, sample_rate=AUDIO_RATE)


def _repeated(speaker: str, seconds: float) -> Iterator[Utterance]:
    own = [r.read() for r in read_corpus().recordings if r.speaker == speaker]
    rng = np.random.default_rng(list(speaker.encode()))
    for utterance in itertools.cycle(own):
        if seconds <= 0:
            return
        seconds -= len(utterance.audio) / utterance.sample_rate
        yield _recorded(utterance, rng)


def _write_sweeps(folder: Path, speaker: str, seconds: float) -> None:
    lab_files.write_sweeps(folder / speaker, _repeated(speaker, seconds))


def _write_long(folder: Path, speaker: str, seconds: float) -> None:
    parts = list(_repeated(speaker, seconds))
    audio, ema = (np.concatenate([getattr(u, name) for u in parts]) for name in ("audio", "ema"))
    whole = dataclasses.replace(parts[0], audio=audio, ema=ema)
    lab_files.write_sound(folder / speaker / "1.wav", whole)
    lab_files.write_wave(folder / speaker / "1.tsv", whole)


def write_labs(beside: Path) -> tuple[Path, Path]:
    """Sentence by sentence from an AG501, and in long recordings from an NDI Wave."""
    speakers = sorted({recording.speaker for recording in read_corpus().recordings})
    sweeps, long = beside / "benchmark-sweeps", beside / "benchmark-long"
    for folder, write, suffix, who, seconds in (
        (sweeps, _write_sweeps, "pos", speakers, HPRC_HOURS * 3600 / len(speakers)),
        (long, _write_long, "tsv", speakers[:LONG_RECORDINGS], LONG_SECONDS),
    ):
        if not (folder / FILE_NAME).exists():
            joblib.Parallel(-1)(joblib.delayed(write)(folder, name, seconds) for name in who)
            files = f'files = "{{speaker}}/**/*.{suffix}"\n'
            (folder / FILE_NAME).write_text(files + lab_files.AXES + lab_files.SIX)
    return sweeps, long


def _check(data: Path, scratch: Path, status: int = 0) -> Row | None:
    """Peak memory is that of the command and its workers together."""
    arguments = "check", str(data), f"--out={scratch / 'check.html'}"
    environment = os.environ | {"AAI_JAX_CACHE": str(scratch / "checking")}
    with tempfile.TemporaryFile("w+") as output:
        started, spent, peak = time.perf_counter(), sum(os.times()[2:4]), 0
        process = psutil.Popen(
            [sys.executable, "-c", COMMAND, *arguments],
            cwd=Path(__file__).parents[2],
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = process, *process.children(recursive=True)
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        output.seek(0)
        said = output.read()
    if process.returncode != status:
        print(said, file=sys.stderr)
        return None
    totals = re.search(r"\d+ utterances, .* left out", said)
    return {
        "seconds": seconds,
        "cpu_seconds": sum(os.times()[2:4]) - spent,
        "peak_bytes": peak,
        "simulated": totals[0] if totals else True,
        "hardware": f"CPU, {joblib.cpu_count()} cores",
    }


def _overclaiming(folder: Path) -> Path:
    lab_files.write_sweeps(folder, read_corpus()[:1])
    path = folder / "pos" / "0001.pos"
    path.write_bytes(path.read_bytes().replace(b"Channels=16", b"Channels=999999999"))
    return folder


def rows(scratch: Path, hprc_sized: Path) -> Iterator[Row]:
    write_hprc_sized(hprc_sized)
    sweeps, long = write_labs(hprc_sized.absolute().parent)
    for name, data in (
        ("7.9 h of HPRC files", hprc_sized.absolute()),
        ("7.9 h of HPRC files, cached", hprc_sized.absolute()),
        ("7.9 h of .pos and .wav", sweeps),
        ("1 h of NDI .tsv at 400 Hz, in four recordings", long),
    ):
        yield make_row(f"check: {name}", _check(data, scratch))
    refused = _check(_overclaiming(scratch / "overclaiming"), scratch, status=2)
    yield make_row("check: refusing a header that claims too much", refused)
