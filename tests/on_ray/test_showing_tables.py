"""Tables and the size of state, in the watcher, the command, the API and the page."""

import json
import re

import pytest
from browsing import address, after, button
from click.testing import CliRunner
from operated import Ticker
from parts import Quiet, forward, numbers, until
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console
from web import ask, server

from rainband.actors import submit
from rainband.actors.console.commands import launching, operating
from rainband.actors.console.render import tables
from rainband.topology import Bolt, TableFields, Topology, agg


class Flicker(Bolt):
    """Writes each row and deletes it. One field has the name that the command gives a change."""

    outputs = TableFields(["op", "id"], key="id")

    def process(self, tup):
        self.emit(["x", 7])
        self.emit_delete(["stale", 7])


@pytest.mark.ray
@pytest.mark.slow
class TestAWatchedTable:
    @pytest.fixture(scope="class")
    @classmethod
    def handle(cls, cluster):
        topology = Topology("flicker")
        table = topology.bolt("rows", Flicker(), inputs=topology.spout("ticker", Ticker(0.02)))
        table.select("op", row="id", name="renamed").filter(lambda row: True)
        with submit(topology) as submitted:
            yield submitted
            submitted.kill(drain=False)

    @pytest.mark.parametrize(("step", "key"), [("rows", "id"), ("renamed", "row")])
    def test_its_deletes_are_marked(self, handle, step, key):
        with handle.watch(step) as live:
            assert next(tup for tup in live if tup._deleted)[key] == 7
            assert next(tup for tup in live if not tup._deleted) == ("x", 7)
            assert live.key == (key,)

    def test_the_command_prints_its_changes(self, handle):
        def watch(*arguments):
            ran = CliRunner().invoke(
                operating.watch, ["flicker", *arguments], catch_exceptions=False
            )
            return set(ran.stdout.splitlines())

        assert watch("rows", "-n20") == {"upsert op='x' id=7", "delete id=7"}
        assert sorted(map(json.loads, watch("rows", "-n20", "--json")), key=str) == [
            {"op": "delete", "row": {"id": 7}},
            {"op": "upsert", "row": {"op": "x", "id": 7}},
        ]
        assert re.fullmatch(r"n=\d+ key=\d", *watch("ticker", "-n1"))

    def test_the_page_samples_its_changes(self, handle, page):
        with server() as port:
            page.goto(address(port, "flicker"))
            page.locator("#stream").select_option("rows")
            button(page, "Start sampling").click()
            expect(page.locator("#sample th")).to_have_text(["Change", "op", "id"])
            for op, cells in ("upsert", ["x", "7"]), ("delete", ["", "7"]):
                row = page.locator(f"#sample tr.{op}").first
                expect(row.locator("td")).to_have_text([op, *cells])
            path = "/api/topologies/flicker/sample?stream="
            assert ask(port, path + "rows")[1]["key"] == ["id"]
            until(lambda: ask(port, path + "ticker")[1]["rows"])
            assert ask(port, path + "ticker")[1].keys() == {"fields", "rows"}
            page.goto(address(port) + "icon.svg")  # so that it stops polling


def keeping():
    topology, source = numbers(50)
    topology.spout("quiet", Quiet())
    source.to_table("n", name="rows", tasks=2).aggregate(n=agg.count(), name="total")
    topology.bolt("stateless", forward(), inputs=source)
    return topology


@pytest.fixture(scope="module")
def status():
    return after(15, keeping())


def test_the_status_has_each_step_s_keys_and_bytes(status):
    rows, stateless = status.steps["rows"], status.steps["stateless"]
    tasks = [status.tasks[task] for task in rows.tasks]
    assert rows.keys == 50 and all(0 < task.keys < 50 < task.state_bytes for task in tasks)
    assert rows.state_bytes == sum(task.state_bytes for task in tasks) < status.checkpoints.bytes
    assert rows.unbounded
    assert (stateless.keys, stateless.state_bytes, stateless.unbounded) == (0, 0, None)


def test_the_command_shows_them(status):
    console = Console(width=200)
    with console.capture() as captured:
        console.print(tables.report(status, {}))
    text = captured.get()
    assert re.search(r"State of 'rows': 50 key\(s\), [\d.]+k?B saved; keeps without bound: a", text)
    assert "State of 'stateless'" not in text
    task = status.tasks[status.steps["rows"].tasks[0]]
    assert re.search(rf"keys +saved\n(.*\n)* +{task.id} +rows .* {task.keys} +[\d.]+k?B", text)


def test_the_api_and_the_metrics_have_them(status, recordings, port):
    recordings.add(status)
    rows, whole = status.steps["rows"], ask(port, "/api/topologies/test")[1]
    families = {f.name: f.samples for f in text_string_to_metric_families(ask(port, "/metrics")[1])}
    for name, metric in ("keys", "rainband_state_keys"), ("state_bytes", "rainband_state_bytes"):
        assert "stateless" not in {sample.labels["component"] for sample in families[metric]}
        assert {
            sum(step[name] for step in whole["steps"] if step["name"] == "rows"),
            sum(task[name] for task in whole["tasks"] if task["component"] == "rows"),
            sum(one.value for one in families[metric] if one.labels["component"] == "rows"),
        } == {getattr(rows, name)}


@pytest.mark.slow
def test_the_page_shows_them_and_what_has_no_bound(status, recordings, port, page):
    recordings.add(status)
    page.goto(address(port, "test"))
    reason = status.steps["rows"].unbounded
    row = page.locator("#steps tr").filter(has=page.get_by_role("cell", name="rows", exact=True))
    expect(row).to_contain_text(re.compile(rf"50[\d.]+ (Ki)?B.*{re.escape(reason)}"))
    expect(page.locator("#tasks thead")).to_contain_text("KeysSaved state")
    expect(page.get_by_role("button", name=re.compile("^rows,"))).to_contain_text("state ∞")
    expect(page.get_by_role("button", name=re.compile("^stateless,"))).not_to_contain_text("∞")


def test_each_form_of_the_graph_says_what_has_no_bound(status, monkeypatch):
    def graph(*arguments):
        return (
            CliRunner().invoke(launching.graph, ["a.py", *arguments], catch_exceptions=False).stdout
        )

    monkeypatch.setattr(launching.loading, "load", lambda *_: keeping())
    reason = status.steps["rows"].unbounded
    assert f"keeps without bound: {reason}" in graph()
    steps = {step["name"]: step["unbounded"] for step in json.loads(graph("--json"))["steps"]}
    assert (steps["rows"], steps["stateless"]) == (reason, None)
    for form in "dot", "mermaid":
        drawn = graph("--format", form)
        assert '"rows (2), unbounded state"' in drawn and '"stateless (1)"' in drawn
