"""Times a sweep beside the same trials launched one by one, both with a warm compilation cache."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aai_jax.config import Parameter, SweepConfig
from aai_jax.config.loading import load_config, override
from tools.benchmarks.cases import Row
from tools.benchmarks.rows import make_row

CONFIG_FILE = """from aai_jax.config import SweepConfig
def get_config(): return SweepConfig.model_validate({settings!r})
"""


def _launch(config: SweepConfig, folder: Path) -> tuple[float, dict[str, Any]]:
    file = folder.with_suffix(".py")
    file.write_text(CONFIG_FILE.format(settings=config.model_dump()), encoding="utf-8")
    flags = f"--config={file}", "--data=bundled", f"--workdir={folder}"
    started = time.perf_counter()
    command = [sys.executable, "-m", "aai_jax.launch", *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, json.loads((folder / "sweep.json").read_text())


def _alone(config: SweepConfig, values: dict[str, Any]) -> SweepConfig:
    space = tuple(Parameter(name=name, values=(value,)) for name, value in values.items())
    return config.model_copy(update={"space": space, "trials": 1})


def rows(scratch: Path, hprc_sized: Path) -> Iterator[Row]:
    """Random search proposes the same trials in every fold, so one launch serves them all."""
    config = override(load_config(Path("configs/sweep.py"), demo=True)[0], {"search": "random"})
    _launch(override(config, {"trials": config.round_size}), scratch / "warm-up")
    together, record = _launch(config, scratch / "sweep")
    trials = record["studies"]["all"]["trials"]
    apart = [_launch(_alone(config, t["values"]), scratch / f"trial-{t['number']}") for t in trials]
    name = f"sweep: {len(trials)} trials in {len(record['studies'])} studies, demo size"
    theirs = {"peer": "one launch a trial", "peer_seconds": sum(seconds for seconds, _ in apart)}
    yield make_row(name, {"seconds": together, "hardware": record["hardware"]}, theirs)
