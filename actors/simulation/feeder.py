"""The spout that replaces each spout in `Simulation(feed=...)`, and emits what the test sends."""

from collections.abc import Mapping
from typing import Any

from rainband.topology import Spout
from rainband.topology.core import pickling
from rainband.topology.core.graph import ERRORS


class Feeder(Spout):
    """Keeps its rows outside the simulated process, like a real source, so a crash loses none."""

    def __init__(self, streams: Mapping[str, tuple[str, ...]]) -> None:
        self.outputs = {name: fields for name, fields in streams.items() if name != ERRORS}
        self.sent: list[bytes | int] = []  # pickled rows, and watermarks
        self.closed = False

    def add(self, values: Any, stream: str | None, partition: Any) -> None:
        self.sent.append(pickling.dumps((values, stream, partition)))

    def add_watermark(self, micros: int) -> None:
        self.sent.append(micros)

    def open(self) -> None:
        self.next = 0

    def next_tuple(self) -> None:
        collector: Any = self._output_collector
        while self.next < len(self.sent):
            item = self.sent[self.next]
            if isinstance(item, bytes):
                values, stream, partition = pickling.loads(item)
                self.emit(values, stream=stream, partition=partition)
                self.next += 1
                return
            collector.promise_time(item)
            self.next += 1
        if self.closed:
            self.end()

    def positions(self) -> dict[Any, Any]:
        return {"__fed": self.next}

    def seek(self, positions: dict[Any, Any]) -> None:
        self.next = positions.get("__fed", 0)
