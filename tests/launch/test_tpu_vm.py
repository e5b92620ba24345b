"""The workers' scripts really run, in a folder, with stand-ins for gcloud, pip, uv and aai."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from launch import tpu_vm

RUN = ["run", "vm", "--zone=z", "--spot", "--poll-seconds=0.05", "--workdir=gs://b/it's $HOME"]
GCLOUD = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("fake_gcloud.py"))])
STAND_INS = {
    "gcloud": f'exec {GCLOUD} "$@"',
    "python3": 'mkdir -p tools/bin; cp "$CLOUD/bin/uv" tools/bin',
    "uv": 'test -f source/pyproject.toml && mkdir -p venv/bin && cp "$CLOUD/bin/aai" venv/bin',
}


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    if not shutil.which("flock"):
        pytest.skip("the workers' scripts are for Linux")
    monkeypatch.setenv("CLOUD", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(tpu_vm, "SOURCES", ["pyproject.toml"])

    def with_aai(script):
        (tmp_path / "bin").mkdir()
        for name, text in (STAND_INS | {"aai": script}).items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{text}\n")
            (tmp_path / "bin" / name).chmod(0o755)
        return lambda name: (tmp_path / name).read_text().splitlines()

    return with_aai


def test_a_preempted_vm_is_made_again_and_values_arrive_as_typed(cloud, tmp_path):
    read = cloud("""
        if mkdir "$CLOUD/once"; then printf PREEMPTED >"$CLOUD/state"; exit 143; fi
        printf '%s\\n' "$@" "$(cat data/0/*/from source/configs/*)" >"$CLOUD/arguments" """)
    (tmp_path / "my config.py").write_text("!")
    odd = '--config.system="; touch $CLOUD/oops `id`'
    flags = ["--data=gs://b/a b'c/", f"--config={tmp_path / 'my config.py'}", "--", odd]
    assert tpu_vm.main([*RUN, *flags]) == 0
    assert read("arguments") == [
        "train",
        "--workdir=gs://b/it's $HOME",
        "--config=source/configs/my config.py",
        "--data=data/0/a b'c",
        odd,
        "gs://b/a b'c/!",
    ]
    changes = [call for call in read("calls") if call in ("create", "delete")]
    assert changes == ["create", "delete", "create", "delete"]


@pytest.mark.parametrize(("status", "tries"), [(2, 1), (1, 3)])
def test_a_failing_run_is_given_up_and_a_vm_that_was_there_stays(
    cloud, tmp_path, capfd, status, tries
):
    read = cloud(f'echo x >>"$CLOUD/tries"; echo the cause; exit {status}')
    (tmp_path / "disk").mkdir()
    (tmp_path / "state").write_text("READY")
    assert tpu_vm.main(RUN) == 1
    assert len(read("tries")) == tries
    assert "the cause" in capfd.readouterr().out
    assert not {"create", "delete"} & set(read("calls"))


def test_a_dry_run_and_a_local_work_folder_call_nothing(cloud, tmp_path, capsys):
    cloud("")
    assert tpu_vm.main([*RUN, "--dry-run"]) == 0
    assert "tpu-vm create vm --accelerator-type=v5litepod-8" in capsys.readouterr().out
    assert tpu_vm.main([*RUN, "--workdir=runs/x"]) == 1
    assert "give a gs:// path" in capsys.readouterr().err
    assert not (tmp_path / "calls").exists()
