"""Fetches a corpus. What is whole stays, so the same call resumes after any interruption."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import filelock
import humanize
import remotezip
import requests
import urllib3

from aai_jax import files
from aai_jax.corpus.sources import Source
from aai_jax.errors import InputError

Progress = Callable[[str, float], None]  # A file's name, and the share of it that is here.

TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**16
RETRY = urllib3.Retry(8, connect=1, read=1, status_forcelist=(429, 502, 503), backoff_factor=1)
DAMAGE = tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError
AGAIN = "Run the same command again; it keeps what it has."


def _require_room(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The download needs {humanize.naturalsize(size)} in {folder}, which has "
            f"{humanize.naturalsize(free)}. Free some space, or give another --out."
        )


def _fetch(session: requests.Session, address: str, path: Path, progress: Progress) -> None:
    partial, stamp = (path.with_name(f".{path.name}.{kind}") for kind in ("part", "version"))
    headers = {"Accept-Encoding": "identity"}
    if partial.exists() and stamp.exists() and (version := stamp.read_text()):
        # One byte again, as servers refuse an empty range. If the file has changed, all is sent.
        headers |= {"Range": f"bytes={max(0, partial.stat().st_size - 1)}-", "If-Range": version}
    with session.get(address, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        reply.raise_for_status()
        resumed = reply.status_code == requests.codes.partial_content
        start = max(0, partial.stat().st_size - 1) if resumed else 0
        _require_room(path.parent, rest := int(reply.headers.get("Content-Length", 0)))
        with partial.open("r+b" if resumed else "wb") as stream:
            stamp.write_text(reply.headers.get("ETag") or reply.headers.get("Last-Modified", ""))
            stream.seek(start)
            for chunk in reply.iter_content(CHUNK_BYTES):
                stream.write(chunk)
                progress(path.name, stream.tell() / max(start + rest, stream.tell()))
    partial.replace(path)
    stamp.unlink()


def _unpack_tar(archive: Path, folder: Path) -> None:
    """Plain files only, and none outside `folder`. The archive goes, whole or not."""
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as packed:
            members = [member for member in packed if member.isfile()]
            while stream.read(CHUNK_BYTES):  # The checksum is at the very end.
                pass
            _require_room(archive.parent, sum(member.size for member in members))
            with files.atomically(folder) as partial:
                partial.mkdir()
                packed.extractall(partial, members, filter="data")
    except DAMAGE:
        archive.unlink()
        raise
    archive.unlink()


def _fetch_part(
    session: requests.Session, address: str, part: str, folder: Path, progress: Progress
) -> None:
    with remotezip.RemoteZip(address, session=session, timeout=TIMEOUT_SECONDS) as archive:
        wanted = [m for m in archive.infolist() if m.filename.startswith(part) and not m.is_dir()]
        if not wanted:
            raise InputError(f"{address} has no folder {part}. Fetch and unpack it by hand.")
        places = {member: (folder / member.filename).resolve() for member in wanted}
        if outside := [m for m in wanted if not places[m].is_relative_to(folder.resolve())]:
            raise zipfile.BadZipFile(f"{outside[0].filename} would lie outside {folder}")
        lacking = [member for member in wanted if not places[member].exists()]
        _require_room(folder, sum(member.file_size for member in lacking))
        for done, member in enumerate(lacking, len(wanted) - len(lacking) + 1):
            with (
                files.atomically(places[member]) as partial,
                archive.open(member) as source,
                partial.open("wb") as stream,
            ):
                shutil.copyfileobj(source, stream)
            progress(part, done / len(wanted))


def _obtain(
    session: requests.Session, source: Source, name: str, folder: Path, progress: Progress
) -> None:
    address, path = f"{source.address.rstrip('/')}/{name}", folder / name
    unpacked = folder / name.removesuffix(".tar.gz")  # Some have a top folder, and some none.
    try:
        if source.part:
            _fetch_part(session, address, source.part, folder, progress)
        elif not unpacked.exists():
            if not path.exists():
                _fetch(session, address, path, progress)
            if unpacked != path:
                _unpack_tar(path, unpacked)
    except DAMAGE as error:
        raise InputError(f"{address} is damaged or unsafe ({error}). {AGAIN}") from error
    except remotezip.RangeNotSupported as error:
        raise InputError(f"{address} is not served in parts. Fetch it by hand.") from error
    except (
        requests.RequestException,
        remotezip.RemoteZipError,
        urllib3.exceptions.HTTPError,
    ) as error:
        raise InputError(f"{address} could not be fetched ({error}). {AGAIN}") from error


def download(source: Source, folder: Path, say: Callable[[str], None], progress: Progress) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another process is downloading to {folder}. Wait for it.") from error
    with lock, requests.Session() as session:
        session.mount(source.address, requests.adapters.HTTPAdapter(max_retries=RETRY))
        if source.licence:
            _obtain(session, source, source.licence, folder, progress)
            say((folder / source.licence).read_text("latin-1").strip())
        for name in source.files:
            _obtain(session, source, name, folder, progress)
