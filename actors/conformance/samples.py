"""The values with which the suites check types, and the comparison of what came with what went."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from .instruments import Row
from .trial import expect

_INDIA = timezone(timedelta(hours=5, minutes=30))

# For each type: its field's name, the field's annotation, and two values.
SAMPLES: dict[type, tuple[str, Any, tuple[Any, Any]]] = {
    int: ("integer", int, (2**53 + 1, -(2**63))),
    float: ("fraction", float, (0.1 + 0.2, -1e300)),
    bool: ("flag", bool, (True, False)),
    str: ("text", str, ("é \"a\", 'b';\\\n😀", "007")),
    bytes: ("data", bytes, (b"\x00\xff\n", b"abc")),
    Decimal: ("amount", Decimal, (Decimal("12345678901234567.89"), Decimal("-0.10"))),
    date: ("day", date, (date(2024, 2, 29), date(1969, 12, 31))),
    datetime: (
        "moment",
        datetime,
        (datetime(2024, 3, 1, 1, 2, 3, 456789, _INDIA), datetime(1999, 12, 31, 23, tzinfo=UTC)),
    ),
    list: ("numbers", list[int], ([1, 2**40], [])),
    dict: ("scores", dict[str, int], ({"a": 1, "b": 2}, {"a": 3, "b": 4})),
}


def typed(types: Iterable[type]) -> tuple[dict[str, Any], list[Row]]:
    """Returns fields of these types, and rows for them. The first row is null in each."""
    chosen = [SAMPLES[kind] for kind in types]
    fields = {"n": int} | {name: annotation for name, annotation, _ in chosen}
    rows: list[Row] = [dict.fromkeys(fields) | {"n": 0}]
    rows += [{"n": n + 1} | {name: values[n] for name, _, values in chosen} for n in range(2)]
    return fields, rows


def expect_same_values(found: Sequence[Row], wanted: Sequence[Row]) -> None:
    """Compares rows by `n`. A datetime may change its zone, but must stay the same instant."""
    expect_numbers([row["n"] for row in found], [row["n"] for row in wanted], exact=True)
    by_number: Mapping[int, Row] = {row["n"]: row for row in found}
    for row in wanted:
        for name, value in row.items():
            came = by_number[row["n"]].get(name)
            same = came == value and isinstance(came, type(value))
            expect(same, f"The field {name!r} was {value!r}, and came out as {came!r}.")


def expect_numbers(found: Iterable[Any], wanted: Iterable[int], *, exact: bool) -> None:
    counts, numbers = Counter(found), set(wanted)
    complaints = {
        "lost": numbers - counts.keys(),
        "never sent": counts.keys() - numbers,
        "repeated": {n for n, count in counts.items() if count > 1 and exact},
    }
    said = [f"{len(some)} {how} ({listed(some)})" for how, some in complaints.items() if some]
    expect(not said, f"Of {len(numbers)} records, there were {' and '.join(said)}.")


def listed(numbers: Iterable[Any]) -> str:
    some = sorted(map(repr, numbers), key=lambda text: (len(text), text))
    return "n = " + ", ".join(some[:8]) + (", ..." if some[8:] else "")
