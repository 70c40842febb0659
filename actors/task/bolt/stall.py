"""Shows a problem while a bolt's tuples wait for an input that does not move."""

import math

from ..time.loading import Loading
from .task import BoltTask

STILL_FOR = 10.0  # seconds for which a watermark may stand still
LOADING_FOR = 60.0  # and for which an input may be loading


class Stall:
    """`awaited` lists the senders of the input whose watermark the bolt waits for, if any."""

    def __init__(self, task: BoltTask, awaited: list[int], loading: Loading) -> None:
        self._task, self._awaited, self._loading = task, awaited, loading
        self._since: float | None = None  # when the bolt began to wait at `_watermark`
        self._watermark = 0
        self._problem: str | None = None
        self._logged: set[str] = set()

    def check(self, has_tuples: bool, watermark: int) -> None:
        task, now = self._task, self._task.clock.now()
        moved = watermark != self._watermark and not self._loading.awaited
        self._watermark = watermark
        if not ((has_tuples and self._awaited) or self._loading.awaited):
            self._since = None
        elif moved or self._since is None:
            self._since = now
        problem = self._cause() if now >= self._deadline() else None
        if problem != self._problem:
            self._problem = problem
            task.collector.set_problem(problem)
            if problem and problem not in self._logged:
                self._logged.add(problem)
                task.bolt.log.warning("%s", problem)

    def clear(self) -> None:
        if self._problem:
            self._task.collector.set_problem(None)

    def until_due(self) -> float:
        left = self._deadline() - self._task.clock.now()
        return left if left > 0 else math.inf

    def _deadline(self) -> float:
        patience = LOADING_FOR if self._loading.awaited else STILL_FOR
        return math.inf if self._since is None else self._since + patience

    def _cause(self) -> str | None:
        graph = self._task.spec.graph
        if self._loading.awaited:
            name = graph.tasks[min(self._loading.awaited)].name
            return (
                f"The other input waits until {name!r} has ended or caught up. A spout has caught "
                "up when a call of next_tuple() emits nothing, and no partition is behind."
            )
        names = graph.time_sources[graph.tasks[self._awaited[0]].name]
        sources = " and ".join(map(repr, sorted(names)))
        return (
            f"Tuples wait here because the event time of {sources} stands still. If that input may "
            "be quiet, give it idle_after=."
        )
