"""The checks of a spout."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal
from unittest import SkipTest

from rainband.topology import Spout, Topology, TopologyFailed, Tuple

from .instruments import PACE, Faucet, Recorder, Stateful, watched_spout
from .samples import expect_numbers, expect_same_values, listed, typed
from .suite import CONNECTOR, INTERVAL, RECORDER, ConnectorSuite
from .trial import Trial, expect

ROUND = 60  # records for each fault


class SpoutSuite(ConnectorSuite[Spout]):
    """Checks a spout in the simulator. Subclass it, and define `spout` and `put`.

    pytest runs the checks of a subclass whose name begins with `Test`. Or call `run_all`.
    """

    follows: bool = True
    """Whether the spout waits for new records. If not, all are put before it starts."""

    has_backlog: bool = True
    """Whether the spout can tell how much is unread."""

    def spout(self) -> Spout:
        """Returns a new spout that emits what `put` adds, with `self.fields`."""
        raise NotImplementedError

    def put(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Adds records to the source, spread over its partitions if it has several.

        Args:
            rows: a dict of `self.fields` for each record.
        """
        raise NotImplementedError

    def put_bad(self) -> None:
        """Adds one record that the spout cannot read. Without this, `errors` is not checked."""
        raise SkipTest("there is no put_bad()")

    def row(self, tup: Tuple) -> Mapping[str, Any]:
        """Returns the record that a tuple stands for. By default, its fields as they are.

        Args:
            tup: a tuple that the spout emitted.
        """
        return tup._asdict()

    def test_kills_under_checkpoints(self) -> None:
        """Kills the spout and its reader: between checkpoints, just after one, and in recovery."""
        with self._check(), self._started(rounds=5) as trial:
            self._midway(trial)
            trial.kill(CONNECTOR)
            trial.kill(*self._midway(trial, trap=True))
            self._midway(trial)
            trial.checkpoint()
            trial.kill(CONNECTOR, self._tasks(0) - 1)
            trial.kill(RECORDER)
            self._midway(trial)
            trial.fail_a_checkpoint()
            trial.kill(CONNECTOR)
            self._expect_all(trial)

    def test_kills_under_tuple_trees(self) -> None:
        """Kills the spout while its tuples are on their way, and then its reader."""
        with self._check(), self._started(rounds=3, trees=True) as trial:
            reader = self._midway(trial, trap=True)
            trial.advance(1.5)  # the spout may save its positions meanwhile
            trial.kill(CONNECTOR)
            trial.kill(*reader)
            trial.kill(*self._midway(trial, trap=True))
            self._expect_all(trial, trees=True)

    def test_a_rebalance(self) -> None:
        """Changes the number of tasks while records flow, and kills one after each change."""
        rounds = 2 * len(self.tasks) + 1
        trees = self.guarantee == "at_least_once"  # checkpoints resize only spouts that can rewind
        with self._check(), self._started(rounds=rounds, trees=trees) as trial:
            for turn in range(1, len(self.tasks) + 1):
                self._midway(trial)
                trial.rebalance({CONNECTOR: self._tasks(turn), RECORDER: 1 + turn % 2})
                self._midway(trial)
                trial.kill(CONNECTOR)
            self._expect_all(trial)

    def test_a_resume(self) -> None:
        """Resumes after every process was killed, and after a drain, with other task counts."""
        with self._check():
            with self._started(rounds=12, durable=True) as trial:
                self._midway(trial)
                trial.checkpoint()
                self._midway(trial, trap=True)
            for turn in (1, 2):
                self._put_more()
                with self._trial(self.spout(), turn=turn, durable=True) as trial:
                    trial.settle()
                    expect(trial.status().checkpoints.resumed, "The run did not resume.")
                    if turn == 1:
                        self._midway(trial)
                        trial.drain()
                    else:
                        self._expect_all(trial)

    def test_an_outage(self) -> None:
        """Checks that a dead server shows as a problem, is waited for, and costs no record."""
        self._skip_without("stop_server")
        with self._check(), self._started(rounds=3) as trial:
            self._midway(trial)
            with self._outage(trial):
                pass
            self._put_more()
            self._expect_all(trial)

    def test_a_bad_record(self) -> None:
        """Checks that a bad record goes to `errors`, and fails the run if nothing reads that."""
        self._skip_without("put_bad")

        def put() -> None:
            self.put(self._new_rows(5))
            self.put_bad()
            self.put(self._new_rows(5))

        with self._check(), self._started(put=put, errors=True) as trial:
            notebook = self._notebook
            trial.until(lambda: notebook.committed(errors=True), "the bad record was in errors")
            self._expect_all(trial)
            count = len(notebook.committed(errors=True))
            expect(count == 1, f"One bad record made {count} tuples in errors.")
        with self._check():
            try:
                with self._started(put=put) as trial:
                    trial.until(lambda: False, "the bad record failed the run")
            except TopologyFailed as error:
                self._said.add(str(error))
                expect(error.component == CONNECTOR, f"Another step failed: {error}")

    def test_types(self) -> None:
        """Checks that values of each of `types`, and nulls, come out as they were put."""
        fields, rows = typed(self.types)
        with self._check(fields), self._started(put=lambda: self.put(rows)) as trial:
            self._count = len(rows)
            self._expect_all(trial)
            expect_same_values(list(map(self.row, self._notebook.committed())), rows)

    def test_the_backlog(self) -> None:
        """Checks that the status shows a backlog while records wait, and none once all are read."""
        if not self.has_backlog:
            raise SkipTest("has_backlog is False")
        with self._check():
            notebook = self._notebook
            self.put(self._new_rows(5 * ROUND))
            notebook.held = True
            with self._trial(self.spout()) as trial:

                def backlog() -> float | None:
                    return trial.status().steps[CONNECTOR].backlog

                trial.settle()
                trial.advance(2.5)
                notebook.held, notebook.pace = False, 1.1  # the backlog is measured each second
                trial.until(
                    lambda: backlog() or len(notebook.seen) >= self._count,
                    "a backlog showed",
                    poll=True,
                )
                expect(backlog(), f"The backlog was {backlog()} while records were unread.")
                notebook.pace = PACE
                self._await_all(trial)
                if self.follows:
                    trial.until(lambda: backlog() == 0, "the backlog was 0 again", poll=True)
                self._expect_all(trial)

    def _guarantee_of_checkpoints(self) -> Literal["exactly_once", "at_least_once"]:
        return self.guarantee

    def _wire(self, topology: Topology, connector: Spout, tasks: int, **options: bool) -> None:
        source = topology.spout(CONNECTOR, watched_spout(connector, self._notebook), tasks=tasks)
        topology.bolt(RECORDER, Recorder(self._notebook), inputs=source)
        if not self.follows:  # the run must last until its faults are done
            topology.spout("open", Faucet(self._notebook, self.fields))
        if options.get("errors"):
            topology.bolt("letters", Recorder(self._notebook), inputs=source.errors)
        if self.guarantee == "at_least_once" and not options["trees"]:
            topology.bolt("stateful", Stateful(), inputs=source.by(source.fields[0]))

    @contextlib.contextmanager
    def _started(
        self, *, rounds: int = 0, put: Callable[[], None] | None = None, **options: bool
    ) -> Iterator[Trial]:
        """Starts a run. A spout that does not follow has the records of all its rounds by then."""
        if not self.follows:
            put() if put else self.put(self._new_rows(rounds * ROUND))
        with self._trial(self.spout(), turn=0, **options) as trial:
            trial.settle()
            if put and self.follows:
                put()
            yield trial

    def _put_more(self) -> None:
        if self.follows:
            self.put(self._new_rows(ROUND))

    def _midway(self, trial: Trial, *, trap: bool = False) -> tuple[str, int]:
        """Runs until some more records have come, and others are still on their way.

        With `trap`, the reader's task then stands still, and this returns it.
        """
        trial.settle()
        self._put_more()
        notebook = self._notebook
        wanted = len(notebook.seen) + ROUND // 3
        notebook.trap, notebook.trapped = ("recorded", ROUND // 3 - 1) if trap else None, None

        def is_all_in() -> bool:  # as it may be if the spout does not follow
            return sum(map(len, notebook.commits.values())) >= self._count and not self.follows

        trial.until(lambda: len(notebook.seen) >= wanted or is_all_in(), self._awaited)
        notebook.trap = None
        return notebook.trapped or (RECORDER, 0)

    def _numbers(self) -> list[Any]:
        return [self.row(tup)["n"] for tup in self._notebook.committed()]

    def _missing(self) -> set[int]:
        return set(range(self._count)).difference(self._numbers())

    def _awaited(self) -> str:
        return f"all records had come. {len(self._missing())} are lost ({listed(self._missing())})"

    def _await_all(self, trial: Trial) -> None:
        trial.until(lambda: not self._missing(), self._awaited, poll=True)

    def _expect_all(self, trial: Trial, *, trees: bool = False) -> None:
        """Ends the run once every record has come, and any repeats have had time to."""
        self._await_all(trial)
        if self.follows:
            trial.advance(10 * INTERVAL)
            trial.drain()
        self._notebook.rows.append(None)
        trial.end()
        exact = self.guarantee == "exactly_once" and not trees
        expect_numbers(self._numbers(), range(self._count), exact=exact)
