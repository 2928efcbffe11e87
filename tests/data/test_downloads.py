import gzip
import hashlib
import io
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mmsimt.data import downloads
from mmsimt.data.downloads import fetch
from mmsimt_common.errors import UserError

MULTI30K = {
    "raw/val.en.gz": gzip.compress(b"A dog.\n"),
    "tok/val.lc.norm.tok.en": b"a dog .\n",
    "image_splits/val.txt": b"1.jpg\n",
}
TEXT = "eins\rzwei \u2028 drei\r\n\n".encode() + b"\xff"
SGM = '<doc id="a">\n<p>\n<seg id="1"> AT&T  &amp;\u00a0<b>\u2028für </seg>\r\n<seg id="2"></seg>\n</doc>\n'.encode()
SEGMENTS = "AT&T &amp; <b> für\n\n".encode()
WMT15 = {
    "wmt13/test.tgz": ["test/newstest2013-src.de.sgm", "test/newstest2013-src.en.sgm", "test/newstest2013-src.fr.sgm"],
    "wmt15/test.tgz": ["test/newstest2015-deen-ref.en.sgm", "test/newstest2015-deen-src.de.sgm"],
    "wmt15/training-parallel-nc-v10.tgz": ["./news-commentary-v10.de-en.de", "./news-commentary-v10.de-en.en"],
    "wmt13/training-parallel-europarl-v7.tgz": ["training/europarl-v7.de-en.de", "training/europarl-v7.de-en.en"],
    "wmt13/training-parallel-commoncrawl.tgz": ["commoncrawl.cs-en.cs", "commoncrawl.de-en.de", "commoncrawl.de-en.en"],
}
CRAWL = "wmt13/training-parallel-commoncrawl.tgz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.removeprefix("/")
        self.server.requests.append(path)
        if path not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if len(self.server.requests) <= self.server.drops else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mirror of both corpora in miniature. It cuts off its first `drops` answers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.drops = dict(MULTI30K), [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("MMSIMT_MIRROR", server.url + "/")
        monkeypatch.setenv("MMSIMT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # the pause between attempts
        checksums = tmp_path / "multi30k.sha256"
        checksums.write_text(
            "".join(f"{hashlib.sha256(body).hexdigest()}  {path}\n" for path, body in MULTI30K.items())
        )
        monkeypatch.setattr(downloads, "MULTI30K_CHECKSUMS", checksums)
        for path, names in WMT15.items():
            publish(server, monkeypatch, path, tgz(names))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def tgz(names, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, kind, target in links:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, target
            tar.addfile(link)
        for name in names:
            body = SGM if name.endswith(".sgm") else TEXT + name[-2:].encode()
            member = tarfile.TarInfo(name)
            member.size = len(body)
            tar.addfile(member, io.BytesIO(body))
    return buffer.getvalue()


def publish(server, monkeypatch, path, body):
    server.files[path] = body
    checksum = hashlib.sha256(body).hexdigest()
    archives = [replace(old, checksum=checksum) if old.path == path else old for old in downloads.WMT15_ARCHIVES]
    monkeypatch.setattr(downloads, "WMT15_ARCHIVES", archives)


def contents(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_multi30k_goes_to_the_cache_with_progress_on_stderr(server, tmp_path, capsys):
    assert fetch("multi30k") == tmp_path / "cache" / "multi30k"
    assert contents(tmp_path / "cache" / "multi30k") == MULTI30K
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "100%" in printed.err


def test_wmt15_ends_as_plain_files(server, tmp_path):
    expected = {}
    for language in ("de", "en"):
        expected |= {f"newstest{year}.{language}": SEGMENTS for year in (2013, 2015)}
        for corpus in ("europarl-v7", "commoncrawl", "news-commentary-v10"):
            expected[f"{corpus}.de-en.{language}"] = TEXT + language.encode()
    assert fetch("wmt15", tmp_path / "out") == tmp_path / "out"
    assert contents(tmp_path / "out") == expected


@pytest.mark.parametrize("name", ["multi30k", "wmt15"])
def test_a_complete_folder_is_neither_downloaded_nor_written_to(server, name):
    folder = fetch(name)
    (folder / ".lock").unlink(missing_ok=True)
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    server.requests.clear()
    fetch(name)
    assert server.requests == []
    assert {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]} == before


def test_only_the_named_files_are_fetched(server):
    fetch("multi30k", files=[])
    fetch("multi30k", files=["image_splits/val.txt"])
    fetch("wmt15", files=["commoncrawl.de-en.en"])
    assert server.requests == ["image_splits/val.txt", CRAWL]


def test_a_damaged_or_deleted_file_is_fetched_again(server):
    for name, file, spoil in [
        ("multi30k", "raw/val.en.gz", lambda path: path.write_bytes(b"half")),
        ("wmt15", "commoncrawl.de-en.en", lambda path: path.unlink()),
    ]:
        folder = fetch(name)
        whole = contents(folder)
        spoil(folder / file)
        server.requests.clear()
        assert contents(fetch(name)) == whole
        assert len(server.requests) == 1


def test_simultaneous_jobs_download_an_archive_once(server):
    with ThreadPoolExecutor(3) as pool:
        folders = list(pool.map(fetch, ["wmt15"] * 3))
    assert len(contents(folders[0])) == 10
    assert sorted(server.requests) == sorted(WMT15)


def test_a_dropped_connection_is_retried(server):
    server.drops = 2
    assert len(contents(fetch("wmt15", files=["commoncrawl.de-en.de"]))) == 2
    assert server.requests == [CRAWL] * 3


@pytest.mark.parametrize(("fault", "reason"), [("drops", "broken"), ("differs", "SHA256"), ("is gone", "404")])
@pytest.mark.parametrize(
    ("name", "file", "path"), [("multi30k", "raw/val.en.gz", "raw/val.en.gz"), ("wmt15", "commoncrawl.de-en.de", CRAWL)]
)
def test_a_failed_download_is_named_and_leaves_nothing(server, tmp_path, fault, reason, name, file, path):
    if fault == "drops":
        server.drops = 99
    elif fault == "differs":
        server.files[path] += b"!"
    else:
        del server.files[path]
    with pytest.raises(UserError, match=reason) as error:
        fetch(name, tmp_path / "out", [file])
    assert f"{server.url}/{path} to {tmp_path / 'out'}" in str(error.value)
    assert "\n" not in str(error.value)
    assert contents(tmp_path / "out") == {}


@pytest.mark.parametrize("link", [None, tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_a_member_that_is_missing_or_a_link_is_named(server, monkeypatch, tmp_path, link):
    (tmp_path / "private").write_text("private")
    links = [("commoncrawl.de-en.en", link, str(tmp_path / "private"))] if link else []
    publish(server, monkeypatch, CRAWL, tgz(["commoncrawl.de-en.de"], links))
    with pytest.raises(UserError, match=f"{server.url}/{CRAWL} has no file commoncrawl.de-en.en$"):
        fetch("wmt15", tmp_path / "out")
    assert not (tmp_path / "out" / "commoncrawl.de-en.en").exists()
    assert (tmp_path / "out" / "newstest2015.en").read_bytes() == SEGMENTS


def test_nothing_is_unpacked_outside_the_folder(server, monkeypatch, tmp_path):
    parent = tmp_path / "parent"
    strays = ["../commoncrawl.de-en.de", str(parent / "absolute"), "up/linked"]
    publish(server, monkeypatch, CRAWL, tgz(strays + WMT15[CRAWL], [("up", tarfile.SYMTYPE, "..")]))
    fetch("wmt15", parent / "out", ["commoncrawl.de-en.de"])
    assert sorted(contents(parent)) == ["out/commoncrawl.de-en.de", "out/commoncrawl.de-en.en"]


def test_an_archive_that_breaks_off_leaves_no_half_file(server, monkeypatch, tmp_path):
    whole = gzip.decompress(tgz(["commoncrawl.de-en.de"]))
    publish(server, monkeypatch, CRAWL, gzip.compress(whole[: tarfile.BLOCKSIZE + 5]))
    with pytest.raises(UserError, match=f"commoncrawl.de-en.de.* from {server.url}/{CRAWL}"):
        fetch("wmt15", tmp_path / "out", ["commoncrawl.de-en.de"])
    assert list(contents(tmp_path / "out")) == [f".downloads/{CRAWL}"]


@pytest.mark.parametrize("name", ["multi30k", "wmt15"])
def test_a_folder_that_cannot_be_made_is_named(server, tmp_path, name):
    (tmp_path / "taken").touch()
    with pytest.raises(UserError, match="taken"):
        fetch(name, tmp_path / "taken")


def test_unknown_names_list_the_valid_ones(server):
    with pytest.raises(UserError, match="Valid names: multi30k, wmt15"):
        fetch("wmt14")
    with pytest.raises(UserError, match=r"Did you mean 'raw/val\.en\.gz'"):
        fetch("multi30k", files=["image_splits/val.txt", "../raw/val.en.gz"])
    assert server.requests == []


def test_the_shipped_checksums_cover_the_benchmark():
    checksums = dict(line.split()[::-1] for line in downloads.MULTI30K_CHECKSUMS.read_text().splitlines())
    assert {len(bytes.fromhex(checksum)) for checksum in checksums.values()} == {32}
    for split in ("train", "val", "test_2016_flickr"):
        assert f"image_splits/{split}.txt" in checksums
        for language in ("en", "de", "fr", "cs"):
            assert {f"raw/{split}.{language}.gz", f"tok/{split}.lc.norm.tok.{language}"} <= checksums.keys()


def test_importing_does_not_load_torch():
    code = "import sys, mmsimt.data.downloads; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
