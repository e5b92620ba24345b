"""Writes the trajectories of audio files. Run it again to skip what is finished."""

import argparse
import atexit
import collections
import gc
from pathlib import Path

from aai_jax.cli import using


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help=using.MODEL_HELP)
    add("audio", type=Path, nargs="+", help="WAV, FLAC, MP3, Ogg or SPHERE files, or folders")
    add("--out", type=Path, required=True, help="the folder to write to")
    formats = "csv", "npz", "mat", "est", "praat"
    add("--format", type=str.lower, choices=formats, default="csv", help="default: csv")
    add("--rate", type=float, default=100, help="frames a second (default: 100)")
    using.declare_audio(parser)
    add(
        "--textgrid",
        type=Path,
        nargs="?",
        const=True,
        help="invert the labelled intervals, and write intervals.csv; takes a TextGrid or a "
        "folder of them (default: beside the audio)",
    )
    add("--tier", help="the tier that holds one talker's intervals")
    add("--tract-variables", action="store_true", help="add lip aperture and the like")
    add("--palate", type=Path, help="a table of x and z in mm, which adds constriction degrees")
    add("--spread", action="store_true", help="add the deviation between the folds' models")
    add("--overwrite", action="store_true", help="replace outputs made with other settings")
    using.declare_cpu(parser)


def run(flags: argparse.Namespace) -> int:
    # Searching JAX's modules for garbage would take a quarter of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from aai_jax.corpus.palate import read_palate
    from aai_jax.inference.batch import Batch, Options
    from aai_jax.report.display import Display

    options = Options(
        format=flags.format,
        rate=flags.rate,
        channel=flags.channel,
        by_intervals=bool(flags.textgrid or flags.tier),
        tier=flags.tier,
        spread=flags.spread,
        tract_variables=flags.tract_variables or bool(flags.palate),
        palate=read_palate(flags.palate).tolist() if flags.palate else None,
    )
    batch = Batch(
        using.open_model(flags.model, cpu=flags.cpu, any_inputs=True),
        flags.audio,
        flags.out.expanduser(),
        options,
        label_place=flags.textgrid.expanduser() if isinstance(flags.textgrid, Path) else None,
        force=flags.force,
        overwrite=flags.overwrite,
    )
    display, counts = Display(), collections.Counter[str]()
    try:
        for state, message in batch.run():
            counts[state] += 1
            if message:
                using.tell(message)
            display.status("Inverting", counts.total() / len(batch.jobs))
    finally:
        display.clear_status()
    display.say(
        f"{counts['inverted']} inverted, {counts['skipped']} skipped as finished, "
        f"{counts['failed']} failed. Outputs: {flags.out}."
    )
    if options.by_intervals and (table := batch.write_table()):
        display.say(f"A row for each interval: {table}.")
    return 2 if counts["failed"] else 0
