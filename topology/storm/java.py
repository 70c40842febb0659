"""Rainband's connectors, for those who ask for one of Storm's Java classes."""

_FILES = "TextSpout, CsvSpout or JsonLinesSpout", "TextSink, CsvSink or JsonLinesSink"
# By a word in the Java class's name: the spout, and the sink.
_CONNECTORS = {
    "kafka": ("KafkaSpout", "KafkaSink"),
    "redis": ("RedisStreamSpout", "RedisStreamSink"),
    "jdbc": (None, "SqlSink"),
    "sql": (None, "SqlSink"),
    "hdfs": _FILES,
    "file": _FILES,
    "print": (None, "PrintSink"),
}


def cure(names: str, *, is_spout: bool) -> str:
    """A sentence, less its full stop, on what to use for the class that goes by those names."""
    choices = {word: pair[not is_spout] for word, pair in _CONNECTORS.items()}
    if match := next((choice for word, choice in choices.items() if word in names.lower()), None):
        return f"Use {match}, from rainband.topology.connectors"
    known = "; ".join(dict.fromkeys(filter(None, choices.values())))
    return f"Write it in Python, or use one of rainband.topology.connectors ({known})"
