"""The values that the tasks of a spout have agreed on, such as which of them reads a file."""

from collections import OrderedDict, defaultdict

from ..protocol.messages import Agreed, Proposed

MAX_KEYS = 250_000  # for each spout


class Agreements:
    """Keeps the first value proposed for each key. The keys asked for least lately are dropped."""

    def __init__(self) -> None:
        self._values: defaultdict[str, OrderedDict[int, int]] = defaultdict(OrderedDict)

    def settle(self, spout: str, proposed: Proposed) -> Agreed:
        values = self._values[spout]
        agreed = {key: values.pop(key, value) for key, value in proposed.values.items()}
        values.update(agreed)
        while len(values) > MAX_KEYS:
            values.popitem(last=False)
        return Agreed(agreed)
