"""Makes random tables and random queries over them, each written for Rainband and for DuckDB.

The streams `a` and `b` have nulls, ties and disorder within their lag. `c` is a table with updates
and deletes. Floats are multiples of a quarter, so that their sums do not depend on the order.
"""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa

from rainband.topology import Spout, Topology

LAG = 10
START = datetime(2025, 3, 9, 6, 58, tzinfo=UTC)
TYPES = {
    "int": pa.int64(),
    "float": pa.float64(),
    "text": pa.string(),
    "bool": pa.bool_(),
    "dec": pa.decimal128(12, 2),
    "time": pa.timestamp("us", "UTC"),
}
FIELDS = {"k": "int", "x": "int", "f": "float", "s": "text", "p": "bool", "d": "dec", "t": "time"}
SCHEMA = pa.schema({name: TYPES[kind] for name, kind in FIELDS.items()})
WORDS = ["", "a", "ab", "B", "it's", "é", "b%"]


class Rows(Spout):
    """Emits its rows a few at a time, as Arrow batches if it may. One task reads them all."""

    def __init__(self, rows, schema, step, offers):
        self.rows, self.schema, self.step, self.offers = rows, schema, step, offers
        self.outputs = schema.names

    def output_types(self):
        return {field.name: field.type for field in self.schema}

    def open(self):
        self.at = 0

    def next_tuple(self):
        rows = self.rows[self.at : self.at + self.step]
        if not rows:
            return self.end()
        if not (self.offers and self.offer_batch(batch_of(rows, self.schema))):
            self.emit_many(rows)
        self.at += len(rows)
        return self.sleep(0.02)

    def positions(self):
        return {"rows": self.at}

    def seek(self, positions):
        self.at = positions.get("rows", 0)


def batch_of(rows, schema):
    return pa.RecordBatch.from_pylist(
        [dict(zip(schema.names, r, strict=True)) for r in rows], schema
    )


@dataclass(frozen=True)
class Query:
    """`time` is a column that is the event time, and `size` is about how many rows there are."""

    ours: str
    duck: str
    columns: dict
    time: str | None = None
    changes: bool = False
    size: int = 1
    is_strict: bool = False  # no two rows have one time

    def around(self, template, columns, **facts):
        texts = (template.replace("@", text) for text in (self.ours, self.duck))
        return Query(*texts, columns, **{"changes": self.changes, "size": self.size} | facts)


class Case:
    """One seed's tables, and some queries over them in one topology."""

    def __init__(self, seed, count):
        self.rng = rng = random.Random(seed)
        self._numbers = itertools.count()
        self.is_strict = rng.random() < 0.4
        self.logs = {"a": self._events(), "b": self._events()}
        edits = [[rng.randrange(6), *row[1:], rng.random() < 0.25] for row in self._events()]
        self.topology = topology = Topology(
            "random",
            guarantee=rng.choice(["exactly_once", "exactly_once", "at_least_once"]),
            checkpoint_interval=0.1,
            state_memory=rng.choice([None, None, None, 2000]),
        )
        self.streams = {
            name: topology.spout(name, self._spout(rows, SCHEMA), event_time="t", lag=LAG)
            for name, rows in self.logs.items()
        }
        changes = topology.spout("c", self._spout(edits, SCHEMA.append(pa.field("gone", "bool"))))
        self.streams["c"] = changes.to_table("k", deleted="gone", tasks=2).select(*FIELDS)
        if rng.random() < 0.25:  # so that the first steps have tasks of their own
            self.streams["b"] = self.streams["b"].filter(lambda row: True)
        last = {row[0]: row for row in edits}
        self.logs["c"] = [row[:-1] for row in last.values() if not row[-1]]
        self.queries = [self._query(rng.choice([1, 2, 2, 3])) for _ in range(count)]

    def add(self, query):
        return self.topology.sql(query.ours, tasks=self.rng.choice([None, 2, 3]), **self.streams)

    def answer(self, query):
        for name, rows in self.logs.items():
            DUCK.register(name, pa.table(batch_of(rows, SCHEMA)))
        return [list(row.values()) for row in DUCK.sql(query.duck).to_arrow_table().to_pylist()]

    # The tables.

    def _spout(self, rows, schema):
        return Rows(rows, schema, self.rng.choice([1, 4, 15, 100]), self.rng.random() < 0.5)

    def _events(self):
        rng, count = self.rng, self.rng.choice([0, 3, 15, 25, 25, 40])
        seconds = (
            rng.sample(range(150), count)
            if self.is_strict
            else rng.choices(range(0, 150, 5), k=count)
        )
        seconds.sort(key=lambda second: second + rng.uniform(0, LAG))

        def maybe(value):
            return None if rng.random() < 0.15 else value

        return [
            [
                maybe(rng.randrange(5)),
                maybe(rng.randint(-9, 9)),
                maybe(rng.randint(-12, 12) / 4),
                maybe(rng.choice(WORDS)),
                maybe(rng.random() < 0.5),
                maybe(Decimal(rng.randint(-300, 300)).scaleb(-2)),
                START + timedelta(seconds=second),
            ]
            for second in seconds
        ]

    # Expressions.

    def _value(self, kind, columns, depth=2):
        rng, own = self.rng, [name for name, one in columns.items() if one == kind]
        if depth <= 0 or rng.random() < 0.3:
            return rng.choice(own) if own and rng.random() < 0.9 else self._constant(kind)
        template = rng.choice(EXPRESSIONS[kind] + ANY_KIND)
        other = rng.choice(list(TYPES))
        parts = template.replace("<same>", f"<{kind}>").replace("<any>", f"<{other}>").split("<")
        text = parts[0]
        for part in parts[1:]:
            wanted, _, rest = part.partition(">")
            text += self._value(wanted, columns, depth - 1) + rest
        operator = rng.choice(["=", "<>", "<", "<=", ">", ">="])
        return f"({text.replace('OP', operator)})"

    def _constant(self, kind):
        rng = self.rng
        return {
            "int": f"CAST({rng.randint(-3, 5)} AS BIGINT)",
            "float": f"CAST({rng.randint(-8, 8) / 4} AS DOUBLE)",
            "text": "'" + rng.choice(WORDS).replace("'", "''") + "'",
            "bool": rng.choice(["true", "false"]),
            "dec": f"CAST('{rng.randint(-9, 9)}.25' AS DECIMAL(12, 2))",
            "time": f"TIMESTAMPTZ '2025-03-09 06:59:{rng.randrange(0, 60, 5):02}+00'",
        }[kind]

    def _values(self, columns, least, most, depth):
        kinds = self.rng.choices([*columns.values(), "int"], k=self.rng.randint(least, most))
        return [(self._value(kind, columns, depth), kind) for kind in kinds]

    def _where(self, columns, word="WHERE", chance=0.5):
        tests = [self._value("bool", columns) for _ in range(self.rng.choice([1, 1, 2]))]
        return f" {word} {' AND '.join(tests)}" if self.rng.random() < chance else ""

    def _aggregates(self, columns, over=""):
        rng, found = self.rng, []
        for _ in range(rng.randint(1, 3)):
            template, takes, gives = rng.choice(AGGREGATES)
            takes = takes or rng.choice(list(TYPES))
            narrowed = f" FILTER (WHERE {self._value('bool', columns, 1)})" * (rng.random() < 0.25)
            text = template.format(self._value(takes, columns, 1)).replace("~", narrowed + over)
            found.append((text, gives or takes))
        return found

    def _listed(self, values):
        """Returns a SELECT list, and its columns."""
        names = [f"c{next(self._numbers)}" for _ in values]
        listed = ", ".join(f"{text} AS {n}" for n, (text, _) in zip(names, values, strict=True))
        return listed, {name: kind for name, (_, kind) in zip(names, values, strict=True)}

    # Queries.

    def _query(self, depth, *, timed=False):
        """With `timed`, it is a plain stream with event time."""
        if depth == 0:
            name = self.rng.choice("ab" if timed else "aabbc")
            is_table, text = name == "c", f"SELECT * FROM {name}"
            time = None if is_table else "t"
            return Query(text, text, FIELDS, time, is_table, 6 if is_table else 25, self.is_strict)
        makers = [self._select, self._window, self._over, self._asof]
        if not timed:
            makers += [self._group, self._group, self._join, self._join, self._join, self._union]
            makers += [self._distinct, self._top, self._top, self._limit, self._twice]
        while True:
            made = self.rng.choice(makers)(depth - 1, timed)
            if made and made.size < 1500 and (not timed or (made.time and not made.changes)):
                return made

    def _select(self, depth, timed):
        rows = self._query(depth, timed=timed)
        kept = [(rows.time, "time")] if rows.time else []
        listed, columns = self._listed([*kept, *self._values(rows.columns, 1, 4, 2)])
        template = f"SELECT {listed} FROM (@) AS q{self._where(rows.columns)}"
        time = next(iter(columns)) if kept else None
        return rows.around(template, columns, time=time, is_strict=rows.is_strict)

    def _keys(self, rows):
        keys = self._values(rows.columns, 0, 2, self.rng.choice([0, 0, 1]))
        return [
            key
            for key in keys
            if any(name in key[0].split() or name == key[0] for name in rows.columns)
        ]

    def _group(self, depth, timed):
        rows, rng = self._query(depth), self.rng
        keys = self._keys(rows)
        keys += [(rows.time, "time")] if rows.time and rng.random() < 0.4 else []
        shown = [key for key in keys if rng.random() < 0.85]
        listed, columns = self._listed([*shown, *self._aggregates(rows.columns)])
        group = f" GROUP BY {', '.join(text for text, _ in keys)}" if keys else ""
        having = rng.choice(["", "", " HAVING count(*) > 1", " HAVING count(*) % 2 = 0"])
        template = f"SELECT {listed} FROM (@) AS q{self._where(rows.columns)}{group}{having}"
        return rows.around(template, columns, changes=True, size=rows.size if keys else 1)

    def _window(self, depth, timed):
        rng, kind = self.rng, self.rng.choice(["tumble", "tumble", "hop", "session"])
        rows = self._query(depth, timed=timed or kind == "session" or rng.random() < 0.7)
        times = [name for name, one in rows.columns.items() if one == "time"]
        if not (time := rows.time or (times and rng.choice(times))):
            return None
        keys, where = self._keys(rows), self._where(rows.columns, chance=0.3)
        size, slide = rng.choice([5, 20, 30, 60]), rng.choice([10, 15, 45])
        lengths = ", ".join(f"INTERVAL '{n} seconds'" for n in [slide] * (kind == "hop") + [size])
        ours = f"{kind}(({rows.ours}), {time}, {lengths}) AS q"
        if kind == "session":
            duck = sessions(f"(SELECT * FROM ({rows.duck}) AS q{where})", time, keys, size)
        else:
            duck = windows(rows.duck, time, slide if kind == "hop" else None, size)
        bounds = [("window_start", "time"), ("window_end", "time")]
        if kind != "session" and rng.random() < 0.25:
            listed, columns = self._listed([*bounds, *self._values(rows.columns, 1, 2, 1)])
            rest, facts = where, {"changes": rows.changes, "size": rows.size * 2}
        else:
            inside = rows.columns
            if uses_bounds := kind != "session" and rng.random() < 0.2:
                inside = inside | dict(bounds)
            ends = bounds[::-1] if kind == "session" or rng.random() < 0.5 else bounds
            listed, columns = self._listed([*ends, *keys, *self._aggregates(inside)])
            rest = f"{where} GROUP BY {', '.join(text for text, _ in [*keys, *bounds])}"
            is_plain = rows.time and not rows.changes and not (uses_bounds and kind == "hop")
            time = next(iter(columns)) if is_plain else None
            facts = {"time": time, "changes": not is_plain, "size": rows.size}
        return Query(
            *(f"SELECT {listed} FROM {one}{rest}" for one in (ours, duck)), columns, **facts
        )

    def _over(self, depth, timed):
        rows, rng = self._query(depth, timed=True), self.rng
        keys = ", ".join(text for text, _ in self._keys(rows))
        order = f"{f'PARTITION BY {keys} ' * bool(keys)}ORDER BY {rows.time}"
        frames = [
            "",
            f"RANGE BETWEEN INTERVAL '{rng.choice([0, 10, 35])} seconds' PRECEDING AND CURRENT ROW",
        ]
        values = [(rows.time, "time"), *self._values(rows.columns, 0, 2, 0)]
        if rows.is_strict:
            frames += ["ROWS UNBOUNDED PRECEDING", f"ROWS {rng.randint(0, 3)} PRECEDING"]
            ((value, kind),) = self._values(rows.columns, 1, 1, 1)
            extras = [
                (f"row_number() OVER ({order})", "int"),
                (f"lag({value}, {rng.randint(1, 2)}) OVER ({order})", kind),
                (f"lag({value}, 1, {self._constant(kind)}) OVER ({order})", kind),
            ]
            values += rng.sample(extras, rng.randint(0, 1))
        for _ in range(rng.choice([1, 1, 2])):
            values += self._aggregates(rows.columns, f" OVER ({order} {rng.choice(frames)})")
        listed, columns = self._listed(values)
        template = f"SELECT {listed} FROM (@) AS q{self._where(rows.columns, chance=0.3)}"
        return rows.around(template, columns, time=next(iter(columns)), is_strict=rows.is_strict)

    def _sides(self, left, right):
        return [
            {f"{side}.{n}": k for n, k in q.columns.items()}
            for side, q in zip("lr", (left, right), strict=True)
        ]

    def _equalities(self, ours, theirs):
        kinds = [kind for kind in ours.values() if kind in theirs.values()]
        kinds = (
            self.rng.choices(kinds + ["int"] * 3 * ("int" in kinds), k=self.rng.choice([1, 1, 2]))
            if kinds
            else []
        )
        pairs = [
            [self.rng.choice([n for n, k in s.items() if k == kind]) for s in (ours, theirs)]
            for kind in kinds
        ]
        return [" = ".join(self.rng.sample(pair, 2)) for pair in pairs]

    def _joined(self, left, right, template, **facts):
        pairs = (left.ours, right.ours), (left.duck, right.duck)
        return Query(*(template.replace("@l", a).replace("@r", b) for a, b in pairs), **facts)

    def _join(self, depth, timed):
        rng, is_timed = self.rng, self.rng.random() < 0.4
        left, right = (self._query(rng.randint(0, depth), timed=is_timed) for _ in "lr")
        ours, theirs = self._sides(left, right)
        if not (tests := self._equalities(ours, theirs)):
            return None
        how = rng.choice(["INNER", "INNER", "LEFT", "RIGHT", "FULL"])
        if left.time and right.time and rng.random() < 0.8:
            low, high = (f"INTERVAL '{rng.choice([0, 5, 20])} seconds'" for _ in "lh")
            one, other = rng.sample([f"l.{left.time}", f"r.{right.time}"], 2)
            ranges = [
                f"{one} BETWEEN {other} - {low} AND {other} + {high}",
                f"{one} > {other} + {low} AND {other} + {high} >= {one}",
                f"{one} - {other} >= {low} AND {one} - {high} < {other}",
                f"{one} = {other}",
            ]
            are_plain = not (left.changes or right.changes)
            tests = tests * (not are_plain or rng.random() < 0.8)
            tests.append(rng.choice(ranges if are_plain or how == "INNER" else ranges[3:]))
        for side in (ours, theirs, *[ours | theirs] * (how == "INNER")):
            tests += [self._value("bool", side, 1)] * (rng.random() < 0.25)
        listed, columns = self._listed(self._values(ours | theirs, 2, 4, rng.choice([0, 1])))
        on, where = " AND ".join(tests), self._where(ours | theirs, chance=0.3)
        template = f"SELECT {listed} FROM (@l) AS l {how} JOIN (@r) AS r ON {on}{where}"
        if how == "INNER" and not where and rng.random() < 0.3:
            template = f"SELECT {listed} FROM (@l) AS l, (@r) AS r WHERE {on}"
        changes = left.changes or right.changes or how != "INNER"
        size = left.size * right.size // 3 + left.size + right.size
        return self._joined(left, right, template, columns=columns, changes=changes, size=size)

    def _asof(self, depth, timed):
        left, right = self._query(depth, timed=True), self._query(0, timed=True)
        if not right.is_strict or "window_" in left.ours:  # a tie has no one answer
            return None
        ours, theirs = self._sides(left, right)
        tests = [*self._equalities(ours, theirs), f"l.{left.time} >= r.{right.time}"]
        tests = [test for test in tests if " = " not in test or "r.t" not in test.split()]
        values = [
            (f"l.{left.time}", "time"),
            ("r.t", "time"),
            *self._values(ours | theirs, 1, 3, 1),
        ]
        (listed, columns), how = self._listed(values), self.rng.choice(["", "LEFT"])
        template = (
            f"SELECT {listed} FROM (@l) AS l ASOF {how} JOIN (@r) AS r ON {' AND '.join(tests)}"
        )
        facts = {"time": next(iter(columns)), "size": left.size, "is_strict": left.is_strict}
        template += self._where(ours | theirs, chance=0.3)
        return self._joined(left, right, template, columns=columns, **facts)

    def _twice(self, depth, timed):
        rows, name = self._query(depth), f"w{next(self._numbers)}"
        ours, theirs = self._sides(rows, rows)
        listed, columns = self._listed(self._values(ours | theirs, 2, 3, 0))
        on = " AND ".join(self._equalities(ours, theirs))
        template = f"WITH {name} AS (@) SELECT {listed} FROM {name} AS l JOIN {name} AS r ON {on}"
        return rows.around(template, columns, size=rows.size**2 // 3 + 1)

    def _union(self, depth, timed):
        left, right = (self._query(self.rng.randint(0, depth)) for _ in "lr")
        values = self._values(left.columns, 1, 3, 1)
        listed, columns = self._listed(values)
        others = ", ".join(self._value(kind, right.columns, 1) for _, kind in values)
        word = self.rng.choice(["UNION ALL", "UNION ALL", "UNION"])
        template = f"SELECT {listed} FROM (@l) AS l {word} SELECT {others} FROM (@r) AS r"
        facts = {"changes": left.changes or right.changes, "size": left.size + right.size}
        return self._joined(left, right, template, columns=columns, **facts)

    def _distinct(self, depth, timed):
        rows = self._query(depth)
        listed, columns = self._listed(self._values(rows.columns, 1, 2, 1))
        return rows.around(f"SELECT DISTINCT {listed} FROM (@) AS q", columns)

    def _order(self, rows):
        """Returns an order by all the columns, so that rows which tie are equal."""
        ways = ["", " DESC", " ASC NULLS FIRST", " DESC NULLS FIRST"]
        names = self.rng.sample(list(rows.columns), len(rows.columns))
        return ", ".join(name + self.rng.choice(ways) for name in names)

    def _top(self, depth, timed):
        rows, rng = self._query(depth), self.rng
        keys = [text for text, _ in self._keys(rows)]
        keys += [rows.time] if rows.time and rng.random() < 0.5 else []
        order = self._order(rows)
        if order == rows.time:
            return None
        by = f"PARTITION BY {', '.join(keys)} " * bool(keys)
        over = f"row_number() OVER ({by}ORDER BY {order})"
        test = rng.choice(
            ["n = 1", "n <= 1", "n <= 3", "n < 3", "n = 2", "n BETWEEN 2 AND 3", "2 >= n"]
        )
        values = self._values(rows.columns | {"n": "int"}, 1, 4, rng.choice([0, 1]))
        listed, columns = self._listed(values)
        template = rng.choice(
            [
                f"SELECT {listed} FROM (SELECT *, {over} AS n FROM (@) AS q) AS q WHERE {test}",
                f"SELECT {listed} FROM (SELECT *, {over} AS n FROM (@) AS q QUALIFY {test}) AS q",
            ]
        )
        return rows.around(template, columns, changes=True)

    def _limit(self, depth, timed):
        rows, count = self._query(depth), self.rng.choice([1, 2, 5])
        template = f"(SELECT * FROM (@) AS q ORDER BY {self._order(rows)} LIMIT {count})"
        return replace(rows.around(template, rows.columns, changes=True), size=count)


ANY_KIND = [
    "coalesce(<same>, <same>)",
    "CASE WHEN <bool> THEN <same> ELSE <same> END",
    "CASE WHEN <bool> THEN <same> END",
    "nullif(<same>, <same>)",
]
EXPRESSIONS = {
    "int": [
        *["<int> + <int>", "<int> - <int>", "<int> * 2", "- <int>", "abs(<int>)"],
        *["<int> / nullif(<int>, 0)", "<int> % 3", "length(<text>)", "greatest(<int>, <int>)"],
        *["CAST(floor(<float>) AS BIGINT)", "extract(minute FROM <time>)"],
        "CASE <int> WHEN 1 THEN <int> WHEN 2 THEN 7 END",
    ],
    "float": [
        *["<float> + <float>", "<float> - <int>", "<float> * 0.5", "- <float>", "<float> / 4"],
        *["CAST(<int> AS DOUBLE)", "least(<float>, <float>)", "ceil(<float>)"],
    ],
    "text": [
        *["<text> || <text>", "upper(<text>)", "substr(<text>, 2, 1)", "CAST(<int> AS TEXT)"],
        *["replace(<text>, 'a', 'x')", "trim(<text>)"],
    ],
    "dec": ["<dec> + <dec>", "<dec> - 0.25", "<dec> * 3", "- <dec>"],
    "time": [
        *["<time> + INTERVAL '15 seconds'", "<time> - INTERVAL '1' MINUTE"],
        "date_trunc('minute', <time>)",
    ],
    "bool": [
        *["<any> OP <any>"] * 6,
        *["<int> OP <float>", "<dec> OP <int>", "<dec> OP 0.1", "<any> IS NULL", "NOT <bool>"],
        *["<any> IS NOT NULL", "<bool> AND <bool>", "<bool> OR <bool>", "<bool> IS NOT TRUE"],
        *["<int> IN (1, 2, <int>)", "<int> NOT IN (0, 3)", "<int> NOT IN (1, NULL)"],
        *["<any> BETWEEN <any> AND <any>", "<text> LIKE 'a%'", "<text> NOT ILIKE '_'"],
        *["<any> IS DISTINCT FROM <any>", "<any> IS NOT DISTINCT FROM <any>"],
    ],
}
# Each has ~ in the place of its FILTER and its OVER, the kind that it takes and the one it gives.
AGGREGATES = [
    *[("count(*)~", None, "int")] * 2,
    *[("count({})~", None, "int"), ("count(DISTINCT {})~", None, "int")],
    *[("sum({})~", kind, None) for kind in ("int", "float", "dec")],
    *[("min({})~", None, None), ("max({})~", None, None), ("sum(DISTINCT {})~", "int", None)],
    *[("floor(avg({})~ * 64 + 0.0013)", kind, "float") for kind in ("int", "float", "dec")],
    ("floor(avg(DISTINCT {})~ * 64 + 0.0013)", "int", "float"),
    ("floor(stddev({})~ * 64 + 0.0013)", "float", "float"),
    ("floor(var_samp({})~ * 64 + 0.0013)", "int", "float"),
    *[("bool_and({})~", "bool", None), ("bool_or({})~", "bool", None)],
]

DUCK = duckdb.connect(config={"threads": 1, "integer_division": True})
DUCK.execute("SET TimeZone = 'UTC'")


def windows(query, time, slide, size):
    """Returns DuckDB's form of `tumble` or `hop`. Only a tumble keeps a row that has no time."""
    is_tumble, slide = slide is None, slide or size
    first = f"(epoch({time})::BIGINT // {slide} - n) * {slide}"
    inside = "true" if is_tumble else f"{first} + {size} > epoch({time})"
    return (
        f"(SELECT q.*, to_timestamp({first}) AS window_start, "
        f"to_timestamp({first} + {size}) AS window_end "
        f"FROM ({query}) AS q, range({-(-size // slide)}) AS numbers(n) WHERE {inside}) AS q"
    )


def sessions(rows, time, keys, gap):
    by = "".join(f"{text}, " for text, _ in keys)
    over = f"OVER (PARTITION BY {by}true ORDER BY {time})"
    begins = f"coalesce({time} - lag({time}) {over} >= INTERVAL {gap} SECOND, true)::INT"
    numbered = (
        f"SELECT *, sum(begins) {over} AS number FROM (SELECT *, {begins} AS begins FROM {rows})"
    )
    whole = f"OVER (PARTITION BY {by}number)"
    return (
        f"(SELECT *, min({time}) {whole} AS window_start, "
        f"max({time}) {whole} + INTERVAL {gap} SECOND AS window_end FROM ({numbered})) AS q"
    )


def counted(rows, width):
    """Returns rows as a multiset, without the fields past `width` that a table has for its key."""

    def plain(value):
        return "NaN" if isinstance(value, float) and math.isnan(value) else value

    return Counter(tuple(map(plain, list(row)[:width])) for row in rows)
