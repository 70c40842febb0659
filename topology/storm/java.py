"""Suggests a Rainband connector to a user who asks for one of Storm's Java classes."""

_FILES = "TextSpout, CsvSpout or JsonLinesSpout", "TextSink, CsvSink or JsonLinesSink"
# Maps a word in the Java class's name to the spout and the sink to suggest.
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
    """Returns advice on what to use instead of the class in `names`, without a full stop."""
    choices = {word: pair[not is_spout] for word, pair in _CONNECTORS.items()}
    if match := next((choice for word, choice in choices.items() if word in names.lower()), None):
        return f"Use {match}, from rainband.topology.connectors"
    known = "; ".join(dict.fromkeys(filter(None, choices.values())))
    return f"Write it in Python, or use one of rainband.topology.connectors ({known})"
