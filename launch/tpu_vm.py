"""Runs aai-jax on a TPU VM, and makes the VM again whenever it is preempted.

It needs Python and the gcloud command, and no other package. docs/scaling.md has an example.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "aai_jax", "configs")
GONE = ("PREEMPTED", "TERMINATED")
BAD_INPUT = "2"
MOST_FAILURES = 3  # In a row, on a VM that stayed up.
MOST_UNANSWERED = 30  # Polls in a row; spot capacity can take that long to return.
MARK = "aai-state:"

# Scripts for every worker. All files lie in ~/aai, and `lock` is held for as long as a run lives.
INSTALL = """set -e; mkdir -p aai; cd aai; rm -rf source; mkdir source
tar -xzf ../aai-source.tar.gz -C source
python3 -m pip install --quiet --upgrade --target tools uv
tools/bin/uv venv --quiet --allow-existing --python 3.12 venv
tools/bin/uv pip install --quiet --python venv --reinstall-package aai-jax './source[tpu]'"""
COPY_DATA = """mkdir -p {folder}
gcloud storage rsync --recursive --delete-unmatched-destination-objects {url} {folder}"""
START = """cd aai; rm -f exit; exec 9>lock; flock --nonblock 9 || exit 0
nohup sh -c {job} >>log 2>&1 </dev/null &"""
STOP = """cd aai 2>/dev/null || exit 0; flock --nonblock lock true || kill "$(cat pid)"
flock --timeout 300 lock true"""
STATUS = f"""if [ -e aai/lock ] && ! flock --nonblock aai/lock true; then echo {MARK}running
else echo "{MARK}$(cat aai/exit 2>/dev/null || echo absent)"; fi"""


class LaunchError(Exception):
    pass


class Vm:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.name, self.dry_run = flags.name, flags.dry_run
        project = [f"--project={flags.project}"] if flags.project else []
        self._place = [f"--zone={flags.zone}", *project, "--quiet"]

    def gcloud(self, *arguments: str, capture: bool = False) -> str:
        command = ["gcloud", "compute", "tpus", "tpu-vm", *arguments, *self._place]
        if self.dry_run:
            print(shlex.join(command))
            return ""
        output = subprocess.PIPE if capture else None
        return subprocess.run(command, check=True, text=True, stdout=output).stdout

    def on_workers(self, script: str, worker: str = "all", *, capture: bool = False) -> str:
        arguments = self.name, f"--worker={worker}", f"--command={script}"
        return self.gcloud("ssh", *arguments, capture=capture)

    def state(self) -> str:
        """From the list, since `describe` fails alike for no VM and for no network."""
        nodes = json.loads(self.gcloud("list", "--format=json", capture=True) or "[]")
        own = (node["state"] for node in nodes if node["name"].rpartition("/")[2] == self.name)
        return next(own, "ABSENT")

    def statuses(self) -> set[str]:
        lines = self.on_workers(STATUS, capture=True).splitlines()
        return {line.removeprefix(MARK).strip() for line in lines if line.startswith(MARK)}

    def show_log(self, lines: int, worker: str = "0") -> None:
        self.on_workers(f"tail -n {lines} aai/log", worker)

    def delete(self) -> None:
        self.gcloud("delete", self.name)


def _create(vm: Vm, flags: argparse.Namespace) -> None:
    options = f"--accelerator-type={flags.type}", f"--version={flags.runtime}"
    vm.gcloud("create", vm.name, *options, *["--spot"] * flags.spot)


def _install_and_start(vm: Vm, flags: argparse.Namespace) -> None:
    vm.on_workers(STOP)  # Workers that outlived a failed one.
    command = ["venv/bin/aai", flags.job, f"--workdir={flags.workdir}"]
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "aai-source.tar.gz")
        with tarfile.open(archive, "w:gz") as tar:
            for name in SOURCES:
                tar.add(
                    CHECKOUT / name, name, filter=lambda i: None if "__pycache__" in i.name else i
                )
            if flags.config:
                tar.add(flags.config.resolve(), f"configs/{flags.config.name}")
                command.append(f"--config=source/configs/{flags.config.name}")
        vm.gcloud("scp", str(archive), f"{vm.name}:", "--worker=all")
    script = [INSTALL]
    for index, url in enumerate(flags.data):
        local = url if url == "bundled" else f"data/{index}/{url.rstrip('/').rpartition('/')[2]}"
        command.append(f"--data={local}")
        if url != "bundled":
            script.append(COPY_DATA.format(url=shlex.quote(url), folder=shlex.quote(local)))
    vm.on_workers("\n".join(script))
    job = f"{shlex.join(command + flags.arguments)} & echo $! >pid; wait $!; echo $? >exit"
    vm.on_workers(START.format(job=shlex.quote(job)))


class Watch:
    """Looks from outside, since a preempted VM can neither report nor restart itself."""

    def __init__(self, vm: Vm, flags: argparse.Namespace) -> None:
        self._vm, self._flags = vm, flags
        self.created = self._started = False
        self._failures = 0

    def poll(self) -> bool:
        """Takes the next step, and says whether the run has ended well."""
        vm, state = self._vm, self._vm.state()
        if state in (*GONE, "ABSENT"):
            print(f"{vm.name} is {state.lower()}, so it is being made.", flush=True)
            if state in GONE:
                vm.delete()
            self._started, self._failures, self.created = False, 0, True
            _create(vm, self._flags)
        elif state == "STOPPED":
            self._started = False
            vm.gcloud("start", vm.name)
        elif state != "READY":
            return False
        statuses = vm.statuses()
        if self._started and statuses == {"0"}:
            return True
        if "running" in statuses and statuses <= {"running", "0"}:
            self._started = True
            vm.show_log(1)
            return False
        self._failures += self._started
        if self._started and (statuses == {BAD_INPUT} or self._failures >= MOST_FAILURES):
            vm.show_log(20, "all")
            raise LaunchError("The run failed. Its last lines are above")
        _install_and_start(vm, self._flags)
        self._started = True
        return False

    def to_the_end(self) -> None:
        unanswered = 0
        while True:
            try:
                if self.poll() or self._vm.dry_run:
                    return
                unanswered = 0
            except subprocess.CalledProcessError as error:  # As during a preemption.
                unanswered += 1
                if unanswered >= MOST_UNANSWERED:
                    raise LaunchError("gcloud keeps failing. Its messages are above") from error
            time.sleep(self._flags.poll_seconds)


def _run(vm: Vm, flags: argparse.Namespace) -> None:
    if not flags.workdir.startswith("gs://"):
        raise LaunchError("A VM's disk is lost with it, so give a gs:// path as --workdir")
    for url in flags.data:
        if url != "bundled" and not url.startswith("gs://"):
            raise LaunchError(f"A VM cannot read {url}. Copy it to a bucket, and give that path")
    if flags.config and not flags.config.is_file():
        raise LaunchError(f"There is no config file {flags.config}")
    watch = Watch(vm, flags)
    try:
        watch.to_the_end()
        vm.show_log(20)
    except KeyboardInterrupt:
        flags.keep = True
        raise LaunchError("The run goes on unwatched. The same command watches it again") from None
    finally:
        if watch.created and not flags.keep:
            vm.delete()
        else:
            print(f"{vm.name} is left as it is, and costs money until you delete it.")
    print(f"The results go to {flags.workdir}.")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="create or reuse the VM, install, run on all workers, and watch",
        epilog="Arguments after -- go to aai, as in -- --config.vae.epochs=100.",
    )
    logs = commands.add_parser("logs", help="print the end of a worker's log")
    for command in (run, logs, commands.add_parser("delete", help="delete the VM")):
        command.add_argument("name", help="of the TPU VM")
        command.add_argument("--zone", required=True)
        command.add_argument("--project", help="default: gcloud's")
        command.add_argument("--dry-run", action="store_true", help="only print the commands")
    logs.add_argument("--worker", default="0", help="a number, or all")
    logs.add_argument("--lines", type=int, default=50)
    run.add_argument("--workdir", required=True, help="a gs:// path")
    run.add_argument("--data", action="append", default=[], help="a gs:// path, or bundled")
    run.add_argument("--config", type=Path, help="a file on this machine")
    run.add_argument("--job", choices=("train", "sweep"), default="train")
    run.add_argument("--type", default="v5litepod-8", help="default: %(default)s")
    run.add_argument("--runtime", default="v2-alpha-tpuv5-lite", help="must suit the type")
    run.add_argument("--spot", action="store_true")
    run.add_argument("--keep", action="store_true", help="do not delete a VM that this made")
    run.add_argument("--poll-seconds", type=float, default=60)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return parser.parse_args(
        arguments[:end], argparse.Namespace(arguments=list(arguments[end + 1 :]))
    )


def main(arguments: Sequence[str]) -> int:
    flags = _parse(arguments)
    vm = Vm(flags)
    try:
        if flags.command == "run":
            _run(vm, flags)
        elif flags.command == "logs":
            vm.show_log(flags.lines, flags.worker)
        else:
            vm.delete()
    except FileNotFoundError as error:
        print(f"{error.filename} was not found. This needs a checkout and gcloud.", file=sys.stderr)
    except subprocess.CalledProcessError:
        print("gcloud failed. Its message is above.", file=sys.stderr)
    except LaunchError as error:
        print(f"{error}.", file=sys.stderr)
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
