import bz2
import gzip
import io
import lzma
import time

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parts import Count, Do
from reading import read, read_with_errors
from stepping import Stepped

from rainband.actors import Faults, simulate
from rainband.actors.control.events import Ask, Rebalance
from rainband.topology import Topology, TopologyError, TopologyFailed, Tumbling, agg
from rainband.topology.connectors import TextSpout
from rainband.topology.connectors.files import cursor, pieces
from rainband.topology.connectors.files.opened import Opened


def lines(paths, tasks=1, **options):
    return [line for (line,) in read(TextSpout(paths), tasks, **options)]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "MIN_PIECE", 1000)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings_and_endings_give_the_same_lines(tmp_path, ending, encoding):
    expected = ["é “one” €", "", "form\ffeed ", *(f"{n:50}" for n in range(2000)), "no ending"]
    (tmp_path / "a [1].txt").write_bytes(ending.join(expected).encode(encoding))
    assert lines(tmp_path / "a [1].txt") == expected


def test_another_encoding_is_refused_until_it_is_named(tmp_path):
    (tmp_path / "a.txt").write_bytes("first\nЖизнь\n".encode("cp1251"))
    with pytest.raises(TopologyFailed, match=r"a\.txt, line 2: .* give its encoding="):
        lines(tmp_path / "a.txt")
    assert read(TextSpout(tmp_path / "a.txt", encoding="cp1251")) == [("first",), ("Жизнь",)]


@given(
    st.lists(st.text("a\u0a0d\u0d0aé", max_size=6), max_size=12),
    st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=12, max_size=12),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 4),
    st.integers(1, 9),
    st.integers(1, 3),
)
def test_any_split_block_size_and_resumption_gives_each_line_once(
    texts, endings, encoding, count, block, stride
):
    text = "".join(map(str.__add__, texts, endings)) + "last"
    data, found = text.encode(encoding), []
    count = 1 if encoding == "utf-16" or len(data) < 16 else count
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cursor, "_BLOCK", block)
        for n in range(count):
            stop, place = len(data) * (n + 1) // count if n + 1 < count else None, None
            while True:  # a new cursor each time
                reader = cursor.LineCursor("text", len(data) * n // count, stop)
                reader.attach(Opened(io.BytesIO(data)), None)
                if place:
                    reader.restore(place)
                if not (some := reader.peek(stride)):
                    break
                assert reader.where(0) == f"text, line {len(found) + 1}"
                found += some
                reader.take(len(some))
                place = reader.place()
    assert found == io.StringIO(text, newline=None).read().split("\n")


def test_tasks_share_the_files_and_each_is_read_once(tmp_path):
    (tmp_path / "deep [x]").mkdir()
    for name in ("a", "b", "deep [x]/c", ".hidden"):
        (tmp_path / f"{name}.txt").write_text(name)
    (tmp_path / "empty.txt").touch()
    (tmp_path / "packed.txt").write_bytes(gzip.compress(b"d\n") + gzip.compress(b"e"))
    (tmp_path / "x.txt").write_bytes(lzma.compress(b"x"))
    (tmp_path / "z.txt").write_bytes(bz2.compress(b"z"))
    paths = [tmp_path / "**/*.txt", tmp_path / "a.txt", tmp_path / "deep [x]/*"]
    assert sorted(lines(paths, tasks=7)) == ["a", "b", "d", "deep [x]/c", "e", "x", "z"]


def test_urls_are_read_and_run_on_any_node(tmp_path):
    memory = fsspec.filesystem("memory")
    memory.pipe({"/books/a.txt": b"one\n", "/books/b.txt.gz": gzip.compress(b"two\n")})
    assert lines("memory://books/*") == ["one", "two"]
    assert lines("memory://books/a.txt") == ["one"]
    assert not TextSpout("memory://books/*").on_driver_node
    (tmp_path / "a").touch()
    assert TextSpout(tmp_path / "a").on_driver_node
    assert not TextSpout(tmp_path / "a", shared=True).on_driver_node


@pytest.mark.parametrize("seed", range(4))
def test_each_line_comes_once_through_crashes(tmp_path, seed, small_pieces):
    texts = ["".join(f"{index}.{n:30}\n" for n in range(3000)).encode() for index in range(2)]
    (tmp_path / "0.txt").write_bytes(texts[0])
    (tmp_path / "1.txt").write_bytes(gzip.compress(texts[1]))
    expected = sorted(b"".join(texts).decode().splitlines())
    options = {"tasks": 3, "seed": seed, "faults": Faults(crashes=4, spacing=20)}
    assert sorted(lines(tmp_path / "*.txt", guarantee="exactly_once", **options)) == expected
    assert sorted(set(lines(tmp_path / "*.txt", **options))) == expected


def test_a_large_file_is_split_and_stays_so_when_the_tasks_change(tmp_path, small_pieces):
    class Slow(TextSpout):
        def next_tuple(self):
            time.sleep(0.06)
            super().next_tuple()

    (tmp_path / "a.txt").write_text("".join(f"{n}\n" for n in range(1500)))
    topology = Topology("split")
    source = topology.spout("lines", Slow(tmp_path / "a.txt"), tasks=3)
    note = Do(lambda bolt, tup: bolt.emit([tup.line, tup._task]), ["line", "task"])
    noted = topology.bolt("note", note, inputs=source)
    topology.bolt("count", Count(), inputs=noted.by("task"))
    result = simulate(topology, collect=[noted])
    assert len({tup.task for tup in result[noted]}) == 3

    with Stepped(topology, noted) as world:
        assert world.advance(0.3).state == "running"
        world.handle(Ask(0, Rebalance({"lines": 2})))
        assert world.advance(30).state == "finished" and world.replies[0].error is None
        assert sorted(int(tup.line) for tup in world.collect.committed()[noted]) == [*range(1500)]


def test_a_file_that_is_yet_unread_holds_the_watermark_back(tmp_path):
    class Timed(TextSpout):
        def emit(self, values, **options):
            super().emit([int(values[0])], **options)

    for name in "ab":
        (tmp_path / name).write_text("".join(f"{n}\n" for n in range(3000)))
    topology = Topology("timed")
    source = topology.spout("lines", Timed(tmp_path / "*"), event_time="line", idle_after=0.001)
    counts = source.window(Tumbling(1000)).aggregate(n=agg.count())
    assert [tup.n for tup in simulate(topology, collect=[counts])[counts]] == [2000] * 3


def test_a_bad_line_in_a_later_piece_has_its_number(tmp_path, small_pieces):
    (tmp_path / "a.txt").write_bytes("é\n".encode() * 2500 + b"caf\xe9\nfine\n")
    rows, (error,) = read_with_errors(TextSpout(tmp_path / "a.txt"), tasks=3)
    assert len(rows) == 2501 and error.record == b"caf\xe9"
    assert "a.txt, line 2501: it is not UTF-8" in error.message


def test_a_line_past_the_limit_is_refused_without_reading_it_all(tmp_path):
    with (tmp_path / "long.txt").open("wb") as file:
        file.write(b"short\n" + b"x" * 300)
        file.truncate(1 << 40)  # which takes no room, and could never be read to its end
    with pytest.raises(TopologyFailed, match="line 2: it is over 32 MiB"):
        lines(tmp_path / "long.txt")
    (tmp_path / "long.txt").write_bytes(b"short\n" + b"x" * (33 << 20) + b"\r\nafter\n")
    rows, (error,) = read_with_errors(TextSpout(tmp_path / "long.txt"))
    assert rows == [("short",), ("after",)] and len(error.record) == 1000


def test_bad_paths_and_files_are_named(tmp_path):
    with pytest.raises(TopologyError, match="No regular file matches"):
        TextSpout(tmp_path / "*.txt")
    with pytest.raises(TopologyError, match="is a folder"):
        TextSpout(tmp_path)
    with pytest.raises(TopologyError, match="cannot be reached") as refused:
        TextSpout("nowhere://me:a/b@hunter2@host/file")
    assert "hunter2" not in str(refused.value)
    with pytest.raises(TopologyError, match="encoding must be"):
        TextSpout(tmp_path / "*", encoding="klingon")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"some lines\n" * 100)[:-12])
    with pytest.raises(TopologyFailed, match="is compressed, and cut off"):
        lines(tmp_path / "cut.gz")
    (tmp_path / "book.txt").write_bytes(b"PK\x03\x04rest")
    with pytest.raises(TopologyFailed, match="a zip file or a workbook"):
        lines(tmp_path / "book.txt")
