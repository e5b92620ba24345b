"""Says whether recordings are fit to train on, and draws them. Drafts a lab's description."""

import argparse
from pathlib import Path

from aai_jax.errors import InputError

UNFIT = 1


def declare(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if a fault would stop training."
    parser.add_argument("data", nargs="+", help="folders of recordings, or 'bundled'")
    parser.add_argument("--out", type=Path, help="the page to write; default: check-DATA.html")
    parser.add_argument(
        "--config",
        type=Path,
        default=Path("configs/dp_vae.py"),
        help="the one to train with, whose prepared arrays are then ready; default: %(default)s",
    )


def run(flags: argparse.Namespace) -> int:
    from aai_jax.checks.review import review
    from aai_jax.config import Config
    from aai_jax.config.loading import load_config, override
    from aai_jax.corpus.draft import write_draft
    from aai_jax.corpus.folder import UndescribedError, read_corpus
    from aai_jax.features.preparation import prepare
    from aai_jax.protocol.channels import channels_of
    from aai_jax.report import checking
    from aai_jax.report.display import Display

    if flags.out and flags.out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out names the page, so end it in .html, unlike {flags.out}.")
    given, display = override(load_config(flags.config, demo=False)[0], flags.overrides), Display()
    config = given if isinstance(given, Config) else Config()
    try:
        corpus = read_corpus(flags.data, channels_of(config.data.sensors) or None)
    except UndescribedError as error:
        display.say(
            f"These files do not state which sensor is which. Fill in the draft, "
            f"{write_draft(error.folder, error.files)}, and run aai check again."
        )
        return UNFIT
    try:
        prepared = prepare(
            corpus, config.front_end, config.data, lambda share: display.status("Reading", share)
        )
    finally:
        display.clear_status()
    result, name = review(corpus, prepared), corpus.folder.resolve().name
    for line in checking.lines(result):
        display.say(line)
    page = (flags.out or Path(f"check-{name}.html")).expanduser()
    checking.write_page(page, name, result)
    display.say(f"Pictures: {page}")
    return UNFIT if result.grave else 0
