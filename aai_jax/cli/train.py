"""`aai train`."""

from collections.abc import Mapping
from pathlib import Path

from aai_jax.config.loading import load_config, override
from aai_jax.corpus.folder import BUNDLED, read_corpus
from aai_jax.report.display import Display


def train(
    config_file: Path,
    overrides: Mapping[str, str],
    data: str | None,
    workdir: Path | None,
    *,
    cpu: bool,
) -> None:
    config, demo = load_config(config_file, demo=data is None)
    config = override(config, overrides)
    corpus = read_corpus(BUNDLED if data is None else data)

    from aai_jax.experiments import hardware  # After the checks that need no JAX.

    hardware.start_jax(cpu=cpu)
    notice = ""
    if data is None:
        what = "a small preset, not the paper-sized model," if demo else "training"
        notice = f"Without --data, this is {what} on the bundled simulated corpus."
    display = Display()
    display.say(f"Devices: {hardware.describe_devices()}. {notice}".strip())

    from aai_jax.experiments.run import run

    name = f"{config_file.stem}-{'demo' if demo else corpus.folder.resolve().name}"
    try:
        run(config, corpus, (workdir or Path("runs", name)).expanduser(), display, notice)
    finally:
        display.clear_status()
