"""Files at URLs, in stores that fail."""

import functools
import gzip
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from databases import counting, failing
from fsspec.implementations.local import LocalFileSystem
from reading import read

from rainband.actors import Simulation, simulate
from rainband.topology import Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import CsvSpout, TextSink, TextSpout
from rainband.topology.connectors.files import remote


class Store(fsspec.AbstractFileSystem):
    """Local files, with no more abilities than fsspec's SFTP has."""

    protocol, root_marker = "store", "/"
    fails = staticmethod(lambda path: False)

    def ls(self, path, detail=True, **_):
        if Store.fails(path):
            raise ConnectionResetError("the line is dead")
        return LocalFileSystem().ls(path, detail=detail)

    def info(self, path, **_):
        return self.ls(path)[0] if os.path.isfile(path) else LocalFileSystem().info(path)

    def _open(self, path, mode="rb", **_):
        return open(path, mode)

    makedirs, mv, _rm = map(staticmethod, [os.makedirs, os.rename, os.remove])


fsspec.register_implementation("store", Store)


class Handler(SimpleHTTPRequestHandler):
    """It serves no ranges. `server.answers` has a status for some methods."""

    def send_head(self):
        if status := self.server.answers.get(self.command):
            return self.send_error(status)
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    handler = functools.partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.answers, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client may hang up on a body
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("pattern", ["*", "*/*.txt", "**", "**/*.txt", "a/**/c/?.txt", "no/*"])
def test_a_glob_matches_what_it_would_on_a_disk(tmp_path, pattern):
    for name in ("1.txt", "a/2.txt", "a/3.csv", "a/c/4.txt", "a/b/c/5.txt", "a/.6.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    local, far = (
        TextSpout([f"{start}{tmp_path}/{pattern}"], follow=True)._locations
        for start in ("", "store://")
    )
    found = [entry.path.removeprefix("store://") for entry in far.matches(far.patterns[0])]
    assert found == [entry.path for entry in local.matches(local.patterns[0])]


@pytest.mark.parametrize("pattern", ["in/a", "in/*", "*/a", "**/a", "web:in/a", "web:in/*"])
def test_a_store_that_is_down_has_not_lost_its_files(tmp_path, web, monkeypatch, pattern):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_text("one\n")
    url = f"{web.url}/{pattern[4:]}" if "web:" in pattern else f"store://{tmp_path}/{pattern}"
    topology = Topology("test")
    lines = topology.spout("lines", TextSpout(url, follow=True))
    with Simulation(topology, collect=[lines]) as run:
        run.advance(1)
        with monkeypatch.context() as patch:
            patch.setattr(Store, "fails", lambda path: "/in" in path.removeprefix(str(tmp_path)))
            patch.setattr(web, "answers", {"HEAD": 503, "GET": 503})
            run.advance(10)
            assert "has been down for" in run.status().problems["lines"]
            for follow in (False, True):
                with pytest.raises(TopologyError, match=r"cannot be listed: .*(is dead|503)"):
                    CsvSpout(url, follow=follow)
        (tmp_path / "in/a").write_text("one\ntwo\n")
        run.advance(8)
        assert [tup.line for tup in run.take(lines)] == ["one", "two"]


def test_what_is_staged_is_not_taken_for_published_when_the_store_fails(tmp_path, monkeypatch):
    url = f"store://{tmp_path}/new/{{part}}.txt"
    settings = {"tasks": 1, "checkpoints": tmp_path / "saved"}
    with pytest.raises(TopologyFailed, match="plug"):
        simulate(counting(failing(TextSink, "before")(url), 5, **settings))
    left = [True] * 3

    def fails(path):
        return path.endswith("-0") and ".part." in path and left and left.pop()

    monkeypatch.setattr(Store, "fails", fails)
    simulate(counting(TextSink(url), 5, **settings))
    assert not left
    assert "".join(path.read_text() for path in tmp_path.glob("new/[0-9]*")).split() == [*"01234"]


def test_a_signed_url_is_read_and_its_signature_is_never_shown(tmp_path, web):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"one\n"))
    url = f"{web.url}/a.gz?signature=ses ame"
    spout = TextSpout(url)
    assert read(spout) == [("one",)]
    web.answers["GET"] = 403
    with pytest.raises(TopologyFailed, match=r"a\.gz cannot be read: .*403") as unread:
        read(spout)
    web.answers["HEAD"] = 403
    with pytest.raises(TopologyError, match=r"a\.gz cannot be listed: .*403") as unlisted:
        TextSpout(url)
    assert "signature" not in f"{unread.value} {unlisted.value}"
    web.answers.clear()
    with pytest.raises(TopologyError, match="No regular file matches"):
        TextSpout(f"{web.url}/absent")


def test_a_web_server_that_serves_no_ranges_is_explained(tmp_path, web):
    (tmp_path / "a").write_text(("x" * 999 + "\n") * 300)
    with pytest.raises(TopologyFailed, match="must give sizes and ranges"):
        read(TextSpout(f"{web.url}/a", storage_options={"block_size": 1000}))


def test_s3_is_read_in_small_blocks_unless_told_otherwise():
    options = {"anon": True, "endpoint_url": "http://127.0.0.1:1"}  # it is never asked
    for more, size in ({}, 5 * 2**20), ({"default_block_size": 2**25}, 2**25):
        assert remote.filesystem("s3://bucket/a", options | more)[0].default_block_size == size
