"""`distinct`: the first tuple of each key."""

from collections.abc import Callable, Sequence

from rainband.topology.core.tuples import Tuple

from ..base import Operator
from ..keys import key_reader
from ..layouts import Changed, Layout
from .paths import Firsts


class Distinct(Operator):
    """Its state maps a key to the time of its first tuple, or to 0 if there is no `within`.

    A late tuple's time counts as its partition's watermark when it was read. Then a key is freed
    only when it would count as forgotten anyway, so the result is the same at any speed.
    """

    passes_tuples = True

    def __init__(
        self, fields: Sequence[str], keys: Sequence[str], within: int | None, timed: bool
    ) -> None:
        layout = {"kind": "distinct()", "keys": tuple(keys), "memory": within}
        super().__init__(timed, layout | ({} if within is None else {"timed": timed}))
        self._key_of, self._within = key_reader(fields, keys), within
        self.outputs = fields
        self.unbounded_state = "every key" if within is None else None

    def open(self) -> None:
        super().open()
        expiry = self.make_schedule()
        for key, first in self.state.items() if self._within is not None else ():
            expiry.add(first, key)
        self._firsts = Firsts(self, self._key_of, self._within, expiry)

    def adapt(self, saved: Layout) -> None:
        before, now = saved["memory"], self._within
        if before is None and now is not None:
            raise Changed("it had no within=, so it has not kept when it saw each key")
        if before is not None and (now is None or now > before):
            self.log.warning("within= is longer now, but the keys already forgotten stay so.")

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self._firsts.process

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        if self.timed:
            self._firsts.forget(self.watermark)

    def on_tick(self) -> None:
        self._firsts.forget(round(self.now() * 1e6))
