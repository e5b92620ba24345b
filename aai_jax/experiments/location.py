"""Turns `--workdir` into a local folder, for a bucket and for each of several hosts."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from aai_jax import files, remote
from aai_jax.errors import InputError
from aai_jax.experiments.workdir import RECORD
from aai_jax.protocol.splits import stable_hash
from aai_jax.report.display import Display
from aai_jax.training import hosts

LOST_HOST = "(?i)gloo|nccl|coordination"  # The libraries whose errors mean that.


def _share_with_other_hosts(location: str, folder: Path) -> None:
    """The others work in copies that they throw away, so the first host alone writes."""
    hosts.largest(0)  # The first host now has the folder.
    if jax.process_index():
        remote.Bucket(location).download(folder)
    if not hosts.all_equal(stable_hash(*sorted(remote.stamps(folder)))):
        raise InputError(
            f"The hosts see different files in {location}. Give a --workdir that they share."
        )


@contextlib.contextmanager
def work_folder(location: str, display: Display) -> Iterator[Path]:
    """Messages name the location, and not the copy."""
    with contextlib.ExitStack() as stack:
        if jax.process_index():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="aai-jax-")))
        elif files.is_url(location):
            folder = stack.enter_context(remote.mirrored(location, RECORD))
        else:
            folder = Path(location).expanduser()
        if jax.process_count() > 1:
            _share_with_other_hosts(location, folder)
        if files.is_url(location) or jax.process_index():
            display.renamed = str(folder), location.rstrip("/")
        try:
            yield folder
        except InputError as error:
            raise InputError(str(error).replace(*display.renamed)) from error
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if jax.process_count() == 1 or not re.search(LOST_HOST, str(error)):
                raise
            raise InputError("Another host has stopped. The same command resumes.") from error
    hosts.largest(0)  # No host leaves while the first is still writing.
