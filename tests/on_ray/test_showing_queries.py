"""A SQL query's steps, in the status, the drawings, the page, the watcher and `rainband query`."""

import json
import re
import subprocess
from dataclasses import replace

import pytest
from browsing import address, after
from click.testing import CliRunner
from operated import Ticker
from playwright.sync_api import expect
from rich.console import Console

from rainband.actors import Simulation, submit
from rainband.actors.console.commands import launching, operating
from rainband.actors.console.render import tables
from rainband.topology import Topology, TopologyError
from rainband.topology.connectors import PrintSink

ODD = '<img src=x onerror=window.ran=1> "\\N" &amp;'
WHERE = f"WHERE CAST(n AS TEXT) <> '{ODD}' AND 10 / (n % 5) > 0"
QUERY = f"SELECT key, max(key) + 10 AS more FROM ticks {WHERE} GROUP BY key HAVING key = 1"


class Discard(PrintSink):
    def process(self, tup):
        pass


def querying():
    topology = Topology("querying")
    ticks = topology.spout("ticks", Ticker(0.02)).typed(n=int, key=int)
    totals = topology.sql(QUERY, name="totals", ticks=ticks)
    totals.into(Discard(), name="rows")
    totals.errors.into(Discard(), name="letters")
    topology.sql("SELECT n FROM ticks", name="plain", ticks=ticks)
    return topology


@pytest.fixture(scope="module")
def status():
    return after(6, querying())


def test_the_status_has_one_edge_for_each_stream_and_each_step_s_part(status):
    edges = {(edge.source, edge.stream, edge.target): edge for edge in status.edges}
    assert list(edges) == [
        ("ticks", "default", "totals/aggregate"),
        ("totals/aggregate", "default", "rows"),
        ("totals/aggregate", "errors", "letters"),
        ("ticks", "errors", "letters"),
    ]
    ticks, groups = status.steps["ticks"], status.steps["totals/aggregate"]
    assert edges["ticks", "default", "totals/aggregate"].tuples == groups.counts.executed > 0
    assert ticks.names == ("ticks", "totals/select", "plain")
    assert ticks.sql["totals/select"].startswith("FROM ticks WHERE")
    assert ticks.counts.errors == status.counts["totals/select"].errors > 0
    assert groups.unbounded
    console = Console(width=200)
    with console.capture() as captured:
        console.print(tables.report(status))
    assert re.search(r"^totals/select: FROM ticks WHERE .*<img", captured.get(), re.MULTILINE)


def test_a_step_s_rate_out_is_that_of_its_last_part(status):
    task = status.tasks[status.steps["totals/aggregate"].tasks[0]]
    recent = replace(task._recent, emitted=100.0, fused={"totals": 3.0})
    changed = replace(status, tasks={**status.tasks, task.id: replace(task, _recent=recent)})
    assert changed.steps["totals/aggregate"].rate_out == 3


@pytest.mark.parametrize(
    ("step", "advice"), [("ticks", "also run 'totals/select'"), ("totals/aggregate", "the query")]
)
def test_the_bottleneck_s_advice_suits_a_query(status, step, advice):
    def loaded(task):
        load = float(task.component == step)
        return replace(task, _recent=replace(task._recent, busy=load, cpu=load))

    found = replace(status, tasks={id: loaded(t) for id, t in status.tasks.items()}).bottleneck
    assert found.step == step and advice in found.advice


def test_each_form_of_the_graph_keeps_the_query_as_text(monkeypatch, require):
    def graph(*arguments):
        return CliRunner().invoke(launching.graph, ["a.py", *arguments]).stdout

    monkeypatch.setattr(launching.loading, "load", lambda *_: querying())
    first = json.loads(graph("--json"))["steps"][0]
    assert first["names"] == ["ticks", *first["fused"]] and ODD in first["sql"]["totals/select"]
    mermaid = graph("--format=mermaid")
    assert "<br>FROM ticks" in mermaid and "<img" not in mermaid and "__" not in mermaid
    require("dot")
    drawn = subprocess.check_output(["dot", "-Tjson"], input=graph("--format=dot"), text=True)
    texts = [one["text"] for one in json.loads(drawn)["objects"][0]["_ldraw_"] if "text" in one]
    assert ODD in " ".join(texts)


def test_a_query_s_name_finds_a_row_of_its_result():
    with Simulation(querying()) as run:
        run.advance(3)
        assert run.query("totals", 1)._asdict() == {"key": 1, "more": 11}
        assert run.query("totals/aggregate", 2) and run.query("totals", 2) is None
        with pytest.raises(TopologyError, match="'plain' is no table"):
            run.query("plain", 1)


@pytest.mark.slow
def test_the_page_shows_each_step_s_part(status, recordings, port, page):
    recordings.add(status)
    page.goto(address(port, "querying"))
    expect(page.locator("#sql tr").filter(has_text="totals/select")).to_contain_text(ODD)
    expect(page.locator("#sql tr").filter(has_text="totals/aggregate")).to_contain_text("each key")
    box = page.get_by_role("button", name=re.compile("^totals.aggregate . totals,"))
    expect(box).to_contain_text(re.compile("totals/aggregate. totals.*GROUP.*state ∞"))
    expect(page.locator("#stream option[value='totals.errors']")).to_have_count(1)


@pytest.mark.ray
@pytest.mark.slow
def test_a_query_and_its_errors_are_watched_and_its_table_is_queried(cluster):
    with submit(querying()) as handle:
        try:
            with handle.watch("totals.errors") as letters:
                assert next(letters).component == "totals/select"
            with handle.watch("totals") as live:
                assert next(row for row in live if not row._deleted) == (1, 11)
            arguments = ["querying", "totals", "1", "--json"]
            ran = CliRunner().invoke(operating.query, arguments, catch_exceptions=False)
            assert json.loads(ran.stdout) == {"key": 1, "more": 11}
        finally:
            handle.kill(drain=False)
