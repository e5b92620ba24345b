import dataclasses
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import filelock
import pytest

from aai_jax.cli.main import main
from aai_jax.config import Config
from aai_jax.config.loading import flatten
from tests.support.corpora import TINY, make_utterance, make_utterances, write_corpus
from tests.support.jobs import identical, stored

ROOT = Path(__file__).parents[2]
LAUNCH = [sys.executable, "-m", "aai_jax.launch"]
TINY_FLAGS = [
    f"--config.{name}={value}"
    for name, value in flatten(TINY.model_dump()).items()
    if value != flatten(Config().model_dump())[name]
]
FLOORS_ONLY = ["--config.systems", "mean", "--config.system=mean"]


def _truncate(data, work):
    path = next(data.rglob("M01*.mat"))
    path.write_bytes(path.read_bytes()[:3000])


def _matlab_7_3(data, work):
    header = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"
    next(data.rglob("M01*.mat")).write_bytes(header.ljust(512) + b"\x89HDF\r\n\x1a\n")


def _twin(data, work):
    twin = dataclasses.replace(make_utterance("F01", 0), speaker="M01", name="M01_B09_S01_R01_N")
    write_corpus(data, [twin])


def _foreign_files(data, work):
    work.mkdir()
    (work / "results.json").write_text("mine")


BAD_INPUT = {
    "no folder": (lambda data, work: shutil.rmtree(data), []),
    "holds no recordings": (lambda data, work: [p.unlink() for p in data.rglob("*.mat")], []),
    "by one speaker, F01": (
        lambda data, _: [p.unlink() for p in sorted(data.rglob("*.mat"))[1:]],
        [],
    ),
    "is truncated": (_truncate, []),
    "MATLAB 7.3 file. Save it again": (_matlab_7_3, []),
    "same recording under two speakers": (_twin, []),
    "not from a run": (_foreign_files, []),
    "is a file": (lambda data, work: work.touch(), []),
    "Did you mean vae.epochs?": (None, ["--config.vae.epoks=3"]),
    "There is no system DPVAE": (None, ["--config.systems=DPVAE"]),
    "needs EMA": (None, ["--config.system=DP-VAE_cnt"]),
    "unrecognized arguments: --dta": (None, ["--dta=x"]),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_gets_one_line(tmp_path, capsys, message):
    data, work = write_corpus(tmp_path / "data", make_utterances(["F01", "M01"], 2)), tmp_path / "w"
    spoil, flags = BAD_INPUT[message]
    if spoil:
        spoil(data, work)
    assert main(["train", f"--data={data}", f"--workdir={work}", *flags]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (work / "run.json").exists()


def test_a_folder_in_use_is_refused(tmp_path, capsys):
    data = write_corpus(tmp_path / "data", make_utterances(sentences=2))
    with filelock.FileLock(tmp_path / "work" / ".lock"):
        assert main(["train", f"--data={data}", f"--workdir={tmp_path / 'work'}"]) == 2
    assert "Another process" in capsys.readouterr().err


def test_one_sentence_a_speaker_is_said_to_leave_no_validation(tmp_path, capsys):
    data = write_corpus(tmp_path / "data", make_utterances(sentences=1))
    assert main(["train", f"--data={data}", f"--workdir={tmp_path / 'work'}", *FLOORS_ONLY]) == 0
    assert "nothing to validate on" in capsys.readouterr().out


def test_a_gpu_that_jax_cannot_use_is_not_passed_over(tmp_path):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'GPU 0: NVIDIA H100'\n")
    program.chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    environment |= {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "CUDA_VISIBLE_DEVICES": "",
    }
    data = write_corpus(tmp_path / "data", make_utterances(sentences=2))
    command = [*LAUNCH, f"--data={data}", f"--workdir={tmp_path / 'work'}", *FLOORS_ONLY]
    refused = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert refused.returncode == 2
    assert "pip install -U 'jax[cuda12]'" in refused.stderr.splitlines()[-1]
    asked = subprocess.run([*command, "--cpu"], env=environment, cwd=ROOT, capture_output=True)
    assert asked.stdout.startswith(b"Devices: CPU")
    assert asked.returncode == 0


def test_a_run_killed_and_resumed_equals_an_unbroken_one(tmp_path):
    """tools/faults.py kills one twenty times."""
    data = write_corpus(tmp_path / "data", make_utterances())
    flags = [f"--data={data}", "--cpu", *TINY_FLAGS, "--config.systems=DP-VAE"]
    flags += ["--config.vae.epochs=8", "--config.dual_path.epochs=8"]
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    assert main(["train", *flags, f"--workdir={unbroken}"]) == 0
    flags.append(f"--workdir={broken}")
    command = [*LAUNCH, *flags, "--config.engine.checkpoint_seconds=0"]
    with subprocess.Popen(command, cwd=ROOT) as process:
        while not list(broken.glob("checkpoints/ac-VAE/[4-9]")):
            assert process.poll() is None, "the run ended before it could be killed"
            time.sleep(0.01)
        process.kill()
    assert main(["train", *flags]) == 0
    assert (broken / "train.log").read_text().count(" ac-VAE all-seed0 epoch 1:") == 1
    for path in unbroken.glob("[ms]*/**/*.npz"):
        assert identical(*map(stored, (path, broken / path.relative_to(unbroken))))
    a, b = (json.loads((work / "results.json").read_text()) for work in (unbroken, broken))
    assert (a["systems"], a["training"]) == (b["systems"], b["training"])


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={tmp_path}",
    ]
    subprocess.run(build, cwd=ROOT, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    done = subprocess.run(
        [*LAUNCH, "--config=configs/dp_vae.py", *FLOORS_ONLY],
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    notices = [line for line in done.stdout.splitlines() if "small preset" in line]
    assert len(notices) == 2
    assert done.stdout.startswith(notices[0])
    assert all("simulated corpus" in line for line in notices)
    results = json.loads((tmp_path / "runs" / "dp_vae-demo" / "results.json").read_text())
    assert (results["simulated"], results["utterances"]) == (True, 800)


def test_help_imports_nothing_heavy():
    code = "import sys, aai_jax.cli.main; sys.exit(bool({'jax', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
