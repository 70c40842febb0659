"""Exceptions in the user's code, retries, dead letters, and print."""

import threading

import pytest
from parts import Do, Endless, numbers, values

from rainband.topology import Retry, Topology, TopologyFailed
from rainband.topology.connectors import TextSpout


def test_an_exception_ends_the_run_with_the_users_traceback(execute, tmp_path):
    class Unpicklable(Exception):
        def __init__(self):
            super().__init__("no good")
            self.lock = threading.Lock()

    def explode(bolt, tup):
        if tup.n == 5000:
            raise Unpicklable

    topology = Topology("failing")
    source = topology.spout("source", Endless())
    bomb = Do(explode, close=lambda bolt: (tmp_path / "closed").touch())
    topology.bolt("bomb", bomb, inputs=source)
    with pytest.raises(TopologyFailed) as caught:
        execute(topology)
    error = caught.value
    assert (error.component, error.task, error.tuple) == ("bomb", 1, "(n=5000)")
    assert "raise Unpicklable" in error.traceback and "rainband/actors" not in error.traceback
    assert "Unpicklable: no good" in str(error) and error.traceback.rstrip() in str(error)
    assert (tmp_path / "closed").exists()


@pytest.mark.parametrize("callback", ["open", "close"])
def test_an_exception_in_open_or_close_fails_the_run(execute, callback):
    topology, source = numbers(1)
    topology.bolt("bad", Do(lambda b, t: None, **{callback: lambda b: 1 / 0}), inputs=source)
    with pytest.raises(TopologyFailed, match="ZeroDivisionError"):
        execute(topology)


@pytest.mark.seam
def test_retries_then_dead_letters_and_a_failed_call_emits_nothing(execute):
    def flaky(bolt, tup):
        (n,) = tup.n
        tup.n.append("changed by a call that failed")
        bolt.seen.append(n)
        bolt.emit([n])
        if n == 4:
            raise KeyError("not worth retrying")
        if bolt.seen.count(n) <= n:
            raise OSError(f"attempt {bolt.seen.count(n)}")

    topology, source = numbers(5)
    boxed = topology.bolt("box", Do(lambda b, t: b.emit([[t.n]])), inputs=source)
    retry = Retry(2, backoff=0.01, on=(OSError,))
    out = topology.bolt("flaky", Do(flaky), inputs=boxed, retries=retry)
    result = execute(topology, out, out.errors)
    assert values(result, out) == [0, 1, 2]
    letters = [(e.component, e.error_type, e.attempts, e.record) for e in result[out.errors]]
    assert letters == [("flaky", "OSError", 3, {"n": [3]}), ("flaky", "KeyError", 1, {"n": [4]})]
    first = result[out.errors][0]
    assert first.message == "attempt 3" and "in flaky" in first.traceback
    assert result.counts["flaky"].errors == 2 and result.counts["numbers"].replayed == 0


def test_an_unreadable_line_goes_to_errors_or_fails_the_run(execute, tmp_path):
    (tmp_path / "mixed.txt").write_bytes(b"\xef\xbb\xbfgood\ncaf\xe9\nfine\n")
    topology = Topology("text")
    lines = topology.spout("lines", TextSpout(tmp_path / "mixed.txt"))
    result = execute(topology, lines, lines.errors)
    assert values(result, lines) == ["fine", "good"]
    assert [letter.record for letter in result[lines.errors]] == [b"caf\xe9"]
    with pytest.raises(TopologyFailed, match=r"mixed.txt, line 2: it is not UTF-8"):
        execute(topology, lines)


@pytest.mark.seam
def test_print_just_prints(execute, capsys):
    topology, source = numbers(3000)
    talker = Do(lambda b, t: print("the same", "line"), close=lambda b: print("bye", end=""))
    topology.bolt("talker", talker, inputs=source)
    execute(topology)
    assert capsys.readouterr().out == "the same line\n" * 3000 + "bye"
