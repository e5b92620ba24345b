"""Stands in for gcloud, with a folder as the VM. It knows only the documented flags that we use."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

FLAGS = {
    "list": {"format"},
    "create": {"accelerator-type", "version", "spot"},
    "delete": set(),
    "ssh": {"worker", "command"},
    "scp": {"worker"},
}

if __name__ == "__main__":
    cloud, (*group, verb) = Path(os.environ["CLOUD"]), sys.argv[1:5]
    if sys.argv[1] == "storage":
        sys.exit(Path(sys.argv[-1], "from").write_text(sys.argv[-2]) == 0)
    flags = dict(word[2:].partition("=")[::2] for word in sys.argv[5:] if word.startswith("--"))
    assert group == ["compute", "tpus", "tpu-vm"]
    assert {"zone"} <= flags.keys() <= FLAGS[verb] | {"zone", "project", "quiet"}
    disk, state = cloud / "disk", cloud / "state"
    with (cloud / "calls").open("a") as calls:
        print(verb, file=calls)
    if verb == "list":
        nodes = [{"name": "nodes/vm", "state": state.read_text()}] if state.exists() else []
        print(json.dumps([{"name": "nodes/other-vm", "state": "READY"}, *nodes]))
    elif verb == "create":
        disk.mkdir()
        state.write_text("READY")
    elif verb == "delete":
        state.unlink()
        shutil.rmtree(disk)
    elif state.read_text() != "READY":
        sys.exit(1)
    elif verb == "scp":
        shutil.copy(sys.argv[5], disk)
    else:
        sys.exit(subprocess.run(["bash", "-c", flags["command"]], cwd=disk).returncode)
