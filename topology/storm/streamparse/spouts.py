"""Hosts a streamparse spout inside a task."""

from collections.abc import Callable, Mapping
from typing import Any

from rainband.topology.components.base import Outputs, Spout

from .host import Host, replaces
from .renaming import to_rainband


def host_spout(cls: type, outputs: Outputs, conf: Mapping[str, Any]) -> Spout:
    """Returns a host that defines `ack` and `fail` only if `cls` does.

    This matters because the engine does the replaying for a spout that has no `fail`.
    """
    import pystorm

    if issubclass(cls, pystorm.ReliableSpout) or replaces(cls, "fail"):
        return ReplayingSpout(cls, outputs, conf)
    return (AckedSpout if replaces(cls, "ack") else HostedSpout)(cls, outputs, conf)


class HostedSpout(Host, Spout):
    def next_tuple(self) -> None:
        try:
            self.guest.next_tuple()
        except Exception as error:
            self._survive(error)

    def activate(self) -> None:
        self._guarded(self.guest.activate)

    def deactivate(self) -> None:
        self._guarded(self.guest.deactivate)

    def _fast_emit(self, full: Callable[..., Any]) -> Callable[..., Any]:
        import pystorm

        if isinstance(self.guest, pystorm.ReliableSpout):
            return full  # its own emit must run, to keep each tuple for replay
        send = self._output_collector.emit

        def emit(
            tup: Any,
            tup_id: Any = None,
            stream: str | None = None,
            direct_task: int | None = None,
            need_task_ids: bool = False,
        ) -> Any:
            if direct_task is not None or need_task_ids:
                return full(tup, tup_id, stream, direct_task, need_task_ids)
            return send(tup, tup_id, stream and to_rainband(stream))

        return emit

    def _handle_command(self, message: dict[str, Any]) -> None:
        values, id, stream = message["tuple"], message.get("id"), message["stream"]
        if "task" in message:
            self._output_collector.emit_direct(message["task"], values, id, stream)
        else:
            self._output_collector.emit(values, id, stream)


class AckedSpout(HostedSpout):
    def ack(self, id: Any) -> None:
        self._guarded(self.guest.ack, id)


class ReplayingSpout(AckedSpout):
    def fail(self, id: Any) -> None:
        self._guarded(self.guest.fail, id)
