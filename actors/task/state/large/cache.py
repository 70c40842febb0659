"""A dict of live values, as a write-back cache over a chain of segments.

A key that has been used since the last flush is *taken*, and its value is in `_hot`, where a lookup
costs what a dict's does. A flush writes those values that have changed, and puts them to *rest*,
from where they can be evicted. Until `track` is called, every key just stays in `_hot`.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from xxhash import xxh3_64_intdigest

from rainband.actors.store import runs, segments, values
from rainband.actors.store.values import Codec
from rainband.topology.core import keyhash, nans, raw
from rainband.topology.core.errors import EmitError

from . import weights
from .budget import Budget
from .holders import is_held

ABSENT: Any = object()
OVERHEAD = 240  # bytes for a cell, and for its places in the dicts
LONG = 32 << 10  # a value that weighs this much is offered to be split into pages
SMALL = LONG // 8  # a value that is encoded in fewer bytes is not worth splitting
MAX_ADDED = 1 << 16
SAMPLES = 16
PILE = 4096  # about the most records that a flush with no limit has in memory
IDLE_BYTES = 256  # a bulky value stays for one call without use, for each so many of its bytes
SCANNED = -(1 << 60)  # as `used_at`, for a value that only an iteration has loaded


class Cell:
    """What is known of a key that is in memory.

    `digest` is of its value in the chain, or 0 if it has none there. While the key is taken,
    `value` is ABSENT unless that cannot have changed. `pages` numbers those of its long lists.
    """

    def __init__(self, key: Any, hashed: int) -> None:
        self.key, self.hash, self.value = key, hashed, ABSENT
        self.digest = self.weight = self.written_weight = self.used_at = 0
        self.is_bulky = self.is_unwritten = False
        self.pages: set[int] | None = None


class Cache:
    """With `paired`, each key is a pair whose first item says which task has it.

    `host` encodes the values that have classes, and splits long ones. `added` notes new keys.
    """

    def __init__(self, chain: Any, codec: Codec, budget: Budget, host: Any, paired: bool) -> None:
        self._chain, self._runs, self._codec, self._decode = chain, chain.runs, codec, codec.decode
        self._budget, self._host, self._paired = budget, host, paired
        self._hot: dict[Any, Any] = {}
        self._taken: dict[Any, Cell] = {}  # one that is not in `_hot` has been deleted
        self._order: list[Cell] = []  # the same cells, to sample from
        self._resting: dict[Any, Cell] = {}  # the least recently used come first
        self._bulky: dict[Any, Cell] = {}
        self._missed = ABSENT  # the last key that was looked for in vain, and may be set next
        self._count = self._turn = self.resting_weight = 0
        self._is_complete = True  # every key is in memory
        self.is_tracked = False
        self.added: dict[Any, None] | None = None

    # The mapping.

    def __len__(self) -> int:
        return self._count if self.is_tracked else len(self._hot)

    def __contains__(self, key: Any) -> bool:
        return self._find(key) is not ABSENT

    def __getitem__(self, key: Any) -> Any:
        value = self._find(key)
        if value is ABSENT:
            raise KeyError(key)
        return value

    def get(self, key: Any, default: Any = None) -> Any:
        value = self._find(key)
        return default if value is ABSENT else value

    def __setitem__(self, key: Any, value: Any) -> None:
        size = len(self._hot)
        self._hot[key] = value
        if len(self._hot) != size:
            self._admit(key, value)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        value = self._find(key)
        if value is not ABSENT:
            return value
        self._hot[key] = default
        self._admit(key, default)
        return default

    def __delitem__(self, key: Any) -> None:
        if self._remove(key) is ABSENT:
            raise KeyError(key)

    def pop(self, key: Any, default: Any = ABSENT) -> Any:
        value = self._remove(key)
        if value is ABSENT and default is ABSENT:
            raise KeyError(key)
        return default if value is ABSENT else value

    def _find(self, key: Any) -> Any:
        value = self._hot.get(key, ABSENT)
        return self._fetch(key) if value is ABSENT and self.is_tracked else value

    def _remove(self, key: Any) -> Any:
        value = self._hot.pop(key, ABSENT)
        if value is ABSENT and self.is_tracked and self._fetch(key) is not ABSENT:
            value = self._hot.pop(self._findable(key))
        if value is not ABSENT:
            self._count -= 1
            if self.added:
                self.added.pop(key, None)
        return value

    def _findable(self, key: Any) -> Any:
        if type(key) is not tuple:
            return key if raw.is_never_nan(key) else nans.findable(key)
        for part in key:
            if not raw.is_never_nan(part):
                return nans.findable(key)
        return key

    def _hash(self, key: Any) -> int:
        return segments.hash_within(key[0], key[1]) if self._paired else keyhash.key_hash(key)

    def _fetch(self, key: Any) -> Any:
        """Returns the value of a key that is not hot, or ABSENT."""
        self._budget.make_room()
        cell = self._wake(key)
        if cell is not None:
            return self._hot[key]
        if (findable := self._findable(key)) is not key:
            return self._find(findable)
        if key in self._taken:
            return ABSENT
        if self._is_complete:
            self._missed = key
            return ABSENT
        try:
            hashed = self._hash(key)
        except EmitError:
            return ABSENT
        record = runs.find(self._runs, hashed, key, self._decode, 0)
        if record is None or segments.is_tombstone(record):
            self._missed = key
            return ABSENT
        return self._load(self._decode(segments.key_of(record)), record, False)

    def _wake(self, key: Any) -> Cell | None:
        """Takes a key that is at rest, and returns its cell."""
        cell = self._resting.pop(key, None)
        if cell is not None:
            self.resting_weight -= cell.weight
        elif not self._bulky or (cell := self._bulky.pop(key, None)) is None:
            return None
        self._hot.setdefault(cell.key, cell.value)
        if not weights.is_frozen(cell.value):
            cell.value = ABSENT
        cell.used_at = 0
        self._take(cell)
        return cell

    def _take(self, cell: Cell) -> None:
        self._taken[cell.key] = cell
        self._order.append(cell)

    def _load(self, key: Any, record: bytes, scans: bool) -> Any:
        cell, data = Cell(key, segments.hash_of(record)), segments.value_of(record)
        value = self._read(cell, data)
        if weights.is_frozen(value):
            if scans:
                return value
            cell.value = value
        self._hot[key] = value
        cell.used_at = SCANNED if scans else 0
        cell.weight = cell.written_weight = max(self._weigh(key, value), len(data))
        self._take(cell)
        self._budget.add(cell.weight)
        return value

    def _read(self, cell: Cell, data: bytes) -> Any:
        cell.digest = xxh3_64_intdigest(data) or 1
        if values.has_classes(data):
            value, cell.pages = self._host.decode(cell.key, data)
            return value
        return self._codec.decode(data)

    def _weigh(self, key: Any, value: Any) -> int:
        return OVERHEAD + weights.weigh(key) + weights.weigh(value)

    def _admit(self, key: Any, value: Any) -> None:
        """Finds out whether a key that has just been put in `_hot` is new."""
        if self.is_tracked and key is self._missed:
            is_new = self._begin(key, value)
        elif self.is_tracked and key not in self._taken:
            if self._wake(key) is not None:
                return
            if (findable := self._findable(key)) is not key:
                self[findable] = self._hot.pop(key)
                return
            is_new = self._begin(key, value)
        else:
            is_new = True
        if is_new:
            self._count += 1
            if self.added is not None and len(self.added) < MAX_ADDED:
                self.added[key] = None
        self._budget.make_room()

    def _begin(self, key: Any, value: Any) -> bool:
        """Makes the cell of a hot key. Returns whether the chain lacks that key."""
        try:
            cell = Cell(key, self._hash(key))
        except EmitError as error:
            del self._hot[key]
            raise TypeError(f"this state is stored by its keys' hashes, and {error}") from None
        if not self._is_complete and not (self._missed is key or self._missed == key):
            record = runs.find(self._runs, cell.hash, key, self._decode, 0)
            if record is not None and not segments.is_tombstone(record):
                cell.key = self._decode(segments.key_of(record))
                self._note_old(cell, segments.value_of(record))
        self._missed = ABSENT
        cell.weight = self._weigh(key, value) if self._budget.has_limit else 0
        self._take(cell)
        self._budget.add(cell.weight)
        return not cell.digest

    def _note_old(self, cell: Cell, data: bytes) -> None:
        if values.has_classes(data):
            self._read(cell, data)  # for its pages
        else:
            cell.digest = xxh3_64_intdigest(data) or 1

    def walk(self, with_values: bool) -> Iterator[Any]:
        """Yields each key, or each key and its value. One added meanwhile may be missed."""
        if self._is_complete:
            keys = [*self._hot, *self._resting, *self._bulky]
        else:
            unsaved = [*self._taken.values(), *self._bulky.values()]
            keys = [cell.key for cell in unsaved if not cell.digest]
        saved = () if self._is_complete else self._chain.scan()
        serial, purges = self._chain.serial, self._chain.purges
        deleted = self._taken.keys() - self._hot.keys()
        for key in keys:
            if key not in deleted and not with_values:
                yield key
            elif key not in deleted and (value := self._find(key)) is not ABSENT:
                yield key, value
        value = ABSENT
        for record in chain.from_iterable(saved):
            key = self._decode(segments.key_of(record))
            if key not in deleted and not with_values:
                yield key
            elif key not in deleted:
                after = serial if self._chain.purges == purges else -1
                if (value := self._current(key, record, after)) is not ABSENT:
                    yield key, value

    def _current(self, key: Any, record: bytes, serial: int) -> Any:
        """Returns a key's value, given its record when the newest run had that serial."""
        self._budget.make_room()
        if serial < 0 or key in self._taken or key in self._resting or key in self._bulky:
            return self._find(key)
        record = (
            runs.find(self._runs, segments.hash_of(record), key, self._decode, serial) or record
        )
        return ABSENT if segments.is_tombstone(record) else self._load(key, record, True)

    # For the task.

    def untracked(self) -> dict[Any, Any]:
        """Returns all the entries of a map that is not tracked."""
        return self._hot

    def track(self, count: int | None) -> None:
        """Begins to note the keys that are used. `count` is that of the chain's, if it has any."""
        self.is_tracked, self._count = True, len(self._hot) + (count or 0)
        for key, value in zip(list(self._hot), list(self._hot.values()), strict=True):
            if (findable := self._findable(key)) is not key:
                self._hot[findable] = self._hot.pop(key)
            self._begin(findable, value)
        self._is_complete = count is None

    def drop_all(self) -> None:
        """Forgets every key, with no need for tombstones."""
        for cell in chain(self._order, self._resting.values(), self._bulky.values()):
            self._discharge(cell)
        self._hot, self._taken, self._order, self._resting, self._bulky = {}, {}, [], {}, {}
        self._count, self.resting_weight, self._is_complete = 0, 0, True
        self._chain.clear()

    def growth(self) -> int:
        """Estimates how much the hot values have grown in place, from a few."""
        size, total = len(self._order), 0
        count = min(size, SAMPLES)
        self._turn += 1
        for index in range(count):
            cell = self._order[(self._turn + index * size // count) % size]
            if not cell.is_bulky and cell.key in self._hot:
                total += max(self._weigh(cell.key, self._hot[cell.key]) - cell.weight, 0)
        return total * size // count if count else 0

    def flush(self, spares_held: bool, everything: bool) -> None:
        """Writes a run of the changes. A bulky value may wait, unless it is to be `everything`."""
        hot, order = self._hot, self._order
        self._hot, self._taken, self._order = {}, {}, []
        # Under a limit there are few, and they must come to rest in the order of their use.
        piles = [order] if self._budget.has_limit else _dealt(order)
        self._chain.append(self._each_pile(piles, hot, spares_held, everything), self._count)

    def _each_pile(
        self, piles: list[list[Cell]], hot: dict[Any, Any], spares_held: bool, everything: bool
    ) -> Iterator[list[bytes]]:
        for pile in piles:
            yield self._changes(pile, hot, spares_held, everything)

    def _changes(
        self, cells: list[Cell], hot: dict[Any, Any], spares_held: bool, everything: bool
    ) -> list[bytes]:
        """Puts some cells to rest, and returns the records to write."""
        records: list[bytes] = []
        for cell in cells:
            if spares_held and cell.key in hot and is_held(hot, cell.key):
                self._hot[cell.key] = hot[cell.key]
                self._take(cell)
            elif (value := hot.pop(cell.key, ABSENT)) is ABSENT:
                self._bury(cell, records)
            else:
                self._rest(cell, value, everything, records)
        for cell in self._bulky.values() if everything else ():
            if cell.is_unwritten:
                self._write(cell, records)  # only under a limit, and so in the only pile
        return records

    def evict(self, weight: int) -> None:
        """Forgets resting values of that weight, starting with those that were used longest ago."""
        gone = []
        for cell in self._resting.values():
            if weight <= 0:
                break
            weight -= cell.weight
            gone.append(cell)
        for cell in gone:
            del self._resting[cell.key]
            self.resting_weight -= cell.weight
            self._budget.weight -= cell.weight
            self._is_complete = False

    def evict_bulky(self) -> None:
        """Forgets the bulky values that have been idle for longer than reading them would take."""
        records: list[bytes] = []
        for cell in list(self._bulky.values()):
            if self._budget.calls - cell.used_at > cell.weight // IDLE_BYTES:
                if cell.is_unwritten:
                    self._write(cell, records)
                self._discharge(self._bulky.pop(cell.key))
                self._is_complete = False
        self._chain.append([records], self._count)

    def _discharge(self, cell: Cell) -> None:
        if cell.is_bulky:
            self._budget.bulk -= cell.weight
        else:
            self._budget.weight -= cell.weight

    def _bury(self, cell: Cell, records: list[bytes]) -> None:
        self._discharge(cell)
        if cell.digest:
            records.append(segments.make_record(cell.hash, self._codec.encode(cell.key), b""))
        if cell.pages is not None:
            self._host.release(cell.key, cell.pages)

    def _rest(self, cell: Cell, value: Any, everything: bool, records: list[bytes]) -> None:
        budget = self._budget
        self._discharge(cell)
        if value is not cell.value and not self._write_small(cell, value, records):
            cell.weight, cell.is_unwritten = self._weigh(cell.key, value), True
            cell.value = value if cell.weight < LONG else self._host.split(value)
            # Writing it each time that it has doubled costs little, and may move it into pages.
            may_wait = budget.bulky <= cell.weight < 2 * cell.written_weight and not cell.pages
            if everything or not may_wait:
                self._write(cell, records)
        cell.is_bulky = cell.weight >= budget.bulky
        if cell.is_bulky:
            cell.used_at = SCANNED if cell.used_at == SCANNED else budget.calls
            budget.bulk += cell.weight
            self._bulky[cell.key] = cell
        else:
            budget.weight += cell.weight
            self.resting_weight += cell.weight
            self._resting[cell.key] = cell

    def _write_small(self, cell: Cell, value: Any, records: list[bytes]) -> bool:
        """Writes a value with no weighing, if there is no limit and it is far from being split."""
        if self._budget.has_limit or cell.weight >= SMALL or cell.pages is not None:
            return False
        data = self._codec.encode_plain(value)
        if data is None or len(data) >= SMALL:
            return False
        cell.value, cell.weight = value, len(data)
        self._record(cell, data, records)
        return True

    def _write(self, cell: Cell, records: list[bytes]) -> None:
        """Adds a record for the value, unless the chain has one just like it."""
        data, pages = self._codec.encode_plain(cell.value), None
        if data is None:
            data, pages = self._host.encode(cell.key, cell.value)
        if cell.pages is not None:
            self._host.release(cell.key, cell.pages.difference(pages or ()))
        if not cell.is_bulky or cell.key not in self._bulky:
            weight = self._weigh(cell.key, cell.value) if pages else cell.weight
            cell.weight = max(weight, len(data))
        cell.pages = pages
        self._record(cell, data, records)

    def _record(self, cell: Cell, data: bytes, records: list[bytes]) -> None:
        cell.is_unwritten, cell.written_weight = False, cell.weight
        digest = xxh3_64_intdigest(data) or 1
        if digest != cell.digest:
            cell.digest = digest
            records.append(segments.make_record(cell.hash, self._codec.encode(cell.key), data))


def _dealt(cells: list[Cell]) -> list[list[Cell]]:
    """Deals cells into piles by the first bits of their hashes, to be written a pile at a time."""
    bits = (len(cells) // PILE).bit_length()
    piles: list[list[Cell]] = [[] for _ in range(1 << bits)]
    for cell in cells:
        piles[cell.hash >> 32 >> (32 - bits)].append(cell)
    return piles
