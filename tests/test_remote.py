"""fsspec's file system in memory stands in for a bucket."""

import signal
import uuid

import fsspec
import pytest

from aai_jax import InputError, remote

MEMORY = fsspec.filesystem("memory")


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setattr(remote, "LEASE_SECONDS", 0.6)
    return f"memory://{uuid.uuid4().hex}/run"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(url):
    with remote.mirrored(url, "run.json") as folder:
        return {name: (folder / name).read_text() for name in remote.stamps(folder)}


def test_new_changed_and_removed_files_reach_the_bucket_even_after_an_error(url):
    with remote.mirrored(url, "run.json") as folder:
        write(
            folder,
            {
                "run.json": "1",
                "a/b": "2",
                "c": "3",
                ".partial-x/d": "",
                "4.orbax-checkpoint-tmp/e": "",
            },
        )
    assert not folder.exists()

    def interrupted():
        with remote.mirrored(url, "run.json") as folder:
            write(folder, {"a/b": "22", "f": "5"})
            (folder / "c").unlink()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert contents(url) == {"run.json": "1", "a/b": "22", "f": "5"}


@pytest.mark.parametrize("sent", range(3))
def test_an_upload_that_is_cut_short_leaves_the_folder_as_it_was(url, tmp_path, monkeypatch, sent):
    bucket, put, left = remote.Bucket(url), type(MEMORY).put_file, iter(range(sent))
    write(tmp_path, before := {"run.json": "1", "checkpoints/1/a": "old"})
    bucket.upload(tmp_path)
    (tmp_path / "checkpoints/1/a").unlink()
    write(tmp_path, {"checkpoints/2/a": "", "checkpoints/2/b": "", "model/model.json": ""})
    with monkeypatch.context() as patch:
        patch.setattr(type(MEMORY), "put_file", lambda *a: (next(left), put(*a)))
        with pytest.raises(StopIteration):
            bucket.upload(tmp_path)
    assert contents(url) == before
    assert not [name for name in bucket.names() if name.startswith("checkpoints/2")]


def test_a_live_holder_keeps_its_lease_and_a_dead_one_loses_it(url):
    with remote.mirrored(url, "run.json"), pytest.raises(InputError, match="Another process"):
        contents(url)
    cut_off, stops = remote.Lease(remote.Bucket(url)), []
    assert contents(url) == {}
    handler = signal.signal(signal.SIGTERM, lambda *_: stops.append(1))
    try:
        cut_off.renew()
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert (cut_off.lost, stops) == (True, [1])


def test_other_files_and_unknown_schemes_are_refused(url):
    MEMORY.pipe_file(f"{url}/thesis.tex", b"mine")
    with pytest.raises(InputError, match="not from a run"):
        contents(url)
    assert remote.Bucket(url).names() == ["thesis.tex"]
    with pytest.raises(InputError, match="Give a gs:// path"):
        contents("gz://bucket/run")


def test_a_cache_entry_made_on_one_machine_is_fetched_on_another(url, tmp_path, monkeypatch):
    monkeypatch.setenv("AAI_JAX_CACHE", url)
    with remote.shared_cache_entry("prepared/x", tmp_path / "first"):
        assert not (tmp_path / "first").exists()
        write(tmp_path / "first", {"frames": "123"})
    with remote.shared_cache_entry("prepared/x", tmp_path / "second"):
        assert (tmp_path / "second" / "frames").read_text() == "123"
