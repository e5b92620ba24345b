"""Against a server on loopback, which stands in for the publishers'."""

import hashlib
import http.server
import io
import re
import tarfile
import threading
import zipfile

import numpy as np
import pytest

from aai_jax import read_corpus
from aai_jax.cli.main import main
from tests.support.corpora import make_utterance
from tools.mocha_files import write_mocha_files

NOISE = np.random.default_rng(0).bytes(600_000)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name, server = self.path.rpartition("/")[2], self.server
        if (content := server.files.get(name)) is None:
            self.send_error(404)
            return
        tag, first, last = f'"{hashlib.sha256(content).hexdigest()}"', 0, len(content) - 1
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if partial := asked and self.headers.get("If-Range", tag) == tag:
            first = int(asked[1]) if asked[1] else max(0, len(content) - int(asked[2]))
            last = min(last, int(asked[2])) if asked[1] and asked[2] else last
        self.send_response(206 if partial else 200)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
        self.send_header("Content-Length", last + 1 - first)
        self.send_header("ETag", tag)
        self.end_headers()
        body = content[first : last + 1][: server.allowance - server.sent]
        server.sent += len(body)
        self.wfile.write(body)

    def log_message(self, *arguments): ...


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.sent, server.allowance = {}, 0, 10**9
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def download(server, name, folder, allowance=10**9):
    server.sent, server.allowance = 0, allowance
    mirror = f"--mirror=http://127.0.0.1:{server.server_port}/files/"
    return main(["download", name, f"--out={folder}", mirror])


def tar_of(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def mocha(server, tmp_path):
    server.files = {"LICENCE.txt": b"For research only.", "mocha-timit.txt": b"001. So easy.\n"}
    for archive, top in (("fsew0_v1.1", ""), ("msak0_v1.1", "top/"), ("maps0", "")):
        write_mocha_files(tmp_path / archive, f"{archive[:5]}_001", make_utterance(archive))
        files = {top + path.name: path.read_bytes() for path in (tmp_path / archive).iterdir()}
        server.files[f"{archive}.tar.gz"] = tar_of(files | {"noise.lar": NOISE})
    return server


def test_a_broken_download_resumes_and_is_ready_to_read(mocha, tmp_path, capsys):
    total = sum(map(len, mocha.files.values()))
    assert download(mocha, "MOCHA-TIMIT", tmp_path / "out", allowance=500_000) == 2
    shown = capsys.readouterr()
    assert "For research only." in shown.out
    assert "fsew0_v1.1.tar.gz could not be fetched" in shown.err
    assert download(mocha, "mocha-timit", tmp_path / "out") == 0
    assert mocha.sent < total - 400_000
    read = [(u.speaker, u.sentence) for u in read_corpus(tmp_path / "out")]
    assert read == [(speaker, "So easy.") for speaker in ("fsew0", "maps0", "msak0")]
    assert (download(mocha, "mocha-timit", tmp_path / "out"), mocha.sent) == (0, 0)


def test_a_file_that_changed_meanwhile_starts_again(mocha, tmp_path):
    download(mocha, "mocha-timit", tmp_path / "out", allowance=500_000)
    mocha.files["fsew0_v1.1.tar.gz"] = tar_of({"new": NOISE[::-1]})
    assert download(mocha, "mocha-timit", tmp_path / "out") == 0
    assert (tmp_path / "out" / "fsew0_v1.1" / "new").read_bytes() == NOISE[::-1]


@pytest.mark.parametrize("fault", ["outside", "flipped", "page"])
def test_a_bad_archive_leaves_nothing(mocha, tmp_path, capsys, fault):
    good = mocha.files["maps0.tar.gz"]
    mocha.files["maps0.tar.gz"] = {
        "outside": tar_of({"first": b"", "../../../stray": b""}),
        "flipped": good[:300_000] + bytes([good[300_000] ^ 1]) + good[300_001:],
        "page": b"<html>Please sign in</html>",
    }[fault]
    assert download(mocha, "mocha-timit", tmp_path / "out") == 2
    assert "damaged or unsafe" in capsys.readouterr().err
    assert not [*tmp_path.rglob("stray"), *(tmp_path / "out").glob("*maps0*")]


def test_only_the_ema_part_of_a_zip_is_fetched(server, tmp_path, capsys):
    wanted = {f"USC-TIMIT/EMA/Data/F1/mat/{n}.mat": NOISE[n::4] for n in range(4)}
    others = {"USC-TIMIT/MRI/a.avi": NOISE, **wanted, "USC-TIMIT/MRI/b.avi": NOISE[::-1]}
    server.files["USC-TIMIT.zip"] = zip_of(others)
    assert download(server, "usc-timit", tmp_path, allowance=450_000) == 2
    assert download(server, "usc-timit", tmp_path) == 0
    assert server.sent < 400_000
    found = {p.relative_to(tmp_path).as_posix(): p.read_bytes() for p in tmp_path.rglob("[!.]*.*")}
    assert found == wanted
    assert "CC BY 4.0" in capsys.readouterr().out
    server.files["USC-TIMIT.zip"] = zip_of({"USC-TIMIT/EMA/../../../stray": b""})
    assert download(server, "usc-timit", tmp_path / "out") == 2
    assert not list(tmp_path.rglob("stray"))


def test_a_closed_corpus_says_where_to_ask(server, tmp_path, capsys):
    assert (download(server, "mngu0", tmp_path / "out"), server.sent) == (1, 0)
    assert "on request" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
