"""Chains random operators over two logs of changes, and writes the same query for DuckDB.

Every value is a whole number or None, apart from means. `wm` is the watermark when a tuple is read.
"""

import itertools
import random
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from rainband.topology import ListSpout, Session, Sliding, Topology, Tumbling, agg

FIELDS = ["seq", "wm", "t", "id", "g", "v", "gone"]
LAG = 6
AGGREGATES = [
    (lambda f: agg.count(), "count(*)"),
    (agg.count, "count({})"),
    (agg.sum, "sum({})"),
    (agg.min, "min({})"),
    (agg.max, "max({})"),
    (agg.count_distinct, "count(DISTINCT {})"),
    (lambda f: agg.sum(f).where(lambda t: (t[f] or 0) % 2 == 0), "sum({0}) FILTER ({0} % 2 = 0)"),
]
FRACTIONAL = [
    (agg.mean, "avg({})"),
    (agg.stddev, "stddev_samp({})"),
    (lambda f: agg.quantile(f, 0.3), "quantile_cont({}, 0.3)"),
]


def log(rng, count, disorder):
    """Returns inserts, updates and deletes, with nulls, ties in time, and tuples out of order."""
    rows, greatest, now = [], -(10**6), 0
    for seq in range(count):
        now += rng.choice([0, 0, 1, 1, 2, 9])
        time = now - rng.choice([0, 0, 0, rng.randrange(disorder)])
        greatest = max(greatest, time)
        values = [rng.choice([None, *range(size)]) for size in (12, 4, 7)]
        rows.append([seq, greatest - LAG, time, *values, rng.random() < 0.2])
    return rows


@dataclass
class Node:
    stream: Any
    sql: str
    in_order: bool = False  # its tuples still arrive in the order of `seq`


class Query:
    """`results` has the nodes to compare. With `live`, each equals its query at any checkpoint."""

    def __init__(self, seed, *, live, state_memory=None):
        self.rng = rng = random.Random(seed)
        self.topology = Topology("random", checkpoint_interval=0.01, state_memory=state_memory)
        self.numbers = itertools.count()
        self.logs = {"a": log(rng, 150, rng.choice([LAG, 40])), "b": log(rng, 80, LAG)}
        self.sources = {}
        for name, rows in self.logs.items():
            spout = ListSpout(rows, fields=FIELDS)
            stream = self.topology.spout(name, spout, event_time="t", lag=LAG)
            self.sources[name] = Node(stream, f"FROM {name}", in_order=True)
        self.results = []
        node = self.to_table(self.sources["a"]) if live else self.events()
        for _ in range(rng.randint(1, 4)):
            self.results.append(node)
            steps = [self.filter, self.assign, self.map, self.aggregate, self.top, self.join]
            node = rng.choice(steps)(node)
        last = self.aggregate(node, FRACTIONAL)
        self.results += [node, last]

    def answers(self, logs):
        with duckdb.connect(config={"threads": 1}) as db:
            for name, rows in logs.items():
                db.execute(f"CREATE TABLE {name} ({' BIGINT, '.join(FIELDS)} BOOLEAN)")
                if rows:
                    values = ", ".join(map(str, map(tuple, rows))).replace("None", "NULL")
                    db.execute(f"INSERT INTO {name} VALUES {values}")
            return [
                db.sql(f"SELECT {', '.join(node.stream.fields)} FROM ({node.sql})").fetchall()
                for node in self.results
            ]

    def name(self):
        return f"f{next(self.numbers)}"

    def tasks(self, keys=True):
        return self.rng.choice([1, 2, 3]) if keys else None

    def field(self, node):
        return self.rng.choice([f for f in node.stream.fields if f not in ("gone", "window_start")])

    def measures(self, node, choices, over=""):
        chosen, columns = {}, []
        for make, sql in self.rng.sample(choices, 2):
            name, field = self.name(), self.field(node)
            chosen[name] = make(field)
            columns.append(f"{sql.format(field)} {over} AS {name}")
        return chosen, ", ".join(columns)

    # Streams.

    def events(self):
        """Returns a table that some steps have made from a plain stream."""
        node = self.sources["a"]
        steps = [self.distinct, self.ordered, self.rolling, self.lookup, self.asof]
        for step in self.rng.sample(steps, self.rng.randint(0, 3)):
            self.results.append(node := step(node))
        self.summaries(node)
        endings = [self.window, self.window, self.sessions, self.best, self.pairs]
        return self.rng.choice(endings)(node)

    def summaries(self, node):
        """Adds a plain aggregate that only it reads from, so the plan may begin it earlier."""
        node = self.rng.choice([self.distinct, self.rolling, self.lookup, self.asof])(node)
        stream = node.stream.filter(len) if self.rng.random() < 0.5 else node.stream
        chosen, columns = self.measures(node, AGGREGATES[:5])
        if self.rng.random() < 0.5:
            sql = f"SELECT g, {columns} FROM ({node.sql}) GROUP BY g"
            return self.results.append(Node(stream.by("g").aggregate(**chosen), sql))
        bounds = "floor(t / 20) * 20 AS window_start, window_start + 20 AS window_end"
        sql = f"SELECT g, {bounds}, {columns} FROM ({node.sql}) WHERE window_end > wm GROUP BY ALL"
        windows = stream.by("g").window(Tumbling(20), allowed_lateness=0)
        return self.results.append(Node(windows.aggregate(**chosen), sql))

    def distinct(self, node):
        if not node.in_order:
            return node
        sql = f"FROM ({node.sql}) QUALIFY row_number() OVER (PARTITION BY id, v ORDER BY seq) = 1"
        return Node(node.stream.distinct("id", "v", tasks=self.tasks()), sql)

    def ordered(self, node):
        stream = node.stream.by("g").in_order(tasks=self.tasks())
        return Node(stream, f"FROM ({node.sql}) WHERE t >= wm")

    def rolling(self, node):
        frames = [({"within": 8}, "t RANGE 8 PRECEDING"), ({}, "t")]
        frames += [({"rows": 12}, "t, seq ROWS 11 PRECEDING")] * 2 * node.in_order
        frame, order = self.rng.choice(frames)
        chosen, columns = self.measures(node, AGGREGATES, f"OVER (PARTITION BY g ORDER BY {order})")
        stream = node.stream.by("g").rolling(**frame).aggregate(**chosen, tasks=self.tasks())
        return Node(stream, f"SELECT *, {columns} FROM ({node.sql}) WHERE t >= wm")

    def lookup(self, node):
        other, how = self.to_table(self.sources["b"]), self.rng.choice(["left", "inner"])
        if self.rng.random() < 0.5:
            other = self.aggregate(other, keys=["g"])
        (key,), value, names = other.stream.key, self.field(other), (self.name(), self.name())
        table = other.stream.select(**{names[0]: key, names[1]: value})
        stream = node.stream.lookup(table, on={"id": names[0]}, how=how, tasks=self.tasks())
        columns = f"l.*, r.{key} AS {names[0]}, r.{value} AS {names[1]}"
        joined = f"({node.sql}) l {how} JOIN ({other.sql}) r ON l.id = r.{key}"
        return Node(stream, f"SELECT {columns} FROM {joined}")

    def asof(self, node):
        how, value = self.rng.choice(["left", "inner"]), self.name()
        table = self.to_table(self.sources["b"]).stream.select("id", **{value: "seq"})
        options = {"how": how, "allowed_lateness": 10, "tasks": self.tasks()}
        versions = "FROM b QUALIFY row_number() OVER (PARTITION BY id, t ORDER BY seq DESC) = 1"
        sql = (
            f"SELECT l.*, if(r.gone, NULL, r.seq) AS {value} FROM ({node.sql}) l "
            f"ASOF LEFT JOIN ({versions}) r ON l.id = r.id AND l.t >= r.t WHERE l.wm - l.t <= 10"
        )
        sql += f" AND {value} IS NOT NULL" * (how == "inner")
        return Node(node.stream.join_asof(table, on="id", **options), sql)

    def window(self, node):
        size, step = self.rng.choice([(10, 10), (25, 25), (12, 4), (40, 2), (4, 6), (9, 6)])
        offset, lateness = self.rng.choice([0, 3, -1]), self.rng.choice([None, 0, 7, 30])
        kind = Sliding(size, step, offset=offset)
        kind = Tumbling(size, offset=offset) if size == step else kind
        counts = "t >= wm" if lateness is None else f"s + {size + lateness} > wm"
        starts = f"(SELECT range * {step} + {offset} AS s FROM range(-100, 400))"
        rows = f"FROM ({node.sql}) JOIN {starts} ON s <= t AND t < s + {size} WHERE {counts}"
        return self.windowed(node, kind, lateness, rows)

    def sessions(self, node):
        lateness = self.rng.choice([None, 0, 12])
        counts = "t >= wm" if lateness is None else f"t + {5 + lateness} > wm"
        order = "OVER (PARTITION BY g ORDER BY t, seq)"
        first = f"if(t - lag(t) {order} < 5, NULL, t) AS first_t"
        marked = f"SELECT *, {first} FROM ({node.sql}) WHERE {counts}"
        rows = f"SELECT *, max(first_t) {order} AS s FROM ({marked})"
        return self.windowed(node, Session(5), lateness, rows)

    def windowed(self, node, kind, lateness, rows):
        chosen, columns = self.measures(node, AGGREGATES)
        every = self.rng.choice([None, None, 0.004])
        windows = node.stream.by("g").window(kind, allowed_lateness=lateness)
        stream = windows.aggregate(**chosen, every=every, tasks=self.tasks())
        sql = f"SELECT g, s, s AS window_start, {columns} FROM ({rows}) GROUP BY g, s"
        stream = stream.assign(s=lambda row: int(row.window_start.timestamp()))
        stream = stream.select("g", "window_start", "s", *chosen)
        node = Node(stream, sql)
        if self.rng.random() < 0.5:
            return self.top(node, keys=["window_start"])
        return node if lateness or every else replace(node, stream=stream.to_table())

    def best(self, node):
        return self.top(replace(node, stream=node.stream.select("seq", "g", "v")))

    def pairs(self, node):
        left, right = node.stream.select("seq", "id"), self.sources["b"].stream.select("id", "seq")
        stream = left.join(right, on="id", tasks=self.tasks()).to_table(["seq", "seq_right"])
        sql = f"SELECT l.seq, id, r.seq AS seq_right FROM ({node.sql}) l JOIN b r USING (id)"
        return Node(stream, sql)

    # Tables.

    def to_table(self, node):
        table = node.stream.to_table("id", deleted="gone", tasks=self.tasks())
        latest = (
            f"FROM ({node.sql}) QUALIFY row_number() OVER (PARTITION BY id ORDER BY seq DESC) = 1"
        )
        return Node(table, f"FROM ({latest}) WHERE NOT gone")

    def filter(self, node):
        field, tasks = self.field(node), self.rng.choice([None, 2])
        stream = node.stream.filter(lambda row: (row[field] or 0) % 3 != 1, tasks=tasks)
        return Node(stream, f"FROM ({node.sql}) WHERE (coalesce({field}, 0) % 3 + 3) % 3 != 1")

    def assign(self, node):
        name, field = self.name(), self.field(node)
        stream = node.stream.assign(**{name: lambda row: row[field] and abs(row[field]) // 2})
        return Node(stream, f"SELECT *, abs({field}) // 2 AS {name} FROM ({node.sql})")

    def map(self, node):
        name, field, key = self.name(), self.field(node), node.stream.key
        stream = node.stream.map(
            lambda row: [row[field], *[row[part] for part in key]], outputs=[name, *key]
        )
        return Node(stream, f"SELECT *, {field} AS {name} FROM ({node.sql})")

    def groups(self, node):
        fields = [field for field in node.stream.fields if field != "gone"]
        return self.rng.sample(fields, min(self.rng.choice([0, 1, 1, 1, 2]), len(fields)))

    def aggregate(self, node, choices=AGGREGATES, keys=None):
        keys = keys or self.groups(node)
        chosen, columns = self.measures(node, choices)
        grouped = node.stream.by(*keys) if keys else node.stream
        stream = grouped.aggregate(**chosen, tasks=self.tasks(keys))
        return Node(stream, f"SELECT {', '.join([*keys, columns])} FROM ({node.sql}) GROUP BY ALL")

    def top(self, node, keys=None):
        keys, field, rank = keys or self.groups(node), self.field(node), self.name()
        n, ascending = self.rng.choice([1, 3]), self.rng.random() < 0.5
        fields = node.stream.fields
        grouped = node.stream.by(*keys) if keys else node.stream
        stream = grouped.top(n, by=field, ascending=ascending, tasks=self.tasks(keys))
        ties = getattr(node.stream, "key", sorted(fields))
        way = "ASC NULLS LAST" if ascending else "DESC NULLS FIRST"
        order = [f"{field} {way.split()[0]} NULLS LAST", *(f"{tie} {way}" for tie in ties)]
        over = f"PARTITION BY {', '.join(keys) or 'NULL'} ORDER BY {', '.join(order)}"
        sql = f"SELECT *, row_number() OVER ({over}) AS {rank} FROM ({node.sql})"
        return Node(stream.select(*fields, **{rank: "rank"}), f"{sql} QUALIFY {rank} <= {n}")

    def join(self, node):
        how = self.rng.choice(["inner", "left", "right", "outer"])
        other, names = self.to_table(self.sources["b"]), {self.name(): f for f in ("id", "g")}
        # An outer join cannot tell a key of None from a missing side.
        table = other.stream.filter(lambda row: row.id is not None).select(**names)
        field, theirs = self.field(node), self.rng.choice(list(names))
        stream = node.stream.join(table, on={field: theirs}, how=how, tasks=self.tasks())
        renamed = ", ".join(f"{old} AS {new}" for new, old in names.items())
        right = f"SELECT {renamed} FROM ({other.sql}) WHERE id IS NOT NULL"
        kind = how.replace("outer", "full")
        return Node(stream, f"FROM ({node.sql}) {kind} JOIN ({right}) ON {field} = {theirs}")
