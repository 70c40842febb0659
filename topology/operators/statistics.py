"""The accumulators of quantiles, distinct estimates and standard deviations.

The sketches are Apache DataSketches'. That library loads NumPy, so it is imported on first use.
"""

import importlib.util
import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any

from ..core.errors import TopologyError

EXACT_VALUES = 1000
KLL_K = 800  # the library puts the error in rank at 0.35%, 99 times in 100
HLL_BITS = 14  # a standard error of 0.8%, in at most 16 KiB

SHIFT = 100
SCALE = 2.0**SHIFT  # times this, every float above 4e-15 is a whole number


def number(value: Any, function: str) -> float:
    if type(value) is float:
        return value
    if not isinstance(value, Real | Decimal):
        cure = "Use its total_seconds()" if hasattr(value, "total_seconds") else "Make it one first"
        raise TypeError(f"{function} needs a number, not a {type(value).__name__}. {cure}.")
    return float(value)


def scaled(value: Any) -> Any:
    """Returns a finite number times `SCALE`, exactly: as an int, or if it must as a Fraction."""
    if type(value) is int:
        return value << SHIFT
    if not isinstance(value, Decimal | Fraction):
        value = float(value)
        if (product := value * SCALE).is_integer():
            return int(product)
    return Fraction(value) * (1 << SHIFT)


def interpolate(ordered: Sequence[float], nans: int, q: float) -> float | None:
    """Returns a quantile of some sorted values, after which come `nans` NaNs."""
    if not ordered:
        return math.nan if nans else None
    position = q * (len(ordered) + nans - 1)
    if position > len(ordered) - 1:
        return math.nan
    low, high, share = ordered[math.floor(position)], ordered[math.ceil(position)], position % 1
    return low if low == high else low * (1 - share) + high * share


class Quantiles:
    """Keeps the values while they are few, and then a KLL sketch. Checkpoints name this class."""

    def __init__(self, values: Sequence[float] = (), sketch: bytes = b"", nans: int = 0) -> None:
        self._values, self._nans = list(values), nans
        self._sketch = _library().kll_doubles_sketch.deserialize(sketch) if sketch else None

    def add(self, value: float) -> None:
        if value != value:
            self._nans += 1
        elif self._sketch is not None:
            self._sketch.update(value)
        else:
            self._values.append(value)
            if len(self._values) > EXACT_VALUES:
                self._begin_sketch()

    def merge(self, other: "Quantiles") -> None:
        self._nans += other._nans
        if other._sketch is not None:
            self._begin_sketch().merge(other._sketch)
        for value in other._values:
            self.add(value)

    def quantile(self, q: float) -> float | None:
        sketch = self._sketch
        if sketch is None:
            return interpolate(sorted(self._values), self._nans, q)
        rank = q * (sketch.n + self._nans) / sketch.n
        if rank in (0, 1):
            return float(sketch.get_max_value() if rank else sketch.get_min_value())
        return math.nan if rank > 1 else float(sketch.get_quantile(rank, True))

    def _begin_sketch(self) -> Any:
        if self._sketch is None:
            self._sketch = _library().kll_doubles_sketch(KLL_K)
            for value in self._values:
                self._sketch.update(value)
            self._values = []
        return self._sketch

    def __reduce__(self) -> tuple[Any, ...]:
        sketch = b"" if self._sketch is None else self._sketch.serialize()
        return Quantiles, (self._values, sketch, self._nans)


class Cardinality:
    """A HyperLogLog sketch of 64-bit hashes. Checkpoints name this class."""

    def __init__(self, sketch: bytes = b"") -> None:
        self._union = _library().hll_union(HLL_BITS)
        if sketch:
            self._union.update(_library().hll_sketch.deserialize(sketch))

    def add(self, hashed: int) -> None:
        self._union.update(hashed >> 1)  # the library takes a signed number

    def merge(self, other: "Cardinality") -> None:
        self._union.update(other._union.get_result())

    def estimate(self) -> int:
        return round(float(self._union.get_estimate()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Cardinality, (self._union.get_result().serialize_compact(),)


def need_library(function: str) -> None:
    """Refuses a sketch where the library is missing, as on a Python for which it has no wheel."""
    if importlib.util.find_spec("datasketches") is None:
        raise TopologyError(f"{function} needs a library. Run: pip install datasketches")


def _library() -> Any:
    import datasketches

    return datasketches
