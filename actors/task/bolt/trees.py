"""A bolt without checkpoints: under tuple trees, or with no guarantee.

A fault closes no component here, so a sink cannot wait for a checkpoint. It prepares and commits
whenever it is idle, or has been busy for a moment, and only then acks its tuples.
"""

import math

from rainband.actors.protocol.messages import Ending
from rainband.actors.wire.frames import Barrier

from .loop import BoltExecutor


class TreeBolt(BoltExecutor):
    _written = 0  # how many callbacks there had been at the sink's last commit

    def _prepare(self) -> None:
        super()._prepare()
        self._written = self._calls()
        if self._commits:
            self.collector.acker.withheld = []

    def until_due(self) -> float:
        return min(super().until_due(), self._commits.until_owed() if self._commits else math.inf)

    def _write_out(self) -> bool:
        if not self._commits or (self._written == self._calls() and self._commits.until_owed()):
            return False
        self._flush()
        self._commits.write_now()
        self.collector.acker.send_withheld()
        self._written = self._calls()
        return True

    def _on_last_end(self) -> None:
        """Asks first, so that the coordinator knows whether a later death can be recovered from."""
        self.tell(Ending())

    def _before_barrier(self) -> None:
        self._write_out()

    def _save(self, barrier: Barrier) -> None:
        pass
