"""Sends the markers that tell the next steps how far a task has come."""

from rainband.actors.protocol.messages import Ended, TaskSpec
from rainband.actors.wire.frames import CUT_SHORT, FINISHED, Kind, Watermark
from rainband.topology.core.times import NO_TIME

from ..worker import Worker
from .loading import Loading
from .pacing import Pacer


class Announcer:
    """Each method takes `emitted`, the number of tuples that the task has emitted so far."""

    def __init__(self, spec: TaskSpec, worker: Worker) -> None:
        self._worker = worker
        self._rest_is_wanted = spec.step.name in spec.graph.resting
        self._rested_at = -1
        self.loading = Loading(spec, worker)
        self.pacer = Pacer(spec, worker, self.loading)
        self.watermark = Watermark(NO_TIME, False)

    def announce(self, watermark: Watermark, emitted: int) -> None:
        if watermark != self.watermark:
            self.watermark = watermark
            self._worker.broadcast(Kind.WATERMARK, watermark.pack())
            self.pacer.announce(watermark, emitted)

    def rest(self, emitted: int) -> None:
        """Says that the task has caught up with its input, if a later step wants to know."""
        if self._rest_is_wanted and self._rested_at != emitted:
            self._rested_at = emitted
            self._worker.broadcast(Kind.RESTED)

    def forget_rest(self) -> None:
        """Has the next `rest` be sent even with no new tuple, since some links are new."""
        self._rested_at = -1

    def end(self, finished: bool, emitted: int) -> None:
        """Says that no more tuples will come. `finished` is false after a drain."""
        self._worker.broadcast(Kind.END, FINISHED if finished else CUT_SHORT)
        self.pacer.announce(Watermark(self.watermark.micros, True), emitted)
        self._worker.tell(Ended(cut_short=not finished))
