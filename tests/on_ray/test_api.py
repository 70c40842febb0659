"""The JSON API and /metrics."""

import datetime
import json

import pytest
from operated import summing
from parts import Do, numbers, until
from ports import free_ports
from prometheus_client.parser import text_string_to_metric_families
from servers import Server
from stepping import Stepped
from web import JSON, Recordings, ask, server

from rainband.actors import submit
from rainband.actors.cluster.base import endings
from rainband.actors.console.render import views

NAME = 'odd/"name"'
PATH = "/api/topologies/odd%2F%22name%22"


@pytest.fixture(scope="module")
def handle(cluster):
    with submit(summing(NAME)) as submitted:
        until(lambda: submitted.status().steps["sum"].execute)
        yield submitted
        with server() as port:
            assert ask(port, PATH + "/kill", {"drain": False}) == (200, {"state": "killed"})


@pytest.mark.ray
def test_it_shows_and_drives_a_topology(handle, tmp_path):
    with server() as port:
        assert [found["name"] for found in ask(port, "/api/topologies")[1]] == [NAME]
        status = ask(port, PATH)[1]
        assert [task["port"] for task in status["tasks"]] == [
            slot.port for slot in handle.assignment().values()
        ]
        assert status["edges"][0]["grouping"] == "by(key)" and status["edges"][0]["rate"] > 0
        assert "ticker" in until(lambda: ask(port, PATH + "/history")[1])[0]["steps"]
        assert "first" in until(lambda: ask(port, PATH + "/logs")[1])[0]["text"]
        assert until(lambda: ask(port, PATH + "/sample?stream=ticker")[1]["fields"]) == ["n", "key"]
        assert ask(port, PATH + "/deactivate", {}) == (200, {"state": "paused"})
        assert ask(port, PATH + "/activate", {}) == (200, {"state": "running"})
        assert ask(port, PATH + "/savepoint", {"path": str(tmp_path)})[0] == 200
        for path, body, code, said in [
            ("/api/topologies/none", None, 404, "no topology 'none'"),
            ("/api/no/such/route", None, 404, "Not Found"),
            (PATH + "/kill", None, 405, "Not Allowed"),
            (PATH + "/kill", b" " * 70_000, 413, "body size"),
            (PATH + "/sample?stream=x", None, 400, "no stream 'x'"),
            (PATH + "/logs?after=nan", None, 400, "must be a number"),
            (PATH + "/rebalance", {"tasks": {"sum": 0}}, 400, "whole number"),
            (PATH + "/rebalance", [], 400, "JSON object"),
            (PATH + "/kill", {"drain": "no"}, 400, "The actions are"),
            (PATH + "/savepoint", {"path": str(tmp_path)}, 409, "not empty"),
        ]:
            found, refusal = ask(port, path, body)
            assert found == code and said in refusal["error"]


@pytest.mark.ray
def test_other_sites_and_those_without_the_token_are_refused(handle):
    with server() as port:
        for headers, code in [
            (JSON | {"Origin": "http://other.example"}, 403),
            (JSON | {"Origin": "null"}, 403),
            (JSON | {"Sec-Fetch-Site": "same-site"}, 403),
            (JSON | {"Host": f"rebound.example:{port}"}, 403),
            ({"Content-Type": "text/plain"}, 415),
        ]:
            assert ask(port, PATH + "/kill", {}, headers)[0] == code
        assert (
            ask(port, PATH, None, {"Host": "localhost:1", "Origin": "http://localhost:1"})[0] == 200
        )
    with server("secret") as port:
        assert [ask(port, path)[0] for path in ("/", "/metrics", PATH)] == [200, 401, 401]
        assert ask(port, PATH + "/kill", {}, JSON | {"Authorization": "Bearer wrong"})[0] == 401
        assert ask(port, PATH, None, {"Authorization": "Bearer secret"})[1]["state"] == "running"


@pytest.mark.ray
@pytest.mark.slow
def test_prometheus_scrapes_it(handle, tmp_path, require):
    require("prometheus")
    (own,) = free_ports(1)
    with server() as port:
        names = {family.name for family in text_string_to_metric_families(ask(port, "/metrics")[1])}
        assert {"rainband_edge_tuples", "rainband_execute_seconds", "rainband_user_n"} <= names
        job = {"job_name": "rainband", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))

        def query(expression):
            code, answer = ask(own, f"/api/v1/query?query={expression}")
            return code == 200 and answer["data"]["result"]

        with Server(["prometheus", f"--web.listen-address=127.0.0.1:{own}"], own, tmp_path):
            assert until(lambda: query("up"))[0]["value"][1] == "1"
            (counted, *_) = query("rainband_user_n_count")
            assert (counted["metric"]["topology"], counted["metric"]["kind"]) == (NAME, 'a "b"\n')
            assert float(query("sum(rainband_user_summed_total)")[0]["value"][1]) > 0


@pytest.mark.ray
def test_the_cluster_keeps_only_the_latest_endings(cluster):
    runs = [f"run-{n:02}" for n in range(endings.MAX_ENDINGS + 1)]
    for run in runs:
        endings.keep(run, [run])
    endings.discard(runs[-1])
    assert list(map(endings.find, runs)) == [None, *([run] for run in runs[1:-1]), None]


@pytest.fixture
def simulated():
    """A server's port, with two tasks whose histograms have no bucket in common."""

    def observe(bolt, tup):
        bolt.metrics.histogram("size").observe(1000**bolt.task.index)
        bolt.emit([1 // tup.n])

    topology, source = numbers(10)
    observed = topology.bolt("observe", Do(observe), inputs=source.all(), tasks=2)
    topology.bolt("rejects", Do(lambda bolt, tup: None), inputs=observed.errors)
    with Stepped(topology) as run, Recordings() as recordings, server() as port:
        recordings.add(run.advance(1))
        yield port


def test_the_buckets_of_several_tasks_can_be_summed(simulated):
    summed = {}
    for family in text_string_to_metric_families(ask(simulated, "/metrics")[1]):
        for sample in (s for s in family.samples if s.name == "rainband_user_size_bucket"):
            summed[sample.labels["le"]] = summed.get(sample.labels["le"], 0) + sample.value
    assert summed == {"1.0": 10, "1024.0": 20, "+Inf": 20}


def test_the_keys_are_those_that_were_released(simulated):
    """Most come from the fields of dataclasses, which could be renamed with no thought of JSON."""
    status = ask(simulated, "/api/topologies/test")[1]
    step = status["steps"][1]
    for found, keys in [
        (
            status,
            "name state mechanism seconds task_count rate restarts bottleneck at failure steps "
            "edges tasks checkpoints errors measured run scaling coordinator_restarts",
        ),
        (
            step,
            "name kind fused streams tasks stateful counts rate_in rate_out busy blocked execute "
            "complete queued_bytes watermark watermark_held backlog restarts problem metrics "
            "keys state_bytes unbounded auto names sql",
        ),
        (step["counts"], "emitted executed acked failed replayed errors late dropped_frames"),
        (step["metrics"][0], "name labels kind count sum p50 p99"),
        (status["edges"][0], "source stream target grouping tuples rate blocked queued_bytes"),
        (
            status["tasks"][0],
            "id component node host port counts rate_in rate_out busy blocked execute complete cpu "
            "pid memory pending queued_bytes watermark backlog restarts last_death problem call "
            "silent_for keys state_bytes",
        ),
        (
            status["checkpoints"],
            "location completed failed error age bytes seconds pause resumed restore_seconds "
            "barrier_seconds written queued",
        ),
        (status["scaling"], "decisions count held waiting"),
        (status["errors"][0], "at component task fate error_type message traceback record"),
    ]:
        assert found.keys() == set(keys.split())


def test_a_value_of_state_is_json_as_a_sink_would_write_it():
    state = {"at": datetime.date(2024, 1, 2), "seen": {1}, "rate": float("nan"), "odd": range(2)}
    expected = {"at": "2024-01-02", "seen": [1], "rate": None, "odd": "range(0, 2)"}
    assert json.loads(views.dumps(state)) == expected
