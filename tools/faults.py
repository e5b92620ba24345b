"""Breaks a small run in every way that it should survive, and compares it with an unbroken one.

It takes about ten minutes on two cores: python tools/faults.py
"""

import argparse
import functools
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SMALL = {
    **dict.fromkeys(("network.width", "network.bank_width", "network.content_size"), 8),
    **dict.fromkeys(("network.blocks", "network.style_blocks"), 1),
    **dict.fromkeys(("vae.epochs", "dual_path.epochs"), 8),
    "network.content_inversion_blocks": 1,
    "data.folds": 2,
    "systems": "DP-VAE",
    "engine.checkpoint_seconds": 0.3,
}
LONGEST_WAIT = 600


class Run:
    def __init__(self, scratch: Path, name: str) -> None:
        self.folder, self.outside = scratch / name, scratch / "outside"

    def start(self, *flags: str) -> subprocess.Popen[str]:
        (self.outside / "temporary").mkdir(parents=True, exist_ok=True)
        places = {"AAI_JAX_CACHE": self.outside / "cache", "TMPDIR": self.outside / "temporary"}
        settings = [f"--config.{name}={value}" for name, value in SMALL.items()]
        command = [sys.executable, "-m", "aai_jax.launch", "--cpu", f"--workdir={self.folder}"]
        return subprocess.Popen(
            [*command, *settings, *flags],
            env=os.environ | {name: str(path) for name, path in places.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def start_hosts(self) -> list[subprocess.Popen[str]]:
        with socket.create_server(("127.0.0.1", 0)) as server:
            place = f"--coordinator=127.0.0.1:{server.getsockname()[1]}"
        return [self.start(place, "--hosts=2", f"--host-index={index}") for index in range(2)]

    def checkpoints(self) -> set[Path]:
        return {path for path in self.folder.glob("checkpoints/*/*") if path.name.isdigit()}

    def await_checkpoint(self, process: subprocess.Popen[str]) -> None:
        before = self.checkpoints()
        while process.poll() is None and not self.checkpoints() - before:
            time.sleep(0.05)

    def epochs(self) -> int:
        """How many have ever ended, over all stages and members."""
        logs = "".join(path.read_text() for path in self.folder.glob("train.log"))
        return len(set(re.findall(r"\S+ \S+ epoch \d+", logs)))

    def results(self) -> dict[str, Any]:
        results = json.loads((self.folder / "results.json").read_text())
        weights = {path.name: dict(np.load(path)) for path in self.folder.glob("model/*.npz")}
        return {"systems": results["systems"], "training": results["training"], "weights": weights}


def ended(process: subprocess.Popen[str], *statuses: int) -> str:
    output = process.communicate(timeout=LONGEST_WAIT)[0]
    if process.returncode not in statuses or "Traceback" in output:
        sys.exit(f"Status {process.returncode}, not one of {statuses}:\n{output}")
    return output


def kills(run: Run, unbroken: Run, count: int, seed: int) -> str:
    """They are spread over the run's epochs. Every other one may come sooner, as it starts up."""
    rng, moments = random.Random(seed), []
    for number, epochs in enumerate(sorted(rng.choices(range(unbroken.epochs()), k=count))):
        process, reached = run.start(), run.epochs()
        latest = time.monotonic() + (LONGEST_WAIT if number % 2 else rng.uniform(0, 15))
        wanted = min(max(epochs, reached + 1), unbroken.epochs())
        while process.poll() is None and run.epochs() < wanted and time.monotonic() < latest:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 0.3))
        if process.poll() is not None:
            sys.exit(f"The run ended before kill {number + 1}:\n{ended(process, 0)}")
        os.killpg(process.pid, signal.SIGKILL)
        ended(process, -signal.SIGKILL)
        moments.append(len(list(run.folder.glob("stages/*/*.npz"))))
        if number % 7 == 3:
            shutil.rmtree(run.outside)
    ended(run.start(), 0)
    np.testing.assert_equal(run.results(), unbroken.results())
    return f"{count} kills, with {moments} members finished: bit-identical"


def signals(run: Run, unbroken: Run) -> str:
    for number in (signal.SIGTERM, signal.SIGINT):
        run.await_checkpoint(process := run.start())
        process.send_signal(signal.SIGSTOP)  # It holds the folder, and cannot finish meanwhile.
        if number == signal.SIGTERM and "Another process" not in ended(run.start(), 2):
            sys.exit("A second process was not refused.")
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        ended(process, 128 + number)
    ended(run.start(), 0)
    np.testing.assert_equal(run.results(), unbroken.results())
    return "a second process is refused; SIGTERM and Ctrl-C: bit-identical"


def hosts(run: Run, unbroken: Run) -> str:
    first, second = run.start_hosts()
    run.await_checkpoint(first)
    second.terminate()
    for process in (first, second):
        ended(process, 128 + signal.SIGTERM)
    first, second = run.start_hosts()
    run.await_checkpoint(first)
    second.kill()
    killed = time.monotonic()
    ended(first, 2, -signal.SIGABRT)
    waited = time.monotonic() - killed
    first, second = run.start_hosts()
    if "RMSE" not in ended(first, 0) or "RMSE" in ended(second, 0):
        sys.exit("The first host, and no other, should print the table.")
    got, wanted = (r.results()["systems"]["DP-VAE"]["rmse_mm"] for r in (run, unbroken))
    np.testing.assert_allclose(got, wanted, rtol=0.05)
    return (
        f"SIGTERM to one host stops both; one outlives the other's death by {waited:.0f} s; "
        f"simulated RMSE {got:.4f} against {wanted:.4f} mm on one host"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("kills", "signals", "hosts"), nargs="+")
    flags = parser.parse_args()
    drills: dict[str, Callable[..., str]] = {
        "hosts": hosts,
        "signals": signals,
        "kills": functools.partial(kills, count=flags.kills, seed=flags.seed),
    }
    with tempfile.TemporaryDirectory() as scratch:
        unbroken = Run(Path(scratch), "unbroken")
        ended(unbroken.start(), 0)
        for name in flags.only or drills:
            print(f"{name}:", drills[name](Run(Path(scratch), name), unbroken), flush=True)


if __name__ == "__main__":
    main()
