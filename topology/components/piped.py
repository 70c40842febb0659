"""A bolt whose work is done by another process."""

from .base import Bolt, base_class


@base_class
class PipedBolt(Bolt):
    """The base of `ShellBolt`: `process` writes a tuple to a child, which answers in its own time.

    The task waits for the child and for its own frames at once, so none of these methods may wait.
    The engine times out no tuple, since only the bolt knows which tuples are merely queued.
    """

    auto_ack = False

    def _descriptor(self) -> int:
        """Returns a file that is readable when `_attend` has something to do."""
        raise NotImplementedError

    def _until_due(self) -> float:
        """Returns the seconds until `_attend` has something to do in any case."""
        raise NotImplementedError

    def _attend(self) -> None:
        """Writes, reads and acts on the answers. It runs between tuples, and may emit."""
        raise NotImplementedError

    def _begin_drain(self, *, of_held: bool) -> None:
        """Makes `_must_wait` true until every tuple is read, and with `of_held` acked too."""
        raise NotImplementedError

    def _must_wait(self) -> bool:
        """Whether the bolt has no room for another tuple now."""
        raise NotImplementedError

    def _is_behind(self) -> bool:
        """Whether the child has yet to read something."""
        raise NotImplementedError
