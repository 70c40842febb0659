import pytest

from rainband.actors import Faults, simulate
from rainband.topology import Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import TextSpout


def read(paths, tasks=1, **options):
    topology = Topology("text")
    lines = topology.spout("lines", TextSpout(paths), tasks=tasks)
    return [tup.line for tup in simulate(topology, collect=[lines], **options)[lines]]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_endings_and_marks_are_dropped(tmp_path, ending, encoding):
    lines = ["é one", "", "form\ffeed\u2028", *map(str, range(9000)), "no ending"]
    (tmp_path / "a [1].txt").write_bytes(ending.join(lines).encode(encoding))
    assert read(tmp_path / "a [1].txt") == lines


def test_tasks_share_the_files_and_each_is_read_once(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("a", "b", "deep/c"):
        (tmp_path / f"{name}.txt").write_text(name)
    (tmp_path / "empty.txt").touch()
    assert sorted(read([tmp_path / "**/*.txt", tmp_path / "a.txt"], tasks=6)) == [
        "a",
        "b",
        "deep/c",
    ]


@pytest.mark.parametrize("seed", range(4))
def test_it_rewinds_after_a_crash(tmp_path, seed):
    for index in range(3):
        (tmp_path / f"{index}.txt").write_text("".join(f"{index}.{n}\n" for n in range(5000)))
    lines = read(tmp_path / "*.txt", tasks=2, seed=seed, faults=Faults(crashes=3, spacing=10))
    assert set(lines) == {f"{index}.{n}" for index in range(3) for n in range(5000)}


def test_bad_paths_and_files_are_named(tmp_path):
    with pytest.raises(TopologyError, match="No regular file matches"):
        TextSpout(tmp_path / "*.txt")
    with pytest.raises(TopologyError, match="is a folder"):
        TextSpout(tmp_path)
    (tmp_path / "wide.txt").write_text("words", encoding="utf-16")
    with pytest.raises(TopologyFailed, match=r"wide\.txt is UTF-16"):
        read(tmp_path / "wide.txt")
    (tmp_path / "long.txt").write_bytes(b"short\n" + b"x" * (33 << 20))
    with pytest.raises(TopologyFailed, match="line 2, is over 32 MiB"):
        read(tmp_path / "long.txt")
