import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from rainband.actors import simulate
from rainband.actors.console.cli import rainband
from rainband.topology import Bolt, Grouping, ListSpout, Topology, TopologyError
from rainband.topology.core.graph import Rule
from rainband.topology.storm import from_flux

CHILDREN = Path(__file__).parent / "children"
SPOUT = """
name: t
spouts:
  - id: s
    className: rainband.topology.ListSpout
    constructorArgs: [[[1], [2], [3]]]
    kwargs: {fields: [n]}
"""
BOLT = "bolts: [{id: b, className: parts.Total}]\n"
STREAM = "streams: [{from: s, to: b, grouping: {type: SHUFFLE}}]\n"


class Record(Bolt):
    """For the simulator, where the tasks share this class with the test."""

    seen = []
    scale_by = 1

    def __init__(self, *given):
        self.given = list(given)
        self.seen.clear()

    @classmethod
    def of(cls, *given):
        return cls("made", *given)

    def set_label(self, label):
        self.given.append(label)

    def with_more(self, *more):
        self.given += more

    def process(self, tup):
        self.seen.append((tup.n * self.scale_by, self.given))


class First(Grouping):
    def choose(self, tup, targets):
        return targets[0]


class Source:
    def get_topology(self, conf):
        topology = Topology("inner")
        topology.spout(conf["spout"], ListSpout([], fields=["n"]))
        return topology


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", sys.argv.copy())

    def write(text, name="topology.yaml"):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write


def test_objects_are_built_as_flux_says(write):
    bolts = f"""
components:
  - {{id: half, className: fractions.Fraction, constructorArgs: [1, 2]}}
  - {{id: text, className: builtins.str, constructorArgs: [{{ref: half}}]}}
bolts:
  - id: b
    className: {__name__}.Record
    factory: of
    factoryArgs: [{{reflist: [text, text]}}]
    properties: [{{name: scaleBy, ref: half}}, {{name: label, value: x}}]
    configMethods: [{{name: withMore, args: [1, {{ref: text}}]}}]
"""
    simulate(from_flux(write(SPOUT + bolts + STREAM)))
    assert Record.seen == [(n, ["made", ["1/2", "1/2"], "x", 1, "1/2"]) for n in (0.5, 1, 1.5)]


def test_shell_wrappers_run_beside_the_file_with_its_config(write, tmp_path):
    write((CHILDREN / "with_pystorm.py").read_text(), "child.py")
    path = write(f"""
        name: shells
        config: {{folder: ., topology.max.spout.pending: 20}}
        spouts:
          - id: numbers
            className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
            constructorArgs: [["${{python}}", child.py, Numbers], [n]]
            kwargs: {{finite: true}}
        bolts:
          - {{id: record, className: {__name__}.Record}}
          - {{id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt}}
          - id: batches
            className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
            constructorArgs: [["${{python}}", child.py, Batches]]
            configMethods:
              - {{name: setDefaultStream, args: [[n]]}}
              - {{name: addComponentConfig, args: [topology.tick.tuple.freq.secs, 0.05]}}
        streams:
          - {{from: batches, to: record, grouping: {{type: GLOBAL}}}}
          - {{from: batches, to: log, grouping: {{type: NONE}}}}
          - {{from: numbers, to: batches, grouping: {{type: FIELDS, args: [n]}}}}
    """)
    simulate(from_flux(path, properties={"python": sys.executable}))
    assert sorted(n for n, _ in Record.seen) == list(range(50))
    assert (tmp_path / "heard").read_text() == "activate"


@pytest.mark.parametrize(
    ("grouping", "rule"),
    [
        ("type: LOCAL_OR_SHUFFLE", Rule.LOCAL_OR_SHUFFLE),
        ("type: ALL", Rule.ALL),
        ("type: DIRECT", Rule.DIRECT),
        ("type: PARTIAL_KEY, args: [n]", Rule.PARTIAL_KEY),
        ("type: FIELDS, streamId: errors, args: [message]", Rule.FIELDS),
        (f"type: CUSTOM, customClass: {{className: {__name__}.First}}", Rule.CUSTOM),
    ],
)
def test_groupings(write, grouping, rule):
    topology = from_flux(write(SPOUT + BOLT + STREAM.replace("type: SHUFFLE", grouping)))
    assert topology._graph().steps["b"].inputs[0].rule is rule


@pytest.mark.parametrize(("override", "expected"), [(False, ("t", 5, 1)), (True, ("u", 9, 4))])
def test_an_include_replaces_only_with_override(write, override, expected):
    write(STREAM, "streams.yaml")
    other = """
        name: u
        config: {topology.message.timeout.secs: 9, rainband.max_replays: 2}
        bolts: [{id: b, className: parts.Total, parallelism: 4}]
        includes: [{file: /streams.yaml, resource: true}]
    """
    write(other, "other.yaml")
    own = "config: {topology.message.timeout.secs: 5}\n"
    own += f"includes: [{{file: other.yaml, override: {override}}}, {{file: streams.yaml}}]"
    graph = from_flux(write(SPOUT + BOLT + own))._graph()
    assert (graph.name, graph.settings.message_timeout, len(graph.steps["b"].tasks)) == expected
    assert graph.settings.max_replays == 2


def test_the_command_substitutes_properties_and_the_environment(write, monkeypatch):
    monkeypatch.setenv("STAGE", "dev")
    properties = write('# comment\nsplit.tasks : 3\nnames=["x", \\\n  "y"]\n', "dev.properties")
    text = SPOUT.replace("name: t", "name: ${names[1]}-${ENV-STAGE}-$${kept}  # ${unset}")
    text += "bolts:\n- id: b\n  className: parts.Total\n  parallelism: ${split.tasks}\n" + STREAM
    command = ["graph", str(write(text)), "--filter", str(properties), "--json"]
    output = "".join(CliRunner().invoke(rainband, command).output.split())
    assert '"name":"y-dev-${kept}"' in output
    assert '"tasks":[1,2,3]' in output


def test_a_setting_may_be_a_component(write):
    text = "components: [{id: open, className: builtins.range, constructorArgs: [7000, 7100]}]\n"
    text += "config: {rainband.ports: {ref: open}}"
    assert from_flux(write(SPOUT + text))._graph().settings.ports == range(7000, 7100)


def test_a_topology_source(write):
    text = f"{{name: t, config: {{spout: s}}, topologySource: {{className: {__name__}.Source}}}}"
    graph = from_flux(write(text))._graph()
    assert (graph.name, list(graph.steps)) == ("t", ["s"])


BOMB = "config:\n  a0: &a0 {x: 1}\n" + "".join(
    f"  a{n + 1}: &a{n + 1} {{<<: [{', '.join([f'*a{n}'] * 9)}]}}\n" for n in range(12)
)
WHOLE = SPOUT + BOLT + STREAM
LOOP = "{type: ALL}}, {from: b, to: b, grouping: {type: ALL}}"
MISTAKES = [
    ("name: [", "line 1: It is not plain YAML"),
    ("name: !!python/object/apply:os.getcwd []", "line 1: It is not plain YAML"),
    (BOMB, "config.a5.*aliases"),
    ("config: &a {x: *a}", "config.x.x.*aliases"),
    ("includes: [{file: topology.yaml}]", r"includes\[0\].file: The includes form a cycle"),
    ("includes: [{file: gone.yaml}]", r"includes\[0\].file: There is no 'gone.yaml'"),
    ("{}", "name: It is missing"),
    ("name: t", "spouts: A topology needs"),
    ("name: t\nname: u", "name: The key is there twice"),
    ("name: ${ENV-NOT_SET_AT_ALL}", "name: .*Set the environment variable NOT_SET_AT_ALL"),
    (SPOUT + "bolt: []", "bolt: .*Did you mean 'bolts'"),
    (SPOUT + "config: {topology.max.spout.pending: x}", "config.topology.max.spout.pending: "),
    (SPOUT + "config: {rainband.guarantee: x}", "config.rainband.guarantee: guarantee must"),
    (SPOUT + BOLT, r"bolts\[0\]: No stream leads to 'b'"),
    (WHOLE.replace("from: s", "from: z"), r"streams\[0\].from: .*no spout or bolt 'z'"),
    (WHOLE.replace("{type: SHUFFLE}}", LOOP), r"streams\[1\]: The streams form a cycle"),
    (WHOLE.replace("SHUFFLE", "SHUFLE"), r"streams\[0\].grouping.type: .*mean 'SHUFFLE'"),
    (WHOLE.replace("SHUFFLE", "FIELDS, args: [m]"), r"streams\[0\].grouping.args: .*field 'm'"),
    (WHOLE.replace("parts.Total", "parts.Totl"), r"bolts\[0\].className: .*cannot be imported"),
    (
        WHOLE.replace("parts.Total", "org.apache.storm.kafka.bolt.KafkaBolt"),
        r"bolts\[0\].className: .*Java class.*KafkaSink",
    ),
    (
        SPOUT.replace("rainband.topology.ListSpout", "org.apache.storm.hdfs.spout.HdfsSpout"),
        r"spouts\[0\].className: .*Java class.*Use TextSpout",
    ),
    (WHOLE.replace("Total", "Total, parallelism: 0"), r"bolts\[0\].parallelism: "),
    (WHOLE.replace("Total", "Total, constructorArgs: [1]"), r"bolts\[0\].constructorArgs: Type"),
    (WHOLE.replace("Total", "Do, constructorArgs: [{ref: x}]"), r".*Args\[0\].ref: There is no"),
    (
        WHOLE.replace("Total", "Total, properties: [{name: colour, value: 1}]"),
        r"bolts\[0\].properties\[0\].name: Total has no setter or attribute 'colour'",
    ),
    (
        "components: [{id: a, className: builtins.str, constructorArgs: [{ref: a}]}]",
        r"components\[0\].constructorArgs\[0\].ref: The references form a cycle",
    ),
]


@pytest.mark.parametrize(("text", "story"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_names_the_file_and_the_key(write, text, story):
    with pytest.raises(TopologyError, match=f"topology.yaml, at {story}"):
        from_flux(write(text))
