"""Hosts a streamparse bolt inside a task.

If the bolt lets streamparse ack for it, the engine acks instead, many tuples at a time. Otherwise
the host holds each tuple, by id, until the bolt acks or fails it.
"""

import itertools
import random
from collections import namedtuple
from collections.abc import Callable, Mapping
from typing import Any

from rainband.topology.components.base import Bolt, Outputs
from rainband.topology.core.errors import EmitError
from rainband.topology.core.tuples import Tuple, values_of

from .. import config
from .host import Host, replaces
from .renaming import to_rainband, to_storm

TICK_ID = "0"
# The engine times out a tuple that is never acked, but does not tell the host. So beyond this many,
# the oldest ids are forgotten.
MAX_HELD = 1_000_000
# A TicklessBatchingBolt may set its period in initialize(), so its host polls the clock.
CLOCK_PERIOD = 0.05


def host_bolt(cls: type, outputs: Outputs, conf: Mapping[str, Any]) -> tuple[Bolt, float | None]:
    """Returns the host for a bolt class, and the period at which to call its `on_tick`."""
    import pystorm

    if issubclass(cls, pystorm.TicklessBatchingBolt):
        return HostedTicklessBolt(cls, outputs, conf), CLOCK_PERIOD
    kind = HostedBatchingBolt if issubclass(cls, pystorm.BatchingBolt) else HostedBolt
    return kind(cls, outputs, conf), config.tick(conf)


class _Origins(dict[type[Tuple], tuple[str, str, type]]):
    """For each input: its component, its stream, and the class of `tup.values`."""

    def __missing__(self, cls: type[Tuple]) -> tuple[str, str, type]:
        values = namedtuple("Values", cls._fields, rename=True)  # type: ignore[misc]
        self[cls] = cls._component, to_storm(cls._stream), values
        return self[cls]


class HostedBolt(Host, Bolt):
    _batches = False

    def open(self) -> None:
        self._in_hand: list[Any] = [None]  # the guest's `_current_tups` during `process`
        self._current: Tuple | None = None
        self._held: dict[str, Tuple] = {}
        graph = self.task._graph
        self._tracked = graph is not None and (graph.trees or graph.checkpointed)
        super().open()
        guest = self.guest
        # Without auto_fail, a tuple whose call raised must stay unacked until it times out.
        settles = guest.auto_ack and (guest.auto_fail or guest.exit_on_exception)
        self.auto_ack = settles and not self._batches and not replaces(guest, "ack", "send_message")

    def make_tuple_handler(self) -> Callable[[Tuple], None]:
        import pystorm

        guest, in_hand, origins = self.guest, self._in_hand, _Origins()
        new, wrapper, holds = tuple.__new__, pystorm.Tuple, not self.auto_ack
        # As in Storm, an id is a 64-bit number as text, which no other task is likely to use.
        first = random.Random(f"{self.task.id} {self.task.incarnation}").getrandbits(62)
        ids = map(str, itertools.count(first + 1))

        def process(tup: Tuple) -> None:
            component, stream, cls = origins[type(tup)]
            parts: Any = next(ids), component, stream, tup._task, new(cls, values_of(tup))
            in_hand[0] = given = new(wrapper, parts)
            guest._current_tups = in_hand
            self._current = tup
            try:
                if holds:
                    self._process_held(given, tup)
                else:
                    guest.process(given)
                    if not guest.auto_ack:
                        raise EmitError(
                            "auto_ack was turned off during process(). Set it on the class, or "
                            "in initialize()."
                        )
            except Exception as error:
                self._survive(error, given)
            finally:
                self._current = None

        return process

    def _process_held(self, given: Any, tup: Tuple) -> None:
        if self._tracked:
            if len(self._held) >= MAX_HELD:
                self._held = dict(itertools.islice(self._held.items(), MAX_HELD // 2, None))
            self._held[given.id] = tup
        self.guest.process(given)
        if self.guest.auto_ack and not self._batches:
            self.guest.ack(given)

    def on_tick(self) -> None:
        import pystorm

        period = config.tick(self._conf)
        tick = pystorm.Tuple(TICK_ID, "__system", "__tick", -1, (period,))
        self.guest._current_tups = [tick]
        try:
            self.guest.process_tick(tick)
            if self.guest.auto_ack and not self._batches:
                self.guest.ack(tick)
        except Exception as error:
            self._survive(error, tick)

    def _fast_emit(self, full: Callable[..., Any]) -> Callable[..., Any]:
        guest, in_hand, send = self.guest, self._in_hand, self._output_collector.emit

        def emit(
            tup: Any,
            stream: str | None = None,
            anchors: Any = None,
            direct_task: int | None = None,
            need_task_ids: bool = False,
        ) -> Any:
            usual = anchors is None and direct_task is None and not need_task_ids
            if usual and guest._current_tups is in_hand and guest.auto_anchor:
                return send(tup) if stream is None else send(tup, to_rainband(stream))
            return full(
                tup,
                stream=stream,
                anchors=anchors,
                direct_task=direct_task,
                need_task_ids=need_task_ids,
            )

        return emit

    def _handle_command(self, message: dict[str, Any]) -> None:
        collector = self._output_collector
        if message["command"] != "emit":
            id = message["id"]
            # An id that is not held is a tick's, or one that streamparse acks after the user has.
            tup = self._if_in_hand(id) if self.auto_ack else self._held.pop(id, None)
            if tup is not None:
                (collector.ack if message["command"] == "ack" else collector.fail)(tup)
            return
        ids = message.get("anchors", ()) if self._tracked else ()
        anchors = [self._anchor(id) for id in ids if id != TICK_ID]
        if "task" in message:
            collector.emit_direct(message["task"], message["tuple"], message["stream"], anchors)
        else:
            collector.emit(message["tuple"], message["stream"], anchors)

    def _if_in_hand(self, id: Any) -> Tuple | None:
        return self._current if self._current is not None and id == self._in_hand[0].id else None

    def _anchor(self, id: Any) -> Tuple:
        tup = self._held[id] if id in self._held else self._if_in_hand(id)
        if tup is None:
            raise EmitError(
                f"cannot anchor to the tuple with id {id!r}, which was acked or failed. Emit "
                "first; to hold tuples past process(), set auto_ack = False."
            )
        return tup


class HostedBatchingBolt(HostedBolt):
    _batches = True

    def flush(self) -> None:
        """Processes the batches now, so that a drain or checkpoint need not wait for a tick."""
        if self.guest._batches:
            self.guest._current_tups = []
            self._guarded(self.guest.process_batches)

    def _survive(self, error: Exception, tup: Any = None) -> None:
        super()._survive(error, tup)
        # pystorm empties the groups that it has finished, but would process them again.
        groups = self.guest._batches
        for key in [key for key, group in groups.items() if not group]:
            del groups[key]


class HostedTicklessBolt(HostedBatchingBolt):
    def open(self) -> None:
        super().open()
        self._last_batch = self._last_tick = self.now()

    def on_tick(self) -> None:
        now = self.now()
        # abs() keeps a clock that is set back from delaying ticks and batches.
        if (period := config.tick(self._conf)) and abs(now - self._last_tick) >= period:
            self._last_tick = now
            super().on_tick()
        if abs(now - self._last_batch) >= self.guest.secs_between_batches:
            self.guest._current_tups = []
            self._guarded(self.guest.process_batches)
            self._last_batch = self.now()
