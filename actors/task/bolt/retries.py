"""Handles a call that has raised: with another try, a dead letter, or a failed run."""

from rainband.topology.components.retry import Retry
from rainband.topology.core.tuples import Tuple

from ..failures import error_values
from ..worker import Worker
from .collector import BoltCollector


class Retries:
    def __init__(self, step: str, retry: Retry, collector: BoltCollector, worker: Worker) -> None:
        self._step, self._retry, self._collector, self._worker = step, retry, collector, worker
        self.repeats = retry.times > 0

    def are_survived(self) -> bool:
        """Whether the run can go on after a failed call. If so, emits must be staged."""
        return self.repeats or self._collector.has_error_subscriber()

    def recover(self, tup: Tuple, error: Exception, attempts: int) -> bool:
        """Waits and returns True if the call is to be tried again. Otherwise it gives up."""
        delay = self.delay(tup, error, attempts)
        if delay is None:
            self.give_up(tup, error, attempts)
        else:
            self._worker.sleep(delay)
        return delay is not None

    def delay(self, tup: Tuple, error: Exception, attempts: int) -> float | None:
        """Returns the seconds until the next try, or None if there will be no more."""
        if attempts > self._retry.times or not isinstance(error, self._retry.on):
            return None
        if self._worker.meter.is_note_due():
            self._worker.meter.note("retried", error_values(self._step, error, 1, tup))
        return self._retry.delay(attempts)

    def give_up(self, tup: Tuple, error: Exception, attempts: int) -> None:
        if not self._collector.has_error_subscriber():
            if attempts > 1:
                error.add_note(f"This was attempt {attempts}.")
            raise error
        self._collector.send_error(error_values(self._step, error, attempts, tup._asdict()))
