"""A bolt under checkpoints: at each barrier it saves its state, or a sink prepares its output."""

from rainband.actors.protocol.messages import MayEnd
from rainband.actors.store.manifest import PartKind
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

    def _parts(self, barrier: Barrier) -> dict[PartKind, bytes | None]:
        parts: dict[PartKind, bytes | None] = {}
        if self._commits:
            self._commits.prepare(barrier.checkpoint)
            tokens = self.snapshots.dumps({"The token from prepare()": self._commits.tokens()})
            parts["tokens"] = self.snapshots.small_part("tokens", tokens)
        if self.state:
            parts |= self.state.parts(self.snapshots, self._calls())
        return parts
