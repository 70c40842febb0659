"""The checks of a sink."""

from collections.abc import Iterable, Mapping
from typing import Any
from unittest import SkipTest

from rainband.topology import Bolt, Sink, Topology, TopologyFailed

from .instruments import Faucet, Recorder, watched_sink
from .samples import expect_numbers, expect_same_values, typed
from .suite import CONNECTOR, ConnectorSuite
from .trial import Trial, expect

SOURCE = "source"
ROUND = 50  # records for each fault; they last for a few checkpoints
KEYS = 17


class Unwritable:
    """A value that no sink knows how to write."""


class SinkSuite(ConnectorSuite[Bolt]):
    """Checks a sink in the simulator. Subclass it, and define `sink` and `read`.

    pytest runs the checks of a subclass whose name begins with `Test`. Or call `run_all`.
    """

    bad_value: Any = Unwritable()
    """A value that the sink cannot write in the field `n`, or None if it can write anything."""

    upserts: bool = False
    """Whether the sink can keep a `Table`, and `read` then returns the rows that are left."""

    def sink(self) -> Bolt:
        """Returns a new sink for tuples with `self.fields`."""
        raise NotImplementedError

    def read(self) -> Iterable[Mapping[str, Any]]:
        """Returns a dict of `self.fields` for each record that the sink's readers can see.

        It is called once the run is over. Read with another program than the sink, if you can.
        """
        raise NotImplementedError

    def test_kills_under_checkpoints(self) -> None:
        """Kills the sink in each phase of a commit, and in its recovery."""
        with self._check(), self._trial(self.sink()) as trial:
            self._kill_in_each_phase(trial)
            self._expect_all(trial)

    def test_kills_under_tuple_trees(self) -> None:
        """Kills the sink in each phase of a write."""
        with self._check(), self._trial(self.sink(), trees=True) as trial:
            for point in self._points():
                trial.kill(*self._flow_until(trial, point))
            self._expect_all(trial, trees=True)

    def test_a_rebalance(self) -> None:
        """Changes the number of tasks while records flow, and kills one after each change."""
        with self._check(), self._trial(self.sink()) as trial:
            for turn in range(1, len(self.tasks) + 1):
                self._flow(trial)
                trial.checkpoint()
                trial.rebalance({CONNECTOR: self._tasks(turn)})
                trial.kill(*self._flow_until(trial, "after process"))
            self._expect_all(trial)

    def test_a_resume(self) -> None:
        """Resumes after every process was killed in a commit, and after a drain."""
        with self._check():
            stops = [*self._points()[-2:], "drain", "end"]
            for turn, stop in enumerate(stops):
                with self._trial(self.sink(), turn=turn, durable=True) as trial:
                    self._flow(trial)
                    resumed = trial.status().checkpoints.resumed
                    expect(resumed or not turn, "The run did not resume.")
                    trial.checkpoint()
                    if stop == "drain":
                        trial.drain()
                    elif stop == "end":
                        self._expect_all(trial)
                    else:
                        self._flow_until(trial, stop)

    def test_an_outage(self) -> None:
        """Checks that a dead server shows as a problem, is waited for, and costs no record."""
        self._skip_without("stop_server")
        with self._check(), self._trial(self.sink()) as trial:
            self._flow(trial)
            trial.checkpoint(2)
            with self._outage(trial):
                self._notebook.rows += self._new_rows(ROUND)
            self._flow(trial)
            self._expect_all(trial)

    def test_a_bad_record(self) -> None:
        """Checks that a bad record goes to `errors`, and fails the run if nothing reads that."""
        if self.bad_value is None:
            raise SkipTest("bad_value is None")
        for errors in (True, False):
            with self._check(), self._trial(self.sink(), single=True, errors=errors) as trial:
                notebook = self._notebook
                notebook.rows += [*self._new_rows(5), {"n": self.bad_value}, *self._new_rows(5)]
                try:
                    self._expect_all(trial)
                except TopologyFailed as error:
                    self._said.add(str(error))
                    if errors or error.component != CONNECTOR:
                        raise
                else:
                    count = len(notebook.committed(errors=True))
                    expect(count == 1, f"One bad record made {count} tuples in errors.")

    def test_types(self) -> None:
        """Checks that values of each of `types`, and a first row of nulls, are read back equal."""
        fields, rows = typed(self.types)
        with self._check(fields), self._trial(self.sink(), single=True) as trial:
            self._notebook.rows += rows[:1]
            trial.settle()
            trial.checkpoint(2)
            self._notebook.rows += [*rows[1:], None]
            trial.end()
            expect_same_values(list(self.read()), rows)

    def test_a_table(self) -> None:
        """Checks that upserts and deletes leave the right rows, through kills."""
        if not self.upserts:
            raise SkipTest("upserts is False")
        fields = {"n": int, "version": int}
        with self._check(fields), self._trial(self.sink(), table=True) as trial:
            self._kill_in_each_phase(trial)
            changes = [row for row in self._notebook.rows if row]
            self._notebook.rows.append(None)
            trial.end()
            latest = {row["n"]: row for row in changes}.values()
            expect_same_values(list(self.read()), [row for row in latest if not _deletes(row)])

    def _wire(self, topology: Topology, connector: Bolt, tasks: int, **options: bool) -> None:
        source = topology.spout(SOURCE, Faucet(self._notebook, self.fields))
        if options.get("table"):
            source = source.to_table("n", deleted=_deletes)
        sink = watched_sink(connector, self._notebook)
        written = source.into(sink, name=CONNECTOR, tasks=1 if options.get("single") else tasks)
        if options.get("errors"):
            topology.bolt("letters", Recorder(self._notebook), inputs=written.errors)

    def _give_work(self) -> None:
        self._notebook.rows[:] = [{"n": 0}, None]

    def _points(self) -> list[str]:
        phases = ["after prepare", "before commit", "after commit"]
        return ["after process", *(phases if isinstance(self.sink(), Sink) else ())]

    def _kill_in_each_phase(self, trial: Trial) -> None:
        for point in self._points():
            self._flow(trial)
            trial.checkpoint()
            trial.kill(*self._flow_until(trial, point))
            if point == "before commit":
                trial.kill(*trial.trap("after recover"))
        self._flow(trial)
        trial.checkpoint()
        trial.kill(SOURCE)
        if "before commit" in self._points():
            self._flow(trial)
            trial.fail_a_checkpoint()  # its tokens are saved again with those of the next
            trial.kill(*trial.trap("before commit"))

    def _flow(self, trial: Trial) -> None:
        """Makes sure that records flow for the next few checkpoints."""
        trial.settle()
        notebook = self._notebook
        rows = self._new_rows(max(ROUND - len(notebook.rows) + notebook.emitted, 0))
        if "version" in self.fields:
            rows = [{"n": row["n"] % KEYS, "version": row["n"]} for row in rows]
        notebook.rows += rows
        wanted = notebook.emitted + 6
        trial.until(lambda: notebook.emitted >= wanted, "records flowed")

    def _flow_until(self, trial: Trial, point: str) -> tuple[str, int]:
        self._flow(trial)
        return trial.trap(point, passes=1)

    def _expect_all(self, trial: Trial, *, trees: bool = False) -> None:
        self._notebook.rows.append(None)
        trial.end()
        exact = self.guarantee == "exactly_once" and not trees
        expect_numbers([row["n"] for row in self.read()], range(self._count), exact=exact)


def _deletes(row: Any) -> bool:
    return bool(row["version"] % 5 == 0)
