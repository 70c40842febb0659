"""The conformance suites catch connectors that are broken on purpose, each in one way."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from rainband.actors.conformance import SinkSuite, SpoutSuite
from rainband.actors.conformance.instruments import Notebook
from rainband.topology import Sink, Spout, TopologyFailed
from rainband.topology.connectors import Outage, Unreachable


class Memory(Notebook):
    """A server. Like a notebook, it is shared by all copies of a component."""

    def __init__(self):
        super().__init__()
        self.records, self.marks, self.acked, self.is_up = [], set(), set(), True

    def reach_it(self):
        if not self.is_up:
            raise Unreachable("refused")


class Reader(Spout):
    def __init__(self, server, fields, bug):
        self.server, self.outputs, self.bug = server, list(fields), bug

    def open(self):
        self.at = dict.fromkeys(range(self.task.index, 3, self.task.count), 0)
        self.buffer, self.outage = [], Outage(self, "the server", 1)
        if self.bug == "logs its password":
            self.log.debug("logging in with sesame")

    def next_tuple(self):
        try:
            self.server.reach_it()
        except Unreachable as error:
            if self.bug == "gives up":
                raise
            return None if self.bug == "hides an outage" else self.outage.failed(error)
        self.outage.answered()
        if not self.buffer:
            self.buffer = [(p, row) for p, at in self.at.items() for row in self.part(p)[at:]]
        if self.buffer:
            self.take(*self.buffer.pop(0))

    def set_problem(self, problem):
        if problem or self.bug != "keeps its problem":
            super().set_problem(problem)

    def part(self, number):
        return self.server.records[number::3]

    def take(self, part, row):
        if row is not None:
            rounded = {"integer": int(float(row["integer"]))} if row.get("integer") else {}
            self.emit(row | rounded if self.bug == "rounds" else row)
        elif self.bug != "skips bad records":
            self.reject(row, ValueError("bad"))
        self.at[part] += 1

    def positions(self):
        if self.bug == "saves what it has fetched":
            return {p: at + sum(p == q for q, _ in self.buffer) for p, at in self.at.items()}
        if self.bug == "saves by task":
            return {self.task.index: dict(self.at)}
        return self.at | ({"login": "sesame"} if self.bug == "saves its password" else {})

    def seek(self, positions):
        if self.bug == "saves by task":
            positions = positions.get(self.task.index, {})
        if self.bug == "starts afresh in a new run" and not self.task.reopened:
            return
        back = self.bug == "repeats its last record"
        self.at = {part: max(positions.get(part, 0) - back, 0) for part in self.at}

    def backlog(self):
        unread = sum(len(self.part(part)) - at for part, at in self.at.items())
        return {"has no backlog": 0, "counts all as backlog": len(self.server.records)}.get(
            self.bug, unread
        )


class Acker(Spout):
    """It reads a queue, which sends again whatever was not acknowledged."""

    outputs = ["n"]

    def __init__(self, server, fields, bug):
        self.server, self.bug = server, bug

    def open(self):
        self.sent = set(self.server.acked)

    def next_tuple(self):
        for at in range(self.task.index, len(self.server.records), self.task.count):
            if at not in self.sent:
                self.sent.add(at)
                if self.bug == "acks at once":
                    self.ack(at)
                return self.emit(self.server.records[at], id=at)

    def ack(self, id):
        self.server.acked.add(id)


class Writer(Sink):
    def __init__(self, server, fields, bug):
        self.server, self.bug = server, bug

    def for_table(self, key):
        return self

    def open(self):
        self.rows, self.outage = [], Outage(self, "the server", 1)

    def process(self, tup):
        if not isinstance(tup.n, int):
            if self.bug == "skips bad records":
                return
            raise TypeError("no number")
        row = tup._asdict()
        if self.bug == "drops zones" and row.get("moment"):
            row["moment"] = row["moment"].replace(tzinfo=None)
        if self.bug == "writes at once":
            self.server.records.append((row, False))
        else:
            self.rows.append((row, tup._deleted and self.bug != "ignores deletes"))

    def prepare(self, checkpoint):
        token, self.rows = ((self.task.index, checkpoint), self.rows), []
        if self.bug == "writes in prepare":
            self.commit(token)
        return (*token, "sesame") if self.bug == "saves its password" else token

    def commit(self, token):
        if self.bug != "drops in an outage":
            self.outage.persist(self.server.reach_it)
        elif not self.server.is_up:
            return self.set_problem("down")
        self.set_problem(None)
        if token[0] not in self.server.marks or self.bug == "has no marks":
            self.server.marks.add(token[0])
            self.server.records += token[1]

    def recover(self, tokens):
        if self.bug == "recovers only its own":
            tokens = [token for token in tokens if token[0][0] == self.task.index]
        if self.bug == "recovers only the newest":
            tokens = {token[0][0]: token for token in tokens}.values()
        super().recover([] if self.bug == "does not recover" else tokens)


class InMemory:
    secrets, patience = ["sesame"], 2.5

    def __init__(self, kind, bug):
        self.kind, self.bug = kind, bug

    def set_up(self):
        self.server = Memory()

    def make(self):
        return self.kind(self.server, self.fields, self.bug)

    spout = sink = make

    def stop_server(self):
        self.server.is_up = False

    def start_server(self):
        self.server.is_up = True

    def mistakes(self):
        self.server.is_up = False
        return [(self.make, "Check the address")]


class Reading(InMemory, SpoutSuite):
    def put(self, rows):
        self.server.records += rows

    def put_bad(self):
        self.server.records.append(None)


class Acking(Reading):
    guarantee = "at_least_once"


class Writing(InMemory, SinkSuite):
    upserts = True

    def read(self):
        if "version" not in self.fields:
            return [row for row, _ in self.server.records]
        latest = {row["n"]: (row, deleted) for row, deleted in self.server.records}
        return [row for row, deleted in latest.values() if not deleted]


SUITES = {Reader: Reading, Acker: Acking, Writer: Writing}


@pytest.fixture(autouse=True)
def no_real_time(monkeypatch):
    """These servers need no real time, so each look at the clock can cost a fixed amount."""
    ticks = iter(range(10**9))
    clock = SimpleNamespace(monotonic=lambda: next(ticks) / 10, sleep=lambda _: None)
    monkeypatch.setattr("rainband.actors.conformance.trial.time", clock)
    monkeypatch.setattr("rainband.actors.conformance.trial._LONG", 10**9)


@pytest.mark.long
@pytest.mark.parametrize("kind", [Reader, Writer])
def test_a_sound_connector_passes_every_check(kind):
    assert list(SUITES[kind](kind, None).run_all().values()) == ["passed"] * 9


@pytest.mark.long
@pytest.mark.parametrize("check", ["kills_under_checkpoints", "kills_under_tuple_trees"])
def test_a_sound_spout_that_acks_passes(check):
    getattr(Acking(Acker, None), f"test_{check}")()


BUGS = [
    (Reader, "saves what it has fetched", "kills_under_checkpoints", "are lost"),
    (Reader, "repeats its last record", "kills_under_checkpoints", "repeated"),
    (Reader, "saves by task", "a_rebalance", "repeated"),
    (Reader, "starts afresh in a new run", "a_resume", "repeated"),
    (Reader, "hides an outage", "an_outage", "before the outage showed as a problem"),
    (
        Reader,
        "hides an outage",
        "a_mistake_fails_clearly",
        "did not fail|before the run failed",
    ),
    (Reader, "gives up", "an_outage", "refused"),
    (Reader, "gives up", "a_mistake_fails_clearly", "is not in the error"),
    (Reader, "keeps its problem", "an_outage", "before the problem was cleared"),
    (Reader, "skips bad records", "a_bad_record", "before the bad record was in errors"),
    (Reader, "rounds", "types", "'integer' was 9007199254740993"),
    (Reader, "has no backlog", "the_backlog", "before a backlog showed"),
    (Reader, "counts all as backlog", "the_backlog", "before the backlog was 0 again"),
    (Reader, "logs its password", "types", "A secret shows in: logging in with <HERE>"),
    (Reader, "saves its password", "types", "A secret is in a checkpoint"),
    (Acker, "acks at once", "kills_under_checkpoints", "are lost"),
    (Acker, "acks at once", "kills_under_tuple_trees", "are lost"),
    (Writer, "writes at once", "kills_under_checkpoints", "repeated"),
    (Writer, "writes in prepare", "kills_under_checkpoints", "repeated"),
    (Writer, "has no marks", "kills_under_checkpoints", "repeated"),
    (Writer, "has no marks", "a_rebalance", "repeated"),
    (Writer, "does not recover", "kills_under_checkpoints", "lost"),
    (Writer, "recovers only the newest", "kills_under_checkpoints", "lost"),
    (Writer, "recovers only its own", "a_resume", "lost"),
    (Writer, "drops in an outage", "an_outage", "lost"),
    (Writer, "skips bad records", "a_bad_record", "made 0 tuples in errors"),
    (Writer, "drops zones", "types", "'moment' was"),
    (Writer, "ignores deletes", "a_table", "never sent|came out as"),
    (Writer, "saves its password", "types", "A secret is in a checkpoint"),
]
IN_CI = ("repeats its last record", "logs its password", "has no marks", "does not recover")


@pytest.mark.parametrize(
    ("kind", "bug", "check", "complaint"),
    [pytest.param(*case, marks=[pytest.mark.long] * (case[1] not in IN_CI)) for case in BUGS],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_broken_connector_is_caught(kind, bug, check, complaint):
    with pytest.raises((AssertionError, TopologyFailed), match=complaint):
        getattr(SUITES[kind](kind, bug), f"test_{check}")()


def test_checks_without_their_hooks_are_skipped_by_name():
    class Bare(SinkSuite):
        bad_value = None
        test_kills_under_checkpoints = test_kills_under_tuple_trees = None
        test_a_rebalance = test_a_resume = test_types = None

    assert Bare().run_all() == {
        "test_a_bad_record": "skipped: bad_value is None",
        "test_a_mistake_fails_clearly": "skipped: there is no mistakes()",
        "test_a_table": "skipped: upserts is False",
        "test_an_outage": "skipped: there is no stop_server()",
    }


@pytest.mark.long
def test_the_suites_need_no_pytest_and_the_connectors_no_client_library():
    code = "import sys, rainband.actors.conformance, rainband.topology.connectors\n"
    code += "print(sys.modules.keys() & {'pytest', 'nats', 'paho'})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
