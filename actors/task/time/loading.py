"""Tells a bolt when the input that it loads first has caught up, and holds other spouts till then.

    the table's spout --LOADED--> bolts --LOADED--> the lookup --LOADED--> the stream's spout

A spout sends the marker when it first finds nothing to emit and has no partition behind. A bolt
flushes and passes it on once every sender has sent it, or has ended. After a rollback it all begins
again, so that a table which has fallen behind catches up first.
"""

from rainband.actors.protocol.messages import TaskSpec
from rainband.actors.wire.frames import Kind

from ..worker import Worker


class Loading:
    """`is_owed` says that the task has yet to send the marker that a later step waits for."""

    def __init__(self, spec: TaskSpec, worker: Worker) -> None:
        graph, step = spec.graph, spec.step
        loaded = {source.component for source in step.inputs if source.loaded_first}
        self._worker = worker
        self._held = sorted(graph.held_by(step))
        self._unheard = graph.senders(step.name)
        self.is_owed = step.name in graph.loading
        # A spout waits for the bolts that hold it, and a bolt for the senders of its loaded input.
        self.awaited = {task for name in loaded for task in graph.steps[name].tasks}
        if step.is_spout:
            self.awaited = graph.holders(step)

    def hear(self, sender: int) -> bool:
        """Notes a sender's marker or its end. Returns whether that was the last one awaited."""
        self._unheard.discard(sender)
        was_last = self.awaited == {sender}
        self.awaited.discard(sender)
        return was_last

    def is_due(self) -> bool:
        return self.is_owed and not self._unheard

    def announce(self) -> None:
        self.is_owed = False
        self._worker.broadcast(Kind.LOADED)

    def release_spouts(self) -> None:
        for spout in self._held:
            self._worker.transfer.send(spout, Kind.LOADED, b"")
