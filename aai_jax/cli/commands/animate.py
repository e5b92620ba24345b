"""Shows tongue, lips and jaw moving with the sound, as an MP4, a GIF or a page."""

import argparse
from pathlib import Path

from aai_jax.cli import using
from aai_jax.errors import InputError


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help=using.MODEL_HELP)
    add("speech", help="an audio file; or, with --data, the name of an utterance")
    add("--out", type=Path, required=True, help="a file that ends in .mp4, .gif or .html")
    add("--data", help="a folder of recordings, or 'bundled', to show measured beside predicted")
    add("--start", type=float, default=0, help="in seconds")
    add("--end", type=float, help="in seconds")
    using.declare_audio(parser)
    add("--overwrite", action="store_true", help="replace the file if it exists")
    using.declare_cpu(parser)


def run(flags: argparse.Namespace) -> None:
    from aai_jax.corpus.folder import read_corpus
    from aai_jax.experiments.animate import animate, find_utterance
    from aai_jax.report.animation import check_output

    check_output(out := flags.out.expanduser())
    if out.exists() and not flags.overwrite:
        raise InputError(f"{out} exists. Give another --out, or add --overwrite.")
    corpus = read_corpus(flags.data) if flags.data else None
    source = find_utterance(corpus, flags.speech) if corpus else Path(flags.speech).expanduser()
    animate(
        using.open_model(flags.model, cpu=flags.cpu),
        source,
        out,
        (flags.start, flags.end),
        simulated_speech=bool(corpus and corpus.simulated),
        channel=flags.channel,
        force=flags.force,
    )
    print(f"Wrote {flags.out}.")
