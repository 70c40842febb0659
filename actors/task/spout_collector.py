"""A spout's output collector: each emit is the root of a tree."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rainband.topology.core import raw, times
from rainband.topology.core.graph import ERRORS

from ..wire import codec
from ..wire.context import Clock
from . import routes
from .collector import OutputCollector
from .failures import error_values
from .ledger import Ledger, Tree
from .protocol import TaskSpec
from .routes import Output
from .trees import Anchor

if TYPE_CHECKING:
    from .worker import Worker

NO_TIME = times.NO_TIME
NOT_DIRECT = routes.NOT_DIRECT


class SpoutCollector(OutputCollector):
    """`attend` does the chores that cannot wait for `next_tuple` to return, such as `replay`.

    It returns when the ledger can take another tree.
    """

    def __init__(
        self, spec: TaskSpec, worker: "Worker", clock: Clock, attend: Callable[[], None]
    ) -> None:
        OutputCollector.__init__(self, spec, worker, clock)
        settings = spec.graph.settings
        self.ledger = Ledger(spec.task, spec.seed, settings.max_pending)
        self.ended = spec.ended
        self._component = spec.step.name
        self._tracked = settings.trees
        self._attend = attend
        self._attention = worker.attention
        self._attended = False
        self._anchor = Anchor(b"", 0, 0)
        self._root = bytearray(8)

    def emit(
        self, values: Any, id: Any = None, stream: str | None = None, partition: Any = None
    ) -> None:
        self._emit(self._output(stream), values, NOT_DIRECT, id)

    def emit_direct(
        self,
        task_id: int,
        values: Any,
        id: Any = None,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        output = self._output(stream)
        self._emit(output, values, output.check_target(task_id), id)

    def reject(self, record: Any, error: Exception) -> None:
        if not self.has_error_subscriber():
            error.add_note("To carry on past such records, subscribe to the spout's errors stream.")
            raise error
        self.emit(error_values(self._component, error, 1, record), None, ERRORS)
        self.errors += 1

    def end(self) -> None:
        self.ended = True

    def pull(self, next_tuple: Callable[[], object], limit: int) -> int:
        """Calls the spout while it has tuples, up to `limit` times. Returns how many had some."""
        self._attended = False
        for calls in range(limit):
            before = self.emitted
            next_tuple()
            if self.emitted == before:
                return calls
            if self.ended or self._attended or self.ledger.is_full():
                return calls + 1
        return limit

    def replay(self, tree: Tree) -> None:
        output = self._output(tree.stream)
        self._prepare(output, codec.decode(tree.row, tree.definitions), tree.direct)
        self._launch(output, tree)

    def dead_letter(self, tree: Tree, values: list[Any]) -> None:
        """Replaces a tree with one for its error, which inherits its id and its segment."""
        output = self._output(ERRORS)
        self._prepare(output, values, NOT_DIRECT)
        heir = self._admit(output, NOT_DIRECT, tree.id, tree)
        self.ledger.retire(tree)
        self._launch(output, heir)
        self.errors += 1

    def _emit(self, output: Output, values: Any, direct: int, id: Any) -> None:
        if self._attention.asked or self.ledger.is_full():
            self._check_thread()
            self._attended = True
            self._attend()
        self._prepare(output, values, direct)
        if self._tracked:
            self._launch(output, self._admit(output, direct, id, None))
        else:
            self._send(output, self._anchor, NO_TIME)
            if id is not None:
                self.ledger.acked_ids.append(id)

    def _admit(self, output: Output, direct: int, id: Any, heir_to: Tree | None) -> Tree:
        tree = Tree(id, output.name, direct, self._row.contents(), self._row.definitions)
        self.ledger.admit(tree, heir_to)
        return tree

    def _launch(self, output: Output, tree: Tree) -> None:
        anchor = self._anchor
        anchor.xor = self.new_edge()
        anchor.serial = self.new_serial()
        root = self.ledger.launch(tree, anchor.xor)
        raw.put_u64(self._root, 0, root)
        anchor.roots = raw.prefix(self._root, 8)
        self._send(output, anchor, NO_TIME)
        self.ledger.ack(root, anchor.xor)
