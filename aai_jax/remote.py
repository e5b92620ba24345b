"""Folders on a bucket. Work goes on in a local copy, whose changes are sent every few seconds.

A bucket replaces one file at a time. So the new files of an upload are first listed in `PENDING`,
and whoever finds that list later removes them: a checkpoint or a model arrives whole or not at all.
"""

import contextlib
import json
import logging
import shutil
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from aai_jax import files
from aai_jax.errors import InputError

PENDING, LEASE, COMPLETE = ".pending", ".lease-", ".complete"
UNFINISHED = ".orbax-checkpoint-tmp"
UPLOAD_SECONDS = 10.0
LEASE_SECONDS = 30.0  # Its holder renews it six times as often.


def _is_content(name: str) -> bool:
    return UNFINISHED not in name and not any(part.startswith(".") for part in name.split("/"))


class Bucket:
    """One folder of a file system that fsspec knows."""

    def __init__(self, url: str) -> None:
        import fsspec

        self.url = url.rstrip("/")
        self._sent: dict[str, tuple[int, int]] = {}
        try:
            self.files, self._root = fsspec.url_to_fs(self.url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"{url} cannot be opened ({error}). Give a gs:// path.") from error

    def path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def names(self) -> list[str]:
        return [path.removeprefix(self.path("")) for path in self.files.find(self._root)]

    def remove(self, names: list[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                self.files.rm_file(self.path(name))

    def _pending(self) -> list[str]:
        try:
            return json.loads(self.files.cat_file(self.path(PENDING)))
        except FileNotFoundError:
            return []

    def undo_pending(self) -> None:
        self.remove([*self._pending(), PENDING])

    def download(self, folder: Path) -> None:
        found = self.names()
        for name in set(filter(_is_content, found)).difference(self._pending()):
            if name and not name.endswith("/"):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                self.files.get_file(self.path(name), str(folder / name))
        self._sent = stamps(folder)

    def upload(self, folder: Path) -> None:
        self.undo_pending()
        local = stamps(folder)
        if new := sorted(local.keys() - self._sent.keys()):
            self.files.pipe_file(self.path(PENDING), json.dumps(new).encode())
            for name in new:
                self.files.put_file(str(folder / name), self.path(name))
            self.remove([PENDING])
            self._sent |= {name: local[name] for name in new}
        for name in (name for name in local if local[name] != self._sent[name]):
            self.files.pipe_file(self.path(name), (folder / name).read_bytes())  # Logs grow.
        self.remove(sorted(self._sent.keys() - local.keys()))
        self._sent = local


def stamps(folder: Path) -> dict[str, tuple[int, int]]:
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    found = {name: path.stat() for name, path in paths.items() if _is_content(name)}
    return {n: (s.st_size, s.st_mtime_ns) for n, s in found.items() if not paths[n].is_dir()}


class Lease:
    """Numbered files, of which the highest counts and each can be made only once. A lease has
    expired when it stays the same for `LEASE_SECONDS`, so no two clocks need agree."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self.lost = bucket, False
        held = InputError(f"Another process is training in {bucket.url}. Give a new --workdir.")
        numbers = self._numbers()
        if numbers and self._is_alive(f"{LEASE}{max(numbers)}"):
            raise held
        self._number = max(numbers, default=0) + 1
        try:
            self._write("create")
        except FileExistsError as error:
            raise held from error
        bucket.remove([f"{LEASE}{number}" for number in numbers])

    def _numbers(self) -> list[int]:
        paths = self._bucket.files.glob(self._bucket.path(f"{LEASE}*"), maxdepth=1)
        return [int(path.rpartition(LEASE)[2]) for path in paths]

    def _is_alive(self, name: str) -> bool:
        def read() -> bytes:
            return self._bucket.files.cat_file(self._bucket.path(name))

        try:
            first, expiry = read(), time.monotonic() + LEASE_SECONDS
            while first and time.monotonic() < expiry:
                time.sleep(LEASE_SECONDS / 30)
                if (now := read()) != first:
                    return bool(now)
        except FileNotFoundError:  # Someone else has just taken over.
            return True
        return False

    def _write(self, mode: str = "overwrite", content: bytes | None = None) -> None:
        path = self._bucket.path(f"{LEASE}{self._number}")
        content = uuid.uuid4().hex.encode() if content is None else content
        self._bucket.files.pipe_file(path, content, mode=mode)

    def is_held(self) -> bool:
        """If this process was cut off and another took over, it tells this one to stop."""
        if not self.lost and max(self._numbers(), default=0) != self._number:
            self.lost = True
            signal.raise_signal(signal.SIGTERM)
        return not self.lost

    def renew(self) -> None:
        if self.is_held():
            self._write()

    def release(self) -> None:
        if not self.lost:
            self._write(content=b"")


@contextlib.contextmanager
def _repeating(action: Callable[[], Any], seconds: float) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            try:
                action()
            except FileNotFoundError:  # An old checkpoint was removed as it was being sent.
                pass
            except Exception as error:  # The network's, of any kind. The next turn tries again.
                logging.getLogger(__name__).warning("The bucket was not reached: %r", error)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def _explaining(url: str, cure: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each file system has its own kinds.
        raise InputError(f"{url} cannot be used ({error!r}). {cure}") from error


@contextlib.contextmanager
def mirrored(url: str, record: str) -> Iterator[Path]:
    """A local copy that is kept in step. The folder must be empty or hold the file `record`."""
    bucket, cure = Bucket(url), "Check the bucket's name, and that you may write to it."
    with _explaining(url, cure):
        names = bucket.names()
        if (
            record not in names
            and PENDING not in names
            and any(map(_is_content, filter(None, names)))
        ):
            raise InputError(f"{url} holds files that are not from a run. Give a new --workdir.")
        lease = Lease(bucket)
    folder = Path(tempfile.mkdtemp(prefix="aai-jax-"))

    def upload() -> None:
        if lease.is_held():
            bucket.upload(folder)

    with contextlib.ExitStack() as renewing:
        renewing.enter_context(_repeating(lease.renew, LEASE_SECONDS / 6))
        with _explaining(url, cure):
            bucket.undo_pending()
            bucket.download(folder)
        try:
            with _repeating(upload, UPLOAD_SECONDS):
                yield folder
        finally:
            with _explaining(url, f"The newest work is in {folder}: copy it there."):
                upload()
                renewing.close()
                lease.release()
            shutil.rmtree(folder, ignore_errors=True)
            if lease.lost:
                raise InputError(f"Another process has taken over {url}. Let that one finish.")


@contextlib.contextmanager
def shared_cache_entry(name: str, folder: Path) -> Iterator[None]:
    """If the cache is on a bucket, fetches a missing `folder` from it, and stores a new one there.
    Entries are named by their content, so hosts that write at once write the same."""
    url = files.cache_url(name)
    if url is None:
        yield
        return
    bucket, cure = Bucket(url), "Check AAI_JAX_CACHE."
    with _explaining(url, cure):
        stored = bucket.files.exists(bucket.path(COMPLETE))
        if stored and not folder.exists():
            with files.atomically(folder) as partial:
                bucket.download(partial)
    yield
    if not stored:
        with _explaining(url, cure):
            for file in stamps(folder):
                bucket.files.put_file(str(folder / file), bucket.path(file))
            bucket.files.pipe_file(bucket.path(COMPLETE), b"")
