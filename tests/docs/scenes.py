"""What a page's code takes for granted, and what must come of it.

A scene has its page's name. It sets the page up, yields while the blocks run, and then checks.
"""

import json
import os
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import numpy
import pytest
import streamparse
from connectors.databases import Postgres, postgres_program
from faulted import simulate_faults
from pages import ROOT

import rainband.actors
import rainband.topology
import rainband.topology.storm
from rainband.actors import Faults, Simulation, simulate
from rainband.topology import Bolt, ListSpout, Spout, Topology
from rainband.topology.connectors import TextSpout

NEED_RAY = {"running", "operating", "testing"}  # on the others, `start` is a Simulation
NEED_SERVERS = {
    "changes",
    "kafka",
    "redis",
    "sql",
    "streamparse",
}  # their topologies are built, but not run
NEED_SERVERS |= {"mqtt", "nats"}
SCENES = {}

BOOK = "the cat and the hat\nThe end\n"
COUNTS = [("and", 1), ("cat", 1), ("end", 1), ("hat", 1), ("the", 3)]
NINE = datetime(2025, 3, 14, 9, tzinfo=UTC)


class Scene:
    def __init__(self, request):
        self.names = {"__name__": "__main__"}
        self.fixture = request.getfixturevalue

    def __getattr__(self, name):
        return self.names[name]

    def give(self, *packages, **names):
        """For a page that says where its names come from, rather than importing them."""
        for package in packages:
            self.names |= {name: getattr(package, name) for name in package.__all__}
        self.names |= names


def scene(function):
    SCENES[function.__name__.removesuffix("_page")] = contextmanager(function)
    return function


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def source(fields, rows):
    topology = Topology("example")
    return topology, topology.spout("source", ListSpout(rows, fields=fields))


def rows_of(topology, stream, **settings):
    engine = simulate_faults if "faults" in settings else simulate
    return sorted(engine(topology, collect=[stream], **settings)[stream])


def through(bolt, fields, rows):
    topology, stream = source(fields, rows)
    return rows_of(topology, stream.into(bolt))


def write_node_child(page, name, component):
    page.fixture("require")("node")
    client = Path(sys.prefix, "servers", "multilang", "storm.js")
    if not client.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs scripts/servers/multilang")
    child = ROOT / "tests" / "storm" / "children" / "with_storm.js"
    write(name, f"process.argv.push({str(client)!r}, {component!r}); require({str(child)!r});")


@scene
def README_page(page):
    write("books/one.txt", BOOK)
    yield
    assert sorted(page.result[page.counts]) == COUNTS


SCENES["concepts"] = SCENES["README"]


@scene
def topologies_page(page):
    class Score(Bolt):
        outputs = ["score"]

        def process(self, tup):
            self.emit([1 / tup.visits])

    class LogErrors(Bolt):
        def process(self, tup):
            self.log.warning(tup.message)

    visits = partial(ListSpout, [["ann", 2], ["bob", 0]], fields=["user", "visits"])
    page.give(rainband.topology, MySpout=visits, MyBolt=Score, LogErrors=LogErrors)
    yield
    assert rows_of(page.topology, page.scored) == [(0.5,)]

    topology = Topology("numbers", guarantee="exactly_once")
    numbers = topology.spout("numbers", page.Numbers())
    found = rows_of(topology, numbers, faults=Faults(crashes=3, spacing=10))
    assert found == [(n,) for n in range(1000)]

    batches = through(page.Batches(), ["n"], [[n] for n in range(250)])
    assert [len(batch.rows) for batch in batches] == [100, 100, 50]


@scene
def operators_page(page):
    delays = [["JFK", 4, NINE], ["JFK", None, NINE], ["JFK", 8, NINE + timedelta(minutes=30)]]
    model = SimpleNamespace(encode=lambda texts: numpy.array([[len(t), 0] for t in texts]))
    write("books/one.txt", BOOK)
    write("country", "NO")
    write("access.log", "1700000000 GET /\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        page.give(
            rainband.topology,
            topology=Topology("flights"),
            spout=ListSpout(delays, fields=["origin", "delay", "at"]),
            timedelta=timedelta,
            TextSpout=TextSpout,
            load_model=lambda: model,
            aiohttp=aiohttp,
            URL=f"http://127.0.0.1:{server.server_port}/country",
        )
        flights = page.topology
        yield
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert through(page.Lookup(), ["user"], [["ann"]]) == [("ann", "NO")]

    assert rows_of(flights, page.hourly) == [("JFK", NINE, NINE + timedelta(hours=1), 2, 6)]
    topology, prices = source(["price"], [[3], [10], [4]])
    assert rows_of(topology, prices.aggregate(spread=page.Range("price"))) == [(7,)]
    vectors = through(page.Embed(), ["id", "text"], [[1, "a"], [2, "abc"]])
    assert [(row.id, list(row.vector)) for row in vectors] == [(1, [1, 0]), (2, [3, 0])]


@scene
def state_page(page):
    clicks = ListSpout([[NINE]], fields=["at"])
    page.give(rainband.topology, Path=Path, topology=Topology("clicks"), spout=clicks)
    yield
    words = [f"word{n:04}" for n in range(1000)]
    topology = Topology("files", guarantee="exactly_once")
    stream = topology.spout("words", ListSpout([[word] for word in words], fields=["word"]))
    stream.into(page.Files(Path.cwd()), tasks=2)
    assert any(simulate(topology, faults=Faults(crashes=3)).restarts.values())
    written = [word for path in Path().glob("*.txt") for word in path.read_text().split()]
    assert sorted(written) == words


@scene
def running_page(page):
    page.give(rainband.actors, topology=source(["n"], [[1], [2]])[0])
    yield
    assert (page.result.state, page.result.counts["source"].emitted) == ("finished", 2)


@scene
def operating_page(page):
    class Unreadable(Spout):
        outputs = ["text"]

        def next_tuple(self):
            self.sleep(0.05)
            self.reject("?", ValueError("no order"))

    topology = Topology("orders")
    letters = topology.spout("parse", Unreadable()).errors
    page.give(rainband.topology, rainband.actors)
    with page.start(topology, collect=[letters]):
        yield
    assert page.letter.message == "no order"

    topology, orders = source(["country", "amount"], [["NO", 5], ["NO", 7]])
    orders.into(page.Measured(), name="measured")
    with Simulation(topology) as sim:
        sim.finish()
        metrics = sim.status().steps["measured"].metrics
    assert metrics["orders", (("country", "NO"),)].value == 2


@scene
def drpc_page(page):
    page.give(rainband.topology, rainband.topology.storm, rainband.actors, topology=Topology("t"))
    yield


@scene
def multilang_page(page):
    write_node_child(page, "sentences.js", "Sentences")
    write_node_child(page, "split.js", "Split")
    yield
    assert ("moon",) in rows_of(page.topology, page.words)


@scene
def flux_page(page):
    write_node_child(page, "split.js", "Split")
    write("books/one.txt", BOOK)
    write("dev.properties", "books=books/*.txt")
    write("counting.py", (ROOT / "scripts" / "examples" / "wordcount.py").read_text())
    yield
    assert simulate(page.topology).counts["count"].executed == len(BOOK.split())


@scene
def streamparse_page(page):
    class Words(streamparse.Spout):
        outputs = ["word"]

    class Shout(streamparse.Bolt):
        outputs = ["word"]

        def process(self, tup):
            self.emit([tup.values[0].upper()])

    class WordCount(streamparse.Topology):
        word_spout = Words.spec()
        count_bolt = Shout.spec(inputs=[word_spout])

    page.give(WordCount=WordCount)
    yield
    with Simulation(page.topology, feed=["word_spout"]) as sim:
        sim.send("word_spout", [["rain"]])
    assert page.fixture("capsys").readouterr().out == "word='RAIN'\n"


@scene
def files_page(page):
    write("flights/march.csv", "origin,delay,at\nJFK,12,2025-03-14 09:00\nLGA,0,2025-03-14 09:05\n")
    page.give(rainband.topology, topology=Topology("flights"), datetime=datetime)
    yield
    simulate(page.topology)
    assert json.loads(Path("late.jsonl").read_text())["origin"] == "JFK"
    assert json.loads(Path("by-origin/LGA/2025-03.jsonl").read_text())["delay"] == 0


@scene
def lakes_page(page):
    from deltalake import DeltaTable
    from pyarrow import table

    yield
    assert table(DeltaTable("totals").scan()).to_pylist() == [{"shop": "north", "total": 16.5}]
    assert list(Path("tables").rglob("*.parquet"))


@scene
def kafka_page(page):
    page.fixture("monkeypatch").setenv("KAFKA_PASSWORD", "secret")
    page.give(os=os)
    yield
    page.KafkaSpout("localhost:9092", "clicks", config=page.config)  # which refuses bad settings


@scene
def changes_page(page):
    page.fixture("require")(postgres_program("postgres"), postgres_program("initdb"))
    with Postgres() as server:
        server.sql("CREATE TABLE orders (id int PRIMARY KEY, country text, amount numeric)")
        page.give(url=server.url)
        yield
    assert page.orders.key == page.customers.key == ("id",)


@scene
def redis_page(page):
    page.give(rainband.topology)
    yield


@scene
def sql_page(page):
    local, sales = source(["shop", "amount"], [["north", 2.5]])
    page.give(rainband.topology, sales=sales, totals=source(["shop", "total"], [])[1])
    yield
    simulate(local)
    with closing(sqlite3.connect("out.db")) as database:
        assert database.execute("SELECT * FROM sales").fetchall() == [("north", 2.5)]
