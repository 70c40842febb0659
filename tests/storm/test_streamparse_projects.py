"""Reading streamparse topologies, and whole projects."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import streamparse
from streamparse import Bolt, Grouping, JavaBolt, JavaSpout, ShellBolt, ShellSpout, Spout
from streamparse.thrift import GlobalStreamId

from rainband.actors import simulate
from rainband.actors.cluster.base import sources
from rainband.topology import ListSpout, TopologyError
from rainband.topology.storm import config, from_streamparse, multilang, stream_of
from rainband.topology.storm.streamparse.loading import is_project_file, load_project

BIN = Path(sys.executable).parent

PARTS = """
from streamparse import Bolt, Spout

class Words(Spout):
    outputs = ["word"]

    def next_tuple(self):
        pass

class Shout(Bolt):
    outputs = ["word"]

    def process(self, tup):
        self.emit([tup.values.word + self.storm_conf["mark"]])

class Reads(Shout):
    def read_tuple(self):
        tup = super().read_tuple()
        return tup._replace(values=tup.values._make(["read"])) if tup.values else tup
"""
TOPOLOGY = """
from streamparse import Topology
from shouting import Reads, Shout, Words

class Shouting(Topology):
    config = {"topology.message.timeout.secs": 7}
    words = Words.spec()
    shout = Shout.spec(inputs=[words], par={"prod": 3})
    reads = Reads.spec(inputs=[shout])
"""
ENVIRONMENTS = {
    "prod": {"options": {"topology.message.timeout.secs": 99, "topology.max.spout.pending": 5}},
    "beta": {"options": {"topology.acker.executors": 0}, "log": {"level": "DEBUG"}},
}


class Words(Spout):
    outputs = ["word"]


class Shout(Bolt):
    outputs = ["word"]

    def process(self, tup):
        self.emit([tup.values.word.upper()])


def topology_of(**specs):
    return type("Some", (streamparse.Topology,), specs)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The topology's file, which has the name of a module in src/."""
    files = {
        "config.json": json.dumps({"envs": ENVIRONMENTS}),
        "src/shouting.py": PARTS,
        "src/imported_late.py": "",
        "topologies/shouting.py": TOPOLOGY,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", ["file"])
    yield tmp_path / "topologies" / "shouting.py"
    for name in ("shouting", "streamparse_topology_shouting"):
        sys.modules.pop(name, None)


@pytest.mark.ray
@pytest.mark.slow
def test_the_quickstart_project_runs_as_it_is():
    with tempfile.TemporaryDirectory(prefix="h", dir="/tmp") as home:  # short, for Ray's sockets
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        environment |= {"HOME": home, "TMPDIR": home, "LEIN_ROOT": "1"}
        quickstart = [BIN / "sparse", "quickstart", "wordcount"]
        subprocess.run(quickstart, cwd=home, env=environment, check=True, timeout=60)
        command = [BIN / "rainband", "run", "topologies/wordcount.py", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=f"{home}/wordcount", env=environment, **pipes) as job:
            try:
                log = []
                while not log or "counted [" not in log[-1]:
                    log.append(job.stderr.readline())
                    assert log[-1], "".join(log)
                job.send_signal(signal.SIGINT)
                output, rest = job.communicate(timeout=60)
            finally:
                job.kill()
    assert job.returncode == 0, rest
    status = json.loads(output)
    spout, bolt = (step["counts"] for step in status["steps"])
    assert (status["name"], status["state"]) == ("wordcount", "drained")
    assert spout["emitted"] == spout["acked"] == bolt["executed"] == bolt["emitted"] > 0


def test_a_project_is_read_for_one_environment(project):
    assert is_project_file(project)
    sys.argv += ["-e", "prod", "--mine"]
    graph = load_project(project, None)._graph()
    assert (graph.name, len(graph.steps["shout"].tasks)) == ("shouting", 3)
    assert (graph.settings.message_timeout, graph.settings.max_pending) == (7, 5)
    assert {"shouting", "imported_late"} <= sources.gather().keys()

    sys.argv[1:] = ["--environment", "beta", "-o", "topology.message.timeout.secs=2"]
    topology = load_project(project, "Shouting")
    graph = topology._graph()
    assert len(graph.steps["shout"].tasks) == 1 and graph.settings.message_timeout == 2
    assert graph.settings.guarantee == "at_most_once"
    assert topology._code["shout"][0]._conf["pystorm.log.level"] == "debug"
    assert load_project(project, "Words") is None


@pytest.mark.parametrize(
    ("arguments", "file", "text", "said"),
    [
        ("", None, "", "several environments. Choose one of prod, beta"),
        ("-e test", None, "", "has no 'test'"),
        ("-e", None, "", "expected one argument"),
        ("-e prod -o debug", None, "", "An option is like"),
        ("-e prod -o topology.max.spout.pending=many", None, "", "pending must be a number"),
        ("", "config.json", "{", "config.json cannot be read as JSON"),
        ("", "config.json", '{"envs": {"prod": 3}}', "envs.prod must be an object"),
        ("", "config.json", "{}", "The par of 'shout' depends on the environment"),
        (
            "",
            "topologies/shouting.py",
            TOPOLOGY + "class Other(Topology):\n    words = Words.spec()",
            "several topologies, Shouting, Other",
        ),
    ],
)
def test_a_mistake_in_a_project_is_named(project, arguments, file, text, said):
    sys.argv += arguments.split()
    if file:
        (project.parents[1] / file).write_text(text)
    with pytest.raises(TopologyError, match=said):
        load_project(project, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import streamparse as sp", True),
        ("from streamparse.dsl import Topology", True),
        ("# not streamparse\nimport json", False),
        ("import streamparse\nfrom rainband.topology import Topology", False),
        ("from streamparse import (", False),
    ],
)
def test_a_project_file_is_known_by_its_imports(tmp_path, text, expected):
    (tmp_path / "a.py").write_text(text)
    assert is_project_file(tmp_path / "a.py") == expected


def test_without_streamparse_the_install_line_is_given(project):
    program = (
        "import sys; sys.modules['streamparse'] = sys.modules['pystorm'] = None\n"
        "from rainband.actors.console.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "graph", project]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and 'pip install "streamparse>=' in done.stderr


@pytest.mark.parametrize(
    ("execute", "hosted"),
    [pytest.param("ray", True, marks=pytest.mark.ray), ("simulate", False)],
    indirect=["execute"],
)
@pytest.mark.slow
def test_what_is_not_hosted_runs_through_multilang(execute, project, hosted):
    sys.argv += ["-e", "beta"]
    load_project(project, None)
    topology = from_streamparse(
        sys.modules["streamparse_topology_shouting"].Shouting,
        project=project.parents[1],
        environment="beta",
        config={"mark": "!"},
        replace={"words": ListSpout([["a"]], fields=["word"])},
        hosted=hosted,
        guarantee="at_least_once",
    )
    assert isinstance(topology._code["shout"][0], multilang.ShellBolt) != hosted
    shout, reads = stream_of(topology, "shout"), stream_of(topology, "reads")
    result = execute(topology, shout, reads)
    assert (result[shout], result[reads]) == ([("a!",)], [("read!",)])


def test_shell_specs_become_shell_components():
    source = ShellSpout.spec(command="node", script="a b.js", outputs=["x"])
    step = ShellBolt.spec(
        command="./step", script="", inputs=[source], config={"topology.tick.tuple.freq.secs": 3}
    )
    topology = from_streamparse(topology_of(source=source, step=step))
    spout, bolt = topology._code["source"][0], topology._code["step"][0]
    assert isinstance(spout, multilang.ShellSpout) and spout._command == ["node", "a b.js"]
    assert isinstance(bolt, multilang.ShellBolt) and bolt._command == ["./step"]
    assert topology._steps["step"].tick == 3


def named(component):
    return GlobalStreamId(componentId=component, streamId="default")


def test_components_may_be_declared_in_any_order():
    cls = topology_of(
        last=Shout.spec(inputs=[named("middle")]),
        middle=Shout.spec(inputs=[named("words")]),
        words=Words.spec(),
    )
    topology = from_streamparse(cls, replace={"words": ListSpout([["a"]], fields=["word"])})
    out = stream_of(topology, "last")
    assert simulate(topology, collect=[out])[out] == [("A",)]


def test_a_cycle_is_refused():
    cls = topology_of(
        words=Words.spec(),
        ping=Shout.spec(inputs=[named("words"), named("pong")]),
        pong=Shout.spec(inputs=[named("ping")]),
    )
    with pytest.raises(TopologyError, match="a cycle, ping > pong > ping"):
        from_streamparse(cls)


@pytest.mark.parametrize(
    ("kind", "java", "said"),
    [
        (JavaSpout, "org.apache.storm.kafka.spout.KafkaSpout", "Use KafkaSpout"),
        (JavaBolt, "org.apache.storm.kafka.bolt.KafkaBolt", "Use KafkaSink"),
        (JavaBolt, "org.apache.storm.jdbc.bolt.JdbcInsertBolt", "Use SqlSink"),
        (JavaBolt, "org.apache.storm.redis.bolt.RedisStoreBolt", "Use RedisStreamSink"),
        (JavaBolt, "org.apache.storm.hdfs.bolt.HdfsBolt", "Use TextSink"),
        (JavaSpout, "com.example.Mine", r"Write it in Python.*\(KafkaSpout; RedisStreamSpout"),
    ],
)
def test_a_java_component_is_refused_with_its_replacement(kind, java, said):
    words = Words.spec()
    inputs = {"inputs": [words]} if kind is JavaBolt else {}
    spec = kind.spec(full_class_name=java, args_list=[], outputs=["x"], **inputs)
    with pytest.raises(TopologyError, match=f"'jvm' is the Java class {java}.*{said}"):
        from_streamparse(topology_of(words=words, jvm=spec))


def test_other_mistakes_are_named():
    words = Words.spec()
    grouped = Shout.spec(inputs={words: Grouping.custom_object("com.example.Mine", [])})
    cls = topology_of(words=words, grouped=grouped)
    with pytest.raises(TopologyError, match="'grouped' reads 'words' with a Java grouping"):
        from_streamparse(cls)
    with pytest.raises(TopologyError, match=r"no 'word' to replace.*Did you mean 'words'"):
        from_streamparse(cls, replace={"word": ListSpout([], fields=["word"])})
    with pytest.raises(TopologyError, match=r"a subclass of streamparse\.Topology"):
        from_streamparse(Shout)


def test_storms_settings_become_rainbands():
    assert config.settings({"topology.acker.executors": 2, "topology.workers": 4}) == {}
    assert config.settings({"topology.max.spout.pending": None}) == {}
    off = {"topology.message.timeout.secs": 5, "topology.enable.message.timeouts": False}
    assert config.settings(off)["message_timeout"] > 10**7
    assert config.tick({}) is config.tick({"topology.tick.tuple.freq.secs": 0}) is None
