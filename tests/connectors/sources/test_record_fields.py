"""`fields=` with a record class or with dotted keys, in each reader. No server is needed."""

from __future__ import annotations

import csv
import enum
import json
from collections import Counter
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, Optional
from uuid import UUID

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import read, read_with_errors

from rainband.actors import simulate
from rainband.topology import ListSpout, Topology, TopologyError
from rainband.topology.connectors import CsvSpout, JsonLinesSpout, KafkaSpout
from rainband.topology.connectors.common.values.fields import Fields
from rainband.topology.connectors.common.values.nesting import reach, shape_of
from rainband.topology.connectors.common.values.objects import JsonObjects
from rainband.topology.connectors.files import cursor, spout
from rainband.topology.connectors.kafka.reading import RecordDecoder
from rainband.topology.connectors.redis.entries import Decoder

UserId = NewType("UserId", int)


def text(value):
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def each(decode, records):
    rows, errors = [], []
    for record in records:
        try:
            rows.append(tuple(decode(record)))
        except ValueError as error:
            errors.append(str(error))
    return rows, errors


def through(kind, folder, fields, records):
    """Returns the rows and the errors' messages that a reader makes of some JSON objects."""
    path = folder / "file"
    if kind == "kafka":
        decode, *_ = RecordDecoder("json", fields, (), "text").readers(None)
        return each(lambda record: decode(None, json.dumps(record).encode()), records)
    if kind == "redis":
        entries = [
            {k.encode(): text(v).encode() for k, v in r.items() if v is not None} for r in records
        ]
        return each(Decoder(Fields(fields)).decode, entries)
    if kind == "csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(records[0]))
            writer.writeheader()
            writer.writerows({key: text(value) for key, value in r.items()} for r in records)
    else:
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    reader = CsvSpout if kind == "csv" else JsonLinesSpout
    rows, errors = read_with_errors(reader(path, fields=fields))
    return rows, [error.message for error in errors]


@pytest.fixture(params=["csv", "jsonl", "kafka", "redis"])
def reader(request, tmp_path):
    return lambda fields, *records: through(request.param, tmp_path, fields, records)


@pytest.fixture(params=["jsonl", "kafka", "redis"])
def json_reader(request, tmp_path):
    return lambda fields, *records: through(request.param, tmp_path, fields, records)


@dataclass
class AsDataclass:
    id: UserId
    amount: Annotated[Decimal, "euros"]
    at: Optional[datetime]  # noqa: UP045
    note: str | None
    count: int = 1


class AsTuple(NamedTuple):
    id: UserId
    amount: Annotated[Decimal, "euros"]
    at: Optional[datetime]  # noqa: UP045
    note: str | None
    count: int = 1


class AsStruct(msgspec.Struct):
    id: UserId
    amount: Annotated[Decimal, msgspec.Meta(title="euros")]
    at: Optional[datetime]  # noqa: UP045
    note: str | msgspec.UnsetType | None = msgspec.UNSET
    count: int = 1


class AsModel(pydantic.BaseModel):
    id: UserId
    amount: Annotated[Decimal, pydantic.Field(title="euros")]
    at: Optional[datetime]  # noqa: UP045
    note: str | None
    count: pydantic.PositiveInt = 1


CLASSES = [AsDataclass, AsTuple, AsStruct, AsModel]


@pytest.mark.parametrize("cls", CLASSES)
def test_a_class_gives_names_types_and_defaults(reader, cls):
    full = {"note": "a", "id": "7", "amount": 0.1, "at": "2025-03-14T09:30:00", "count": 2}
    sparse = {"id": 8, "amount": "1.50", "at": None, "count": None}
    rows, errors = reader(cls, full, sparse, full | {"id": "seven"})
    assert repr(rows) == repr(
        [
            (7, Decimal("0.1"), datetime(2025, 3, 14, 9, 30), "a", 2),
            (8, Decimal("1.50"), None, None, 1),
        ]
    )
    assert len(errors) == 1 and "'id'" in errors[0]


class Size(enum.IntEnum):
    SMALL = 1


class Region(enum.Enum):
    NORTH_AMERICA = "NA"


@dataclass
class Item:
    price: Decimal
    parts: list[Item] = field(default_factory=list)


class Place(pydantic.BaseModel):
    city: str = pydantic.Field(alias="City")


class Point(NamedTuple):
    x: float
    since: date | None = None


@dataclass
class Rich:
    size: Size
    region: Region
    side: Literal["buy", "NA"] | None
    tags: list[str]
    counts: dict[int, float]
    id: UUID
    items: list[Item]
    place: Place | None
    points: dict[str, Point]
    url: pydantic.AnyUrl
    anything: Any


def test_enums_containers_and_nested_records(reader):
    record = {"size": 1, "region": "NA", "side": "NA", "tags": ["a"], "counts": {"1": 2.5}}
    record |= {"id": str(UUID(int=5)), "items": [{"price": 1.1, "parts": [{"price": "2"}]}]}
    record |= {
        "place": {"City": "Oslo"},
        "points": {"a": [1], "b": {"x": 2, "since": "2025-03-14"}},
    }
    record |= {"url": "redis://localhost", "anything": "x"}
    wrong = {"size": 2, "side": "sell", "tags": [1], "items": [{"price": "x"}], "place": {}}
    rows, errors = reader(Rich, record, *(record | {key: wrong[key]} for key in wrong))
    item = Item(Decimal("1.1"), [Item(Decimal(2))])
    points = {"a": Point(1.0), "b": Point(2.0, date(2025, 3, 14))}
    start = Size.SMALL, Region.NORTH_AMERICA, "NA", ["a"], {1: 2.5}, UUID(int=5), [item]
    url = pydantic.AnyUrl("redis://localhost")
    assert repr(rows) == repr([(*start, Place(City="Oslo"), points, url, "x")])
    assert all(key in error for key, error in zip(wrong, errors, strict=True))


def test_a_nested_decimal_keeps_its_digits(tmp_path):
    cls, line = (
        make_dataclass("Cart", [("item", Item)]),
        '{"item": {"price": 0.12345678901234567890}}',
    )
    (tmp_path / "a").write_text(line)
    decode, *_ = RecordDecoder("json", cls, (), "text").readers(None)
    rows = [*read(JsonLinesSpout(tmp_path / "a", fields=cls)), decode(None, line.encode())]
    assert [str(item.price) for (item,) in rows] == ["0.12345678901234567890"] * 2


@dataclass
class Defaults:
    id: int
    limit: int | None = 5
    tags: list[str] = field(default_factory=list)
    anything: Any = "x"


def test_a_default_is_for_a_missing_key_or_a_null_that_the_type_refuses(reader, request):
    assert reader(Defaults, {"id": 1}, {"id": 2}) == ([(1, 5, [], "x"), (2, 5, [], "x")], [])
    rows, _ = reader(Defaults, {"id": 1, "limit": None, "tags": None})
    assert rows == [(1, 5 if "redis" in request.node.name else None, [], "x")]  # Redis has no null


def test_a_csv_needs_the_columns_that_have_no_default(tmp_path):
    (path := tmp_path / "a.csv").write_text("limit,other\n1,2\n")
    with pytest.raises(TopologyError, match="no column is called 'id'"):
        CsvSpout(path, fields=Defaults)
    with pytest.raises(TopologyError, match=r"none of the columns \['n'\]"):
        CsvSpout(path, fields=make_dataclass("Loose", [("n", int, 0)]))
    path.write_text("A title\n\nID,Limit\n1,2\n\n3,\n")
    assert read(CsvSpout(path, fields=Defaults)) == [(1, 2, [], "x"), (3, None, [], "x")]


class Renamed(msgspec.Struct, rename={"user": "customer"}):
    user: str


class Aliased(pydantic.BaseModel):
    user: str = pydantic.Field(alias="customer")


@pytest.mark.parametrize("cls", [Renamed, Aliased])
def test_an_alias_names_the_key_but_not_the_field(reader, cls):
    assert reader(cls, {"user": "no", "customer": "yes"}) == ([("yes",)], [])
    assert list(KafkaSpout("localhost:1", "topic", fields=cls).outputs) == ["user"]
    assert Fields(cls).names == ("user",)


def test_an_alias_path_reaches_into_an_object(json_reader):
    class Deep(pydantic.BaseModel):
        city: str = pydantic.Field("?", validation_alias=pydantic.AliasPath("address", "city"))

    rows, _ = json_reader(Deep, {"address": {"city": "Oslo"}}, {"address": {}})
    assert rows == [("Oslo",), ("?",)]


def test_what_cannot_be_read_is_refused_when_the_spout_is_built(reader):
    class Either(pydantic.BaseModel):
        n: int = pydantic.Field(validation_alias=pydantic.AliasChoices("a", "b"))

    for annotation, message in [
        (Path, r"Odd.n has a type that cannot be read: .* Path. Change it, or give fields= as a d"),
        (list[Path], "how to make a Path"),
        (Item | Point, "a record can be in a list"),
        ("Unknown", "The types of Odd cannot be read"),
    ]:
        with pytest.raises(TopologyError, match=message):
            reader(make_dataclass("Odd", [("n", annotation)]), {"n": 1})
    with pytest.raises(TopologyError, match=r"Either\.n has an alias that is not one key"):
        reader(Either, {"a": 1})


@dataclass
class Usual:
    n: int | None
    size: Size
    count: int = 1


@pytest.mark.parametrize(
    ("kind", "fields"),
    [("csv", Usual), ("jsonl", Usual), ("kafka", Usual)]
    + [(kind, [*keys, "n"]) for kind in ("jsonl", "kafka") for keys in (["a.b"], ["a.c.d", "x.y"])],
)
def test_the_fast_paths_are_taken(tmp_path, monkeypatch, kind, fields):
    careful = Counter()
    for cls, name in (
        (CsvSpout, "_parse"),
        (JsonLinesSpout, "_emit_each"),
        (JsonObjects, "_careful"),
    ):
        method = getattr(cls, name)

        def noting(self, lines, *rest, method=method, **options):
            careful["rows"] += len(lines) if type(lines) is list else 1
            return method(self, lines, *rest, **options)

        monkeypatch.setattr(cls, name, noting)
    monkeypatch.setattr(cursor, "_BLOCK", 500)
    monkeypatch.setattr(spout, "_MAX_BATCH", 4)
    more = {} if kind == "csv" else {"count": 2, "a": {"b": 1, "c.d": 2}, "x.y": 3}
    rows, errors = through(kind, tmp_path, fields, [{"n": n, "size": 1} | more for n in range(99)])
    assert len(set(rows)) == 99 and None not in rows[-1] and not errors and careful["rows"] <= 1


# Dotted keys.


def test_a_dotted_key_reaches_into_objects(json_reader):
    rows, errors = json_reader(
        {"id": int, "address.city": str, "address.geo.lat": float},
        {"id": 1, "address": {"city": "Oslo", "geo": {"lat": "59.9"}}},
        {"id": 2, "address.city": "Rome", "address": {"city": "no", "geo.lat": 1, "geo": 0}},
        {"id": 3, "address": {"geo": None}},
        {"address": {}},
        {"id": 5},
        {"id": 6, "address": "Main Street"},
        {"id": 7, "address": {"geo": [1, 2]}},
        {"id": 8, "address": {"geo": {"lat": "north"}}},
        {"id": 9, "address": {"city": "Bern", "geo": {"lat": 2}}},
    )
    empty = [(id, None, None) for id in (3, None, 5)]
    assert rows == [(1, "Oslo", 59.9), (2, "Rome", 1.0), *empty, (9, "Bern", 2.0)]
    assert "'address.city': 'address' is 'Main Street', and not an object" in errors[0]
    assert "'address.geo' is [1, 2], and not an object" in errors[1]
    assert "field 'address.geo.lat'" in errors[2] and len(errors) == 3


def test_a_level_can_be_a_field_too(json_reader):
    rows, _ = json_reader({"a": None, "a.b": Decimal}, *[{"a": {"b": 1.5}}] * 3)
    assert [(text(a), b) for a, b in rows] == [('{"b": 1.5}', Decimal("1.5"))] * 3


KEYS = ["a", "b", "c", "a.b", "b.c", "a.b.c"]
objects = st.nothing()
for _ in range(3):
    objects = st.dictionaries(
        st.sampled_from(KEYS), objects | st.sampled_from([None, 1, 2]), max_size=3
    )


@given(
    st.lists(st.sampled_from(KEYS), min_size=1, max_size=3, unique=True),
    st.lists(objects, max_size=4),
)
def test_kafka_reads_an_object_alike_whatever_came_before_it(keys, records):
    decode, *_ = RecordDecoder("json", keys, (), "text").readers(None)
    twice = [record for record in records for _ in range(2)]
    expected = each(lambda r: [(reach(r, key) or [0, None])[1] for key in keys], twice)
    rows, errors = each(lambda record: decode(None, json.dumps(record).encode()), twice)
    assert (rows, len(errors)) == (expected[0], len(expected[1]))


@pytest.mark.parametrize("rival", [{"a.b": None}, {"a.b": 2}, {"a.b": {}}])
def test_the_fast_path_refuses_an_object_in_which_a_longer_key_wins(rival):
    shape = shape_of([("a", "b")], [(Any,)])
    assert shape.row(msgspec.json.decode('{"a": {"b": 1}}', type=shape.record)) == (1,)
    with pytest.raises(msgspec.ValidationError):
        msgspec.json.decode(json.dumps({"a": {"b": 1}} | rival), type=shape.record)


# ListSpout.


@pytest.mark.parametrize("cls", CLASSES)
def test_a_list_of_instances_needs_no_fields(cls):
    row = {"id": 1, "amount": Decimal(2), "at": None, "note": "a", "count": 3}
    topology = Topology("test")
    streams = [
        topology.spout("class", ListSpout([cls(**row), row, list(row.values())], fields=cls)),
        topology.spout("first", ListSpout([cls(**row)] * 3)),
        topology.spout("dicts", ListSpout([row] * 3)),
        topology.spout("names", ListSpout([cls(**row)] * 3, fields=sorted(row))),
    ]
    result = simulate(topology, collect=streams)
    assert [[tup._asdict() for tup in result[stream]] for stream in streams] == [[row] * 3] * 4


@pytest.mark.parametrize(("rows", "why"), [([], "it has no rows"), ([[1]], "row has no names")])
def test_a_list_with_no_names_needs_fields(rows, why):
    with pytest.raises(TopologyError, match=f"needs fields=.*{why}"):
        ListSpout(rows)
