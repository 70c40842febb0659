"""What to tell the user about a component that needs a JVM."""

from typing import Any

from ...core.errors import TopologyError

# By a word in the Java class's name: the spout, and the sink.
_CONNECTORS = {
    "kafka": ("KafkaSpout", "KafkaSink"),
    "redis": ("RedisStreamSpout", "RedisStreamSink"),
    "jdbc": (None, "SqlSink"),
    "sql": (None, "SqlSink"),
    "hdfs": ("TextSpout, CsvSpout or JsonLinesSpout", "TextSink, CsvSink or JsonLinesSink"),
    "file": ("TextSpout, CsvSpout or JsonLinesSpout", "TextSink, CsvSink or JsonLinesSink"),
    "print": (None, "PrintSink"),
}


def refusal(spec: Any) -> TopologyError:
    java = spec.component_object.java_object
    what = f"the Java class {java.full_class_name}" if java else "a serialized Java object"
    hints = f"{java.full_class_name if java else ''} {spec.component_cls.__name__}".lower()
    choices = {word: pair[bool(spec.inputs)] for word, pair in _CONNECTORS.items()}
    if match := next((choice for word, choice in choices.items() if word in hints), None):
        cure = f"Use {match}, from rainband.topology.connectors"
    else:
        known = "; ".join(dict.fromkeys(filter(None, choices.values())))
        cure = f"Write it in Python, or use one of rainband.topology.connectors ({known})"
    return TopologyError(
        f"{spec.name!r} is {what}, and Rainband runs no JVM. {cure}, and pass it as "
        f"from_streamparse(..., replace={{{spec.name!r}: ...}})."
    )
