"""A bolt under checkpoints: at each barrier it saves its state, or a sink prepares its output."""

from rainband.actors.protocol.messages import MayEnd, Overtake
from rainband.actors.wire.frames import Barrier

from ..failures import Fatal
from .loop import BoltExecutor


class CheckpointedBolt(BoltExecutor):
    def _write_out(self) -> bool:
        return False

    def _on_last_end(self) -> None:
        """Finishes at once, so that all tasks of a step are on the same side of every barrier."""
        self.may_end = MayEnd(finish=not self._cut_short)

    def _before_barrier(self) -> None:
        if held := len(self.collector.acker.held):
            raise Fatal(
                f"it still holds {held:,} tuple(s) at a checkpoint, and a rollback would lose "
                "them. Ack every tuple by the end of flush(), or keep their values in the "
                "state of a StatefulBolt."
            )

    def _save(self, barrier: Barrier) -> None:
        if self._commits:
            self._commits.prepare(barrier.checkpoint)
            tokens = self._commits.tokens()
            self.snapshots.write("tokens", {"The token from prepare()": tokens}, lambda: [tokens])
        if self.state:
            self.state.save()
        self._overtaking.save()

    def _hurry(self, hurry: Overtake) -> None:
        assert self.worker.assignment and self._intake
        overtaking, open_inputs = self._overtaking, self._task.open_inputs
        version = self.worker.assignment.version
        is_last = bool(open_inputs) and overtaking.ends_come_first(open_inputs)
        if is_last and hurry.checkpoint is None:
            overtaking.set_aside(self._intake.done_of_first())
            for sender in list(open_inputs):
                self._take_end(sender, finished=False)
        # Another task may call finish() before this barrier, and their states could not be joined.
        elif is_last and hurry.resizes and (self.state or self.spec.step.finishes):
            self._set_hurry(None)
        elif open_inputs and (barrier := overtaking.waiting_barrier(version)):
            overtaking.overtake(barrier, self._intake.done_of_first())
            self._reach(barrier)
