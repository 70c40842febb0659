"""File sinks on real stores, SeaweedFS and an FTP server, whose requests fail."""

from urllib.parse import parse_qs, urlsplit

import pytest
from databases import counting, failing, step_until
from ports import free_ports
from stores import NO_RETRIES, ftp_server

from rainband.actors import Simulation, simulate
from rainband.topology import ListSpout, Topology, TopologyFailed
from rainband.topology.connectors import TextSink

URL = "s3://bucket/out/{part}.txt"


def written(system, folder):
    names = [name for name in system.ls(folder) if "/." not in name]
    return sorted(line for name in names for line in system.cat_file(name).decode().split())


@pytest.mark.long
def test_each_request_to_s3_may_fail_and_a_recovery_lists_only_what_is_staged(relay, tmp_path):
    tries = {}

    def fault(request):
        """Refuses each request once, then loses its reply, and then lets it pass."""
        key = request.command, request.path
        tries[key] = tries.get(key, 0) + 1
        return {1: "refused", 2: "reply lost"}.get(tries[key])

    relay.fault = fault
    rows = [[f"{n:01000}"] for n in range(6000)]  # more than one part of an upload
    topology = Topology("copy", guarantee="exactly_once")
    sink = TextSink("s3://bucket/small/{part}.txt", storage_options=relay.options)
    topology.spout("rows", ListSpout(rows[:10], fields=["n"])).into(sink)
    simulate(topology)
    assert written(relay.direct, "bucket/small") == [n for (n,) in rows[:10]]
    assert {command for (command, _), count in tries.items() if count > 1} >= {"PUT", "DELETE"}
    assert len(relay.direct.ls("bucket/small")) == 2  # the part and the claim

    left = ["refused", "reply lost"]
    relay.fault = lambda request: "partNumber=1" in request.path and left and left.pop()
    topology = Topology("copy", guarantee="exactly_once")
    sink = TextSink("s3://bucket/parts/{part}.txt", storage_options=relay.options)
    topology.spout("rows", ListSpout(rows, fields=["n"])).into(sink)
    simulate(topology)
    assert not left and written(relay.direct, "bucket/parts") == [n for (n,) in rows]

    settings = {"tasks": 2, "checkpoints": tmp_path / "saved"}
    broken = failing(TextSink, "after")(URL, storage_options=relay.options)
    with pytest.raises(TopologyFailed, match="plug"):
        simulate(counting(broken, 9, **settings))
    relay.seen.clear()
    simulate(counting(TextSink(URL, storage_options=relay.options), 9, **settings))
    assert written(relay.direct, "bucket/out") == [*"012345678"]
    listed = [parse_qs(urlsplit(path).query)["prefix"][0] for path in relay.seen if "list-" in path]
    assert listed and all(prefix.startswith("out/.") for prefix in listed)

    wrong = relay.options | {"secret": "mistyped"}
    with pytest.raises(TopologyFailed, match="PermissionError"):
        simulate(counting(TextSink(URL, storage_options=wrong), 1))


def test_a_store_that_never_answers_fails_the_run():
    (port,) = free_ports(1)
    options = NO_RETRIES | {"key": "a", "secret": "b", "endpoint_url": f"http://127.0.0.1:{port}"}
    with pytest.raises(TopologyFailed, match=r"s3://bucket/out/.* has not answered in 0\.2 s"):
        simulate(counting(TextSink(URL, storage_options=options, connect_timeout=0.2), 1, tasks=1))


@pytest.mark.slow
def test_a_sink_waits_for_an_ftp_server_that_restarts(tmp_path):
    with ftp_server(tmp_path) as server:
        sink = TextSink(f"ftp://127.0.0.1:{server.port}/out/{{part}}.txt")
        with Simulation(counting(sink, 1000, tasks=1, checkpoint_interval=0.05)) as run:
            step_until(run, lambda: any(tmp_path.glob("out/[0-9]*")))
            server.kill()
            step_until(run, lambda: "has been down" in run.status().problems.get("sink", ""))
            server.start()
            step_until(run, lambda: run.status().state == "finished")
    found = "".join(path.read_text() for path in tmp_path.glob("out/[0-9]*")).split()
    assert sorted(map(int, found)) == [*range(1000)]
