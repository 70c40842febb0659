"""A bolt whose work is done by another process."""

from .base import Bolt


class PipedBolt(Bolt):
    """`process` hands a tuple on, and the answers come whenever they come.

    The task waits for them and for its own frames at once, so none of these methods may wait. The
    engine times out no tuple, since only the bolt knows which of them are merely queued.
    """

    auto_ack = False

    def _descriptor(self) -> int:
        """A file that is readable when `_attend` has something to do."""
        raise NotImplementedError

    def _until_due(self) -> float:
        """Seconds until `_attend` has something to do in any case."""
        raise NotImplementedError

    def _attend(self) -> None:
        """Writes, reads and acts on the answers. It runs between tuples, and may emit."""
        raise NotImplementedError

    def _begin_drain(self, *, of_held: bool) -> None:
        """Has `_must_wait` hold until all is read, and with `of_held` acked or failed too."""
        raise NotImplementedError

    def _must_wait(self) -> bool:
        """Whether it can take no tuple now."""
        raise NotImplementedError

    def _is_behind(self) -> bool:
        """Whether the process has yet to read something."""
        raise NotImplementedError
