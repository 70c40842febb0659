"""What the suites for spouts and for sinks share."""

import contextlib
import logging
import re
import secrets
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar
from unittest import SkipTest

from rainband.topology import Topology, TopologyError, TopologyFailed
from rainband.topology.components.base import Component

from .instruments import Notebook
from .samples import SAMPLES
from .trial import Trial, expect

C = TypeVar("C", bound=Component)

CONNECTOR = "connector"  # the name of its step
RECORDER = "recorder"
INTERVAL = 0.05  # between checkpoints
OUTAGE = 120  # virtual seconds, which is longer than any sensible `connect_timeout`
_REAL_OUTAGE = 0.5  # a client that waits in real time gets an outage of only this long
_AT_ONCE = 300  # virtual seconds


class ConnectorSuite(Generic[C]):
    """The settings and hooks that both suites have."""

    guarantee: Literal["exactly_once", "at_least_once"] = "exactly_once"
    """What the connector promises under checkpoints. Under tuple trees it is at least once."""

    tasks: Sequence[int] = (2, 3, 1)
    """The connector's task counts: at first, and after each rebalance or resume."""

    types: Sequence[type] = tuple(SAMPLES)
    """The types that the connector keeps."""

    secrets: Sequence[str] = ()
    """Texts that no log, error, problem, `repr` or checkpoint may hold, such as the password."""

    patience: float = 60
    """How many real seconds a check waits for any one thing."""

    fields: Mapping[str, Any]
    """The fields of this check's records, and their types. All checks but one have `{"n": int}`."""

    name: str
    """A name that no other check has, for a topic or a table. It is also the topology's."""

    folder: Path
    """An empty folder, which is deleted after the check."""

    def set_up(self) -> None:
        """Runs before each check. Make a new, empty topic, table or the like here."""

    def tear_down(self) -> None:
        """Runs after each check."""

    def stop_server(self) -> None:
        """Kills the server. Without this, outages are not checked."""
        raise SkipTest("there is no stop_server()")

    def start_server(self) -> None:
        """Starts the server again, with its data, and returns when it is ready."""
        raise NotImplementedError("A suite that has stop_server() needs start_server() too.")

    def mistakes(self) -> Sequence[tuple[Callable[[], C], str]]:
        """Returns functions that set the connector up wrongly, as with a wrong address or password.

        Each comes with a regular expression that the error must match.
        """
        raise SkipTest("there is no mistakes()")

    def run_all(self) -> dict[str, str]:
        """Runs every check with no test runner, and raises at the first that fails.

        It returns, for each check, "passed" or why it was skipped.
        """
        outcomes = {}
        for name in dir(self):
            if name.startswith("test_") and callable(check := getattr(self, name)):
                try:
                    check()
                    outcomes[name] = "passed"
                except SkipTest as reason:
                    outcomes[name] = f"skipped: {reason}"
                except Exception as error:
                    error.add_note(f"In {type(self).__name__}.{name}")
                    raise
        return outcomes

    def test_a_mistake_fails_clearly(self) -> None:
        """Checks that each of `mistakes()` fails the run soon, and with the right words."""
        with self._check():
            for make, pattern in self.mistakes():
                try:
                    with self._trial(make()) as trial:
                        self._give_work()
                        trial.until(
                            lambda: trial.is_over() or trial.now > _AT_ONCE,
                            f"the run failed with {pattern!r}",
                        )
                except (TopologyFailed, TopologyError) as error:
                    self._said.add("".join(traceback.format_exception(error)))
                    said = getattr(error, "reason", str(error))
                    expect(re.search(pattern, said), f"{pattern!r} is not in the error: {said}")
                else:
                    raise AssertionError(f"The run did not fail. Expected {pattern!r}.")

    def _wire(self, topology: Topology, connector: C, tasks: int, **options: bool) -> None:
        """Adds the connector to the topology, with the steps that feed it or record it."""
        raise NotImplementedError

    def _give_work(self) -> None:
        """Gives a connector that is set up wrongly the occasion to fail."""

    @contextlib.contextmanager
    def _check(self, fields: Mapping[str, Any] | None = None) -> Iterator[None]:
        """Surrounds one check, and then looks for secrets in all that it has left."""
        expect(
            self.guarantee in ("exactly_once", "at_least_once"),
            f"guarantee must be 'exactly_once' or 'at_least_once', not {self.guarantee!r}.",
        )
        self.fields, self.name = fields or {"n": int}, f"check_{secrets.token_hex(6)}"
        self._notebook, self._count = Notebook(), 0
        self._said: set[str] = set()
        with tempfile.TemporaryDirectory(prefix="rainband-") as root, _logs(self._said.add):
            self.folder, self._checkpoints = Path(root, "data"), Path(root, "checkpoints")
            self.folder.mkdir()
            self.set_up()
            try:
                yield
            finally:
                self.tear_down()
            self._look_for_secrets()

    def _look_for_secrets(self) -> None:
        files = [path.read_bytes() for path in self._checkpoints.rglob("*") if path.is_file()]
        letters = [repr(letter) for letter in self._notebook.committed(errors=True)]
        for secret in [self.secrets] if isinstance(self.secrets, str) else self.secrets:
            for text in (*self._said, *letters):
                expect(secret not in text, f"A secret shows in: {text.replace(secret, '<HERE>')}")
            saved = (*self._notebook.saved, *files)
            expect(
                all(secret.encode() not in data for data in saved), "A secret is in a checkpoint."
            )

    def _trial(
        self,
        connector: C,
        *,
        turn: int = 0,
        trees: bool = False,
        durable: bool = False,
        **options: bool,
    ) -> Trial:
        durable |= self.guarantee == "at_least_once" and not trees  # `ack` needs it
        topology = Topology(
            self.name,
            guarantee="at_least_once" if trees else self._guarantee_of_checkpoints(),
            checkpoints=self._checkpoints if durable else None,
            checkpoint_interval=None if trees else INTERVAL,
            max_restarts=50,
        )
        self._said.add(repr(connector))
        self._wire(topology, connector, self._tasks(turn), trees=trees, **options)
        return Trial(topology, self._notebook, self.patience, self._said)

    def _guarantee_of_checkpoints(self) -> Literal["exactly_once", "at_least_once"]:
        return "exactly_once"

    def _tasks(self, turn: int) -> int:
        return self.tasks[turn % len(self.tasks)]

    def _new_rows(self, count: int) -> list[dict[str, Any]]:
        self._count += count
        return [{"n": n} for n in range(self._count - count, self._count)]

    def _skip_without(self, hook: str) -> None:
        owner = next(cls for cls in type(self).__mro__ if hook in vars(cls))
        if owner.__module__.startswith(__package__) and hook not in vars(self):
            raise SkipTest(f"there is no {hook}()")

    @contextlib.contextmanager
    def _outage(self, trial: Trial) -> Iterator[None]:
        """Stops the server, runs the block, and checks that the run says so and waits."""
        self.stop_server()
        try:
            yield
            trial.until(trial.problems, "the outage showed as a problem", poll=True)
            trial.advance(OUTAGE, real=_REAL_OUTAGE)
            trial.kill(CONNECTOR)
            trial.advance(OUTAGE, real=_REAL_OUTAGE)
            trial.until(trial.problems, "the outage showed again after a kill", poll=True)
        finally:
            self.start_server()
        trial.until(lambda: not trial.problems(), "the problem was cleared", poll=True)


class _Listener(logging.Handler):
    def __init__(self, hear: Callable[[str], None]) -> None:
        super().__init__()
        self._hear = hear

    def emit(self, record: logging.LogRecord) -> None:
        self._hear(self.format(record))


@contextlib.contextmanager
def _logs(hear: Callable[[str], None]) -> Iterator[None]:
    """Hears all that components log, and whatever their libraries are set to log."""
    listener, own = _Listener(hear), logging.getLogger("rainband")
    level = own.level
    own.setLevel(logging.DEBUG)
    logging.root.addHandler(listener)
    try:
        yield
    finally:
        logging.root.removeHandler(listener)
        own.setLevel(level)
