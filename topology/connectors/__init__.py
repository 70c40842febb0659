"""Spouts and sinks for data outside the topology."""

from ..components.chain_spout import ChainSpout
from .files.csv_spout import CsvSpout
from .files.json_spout import JsonLinesSpout
from .files.text_spout import TextSpout
from .files.writing.sinks import CsvSink, JsonLinesSink, TextSink
from .kafka import KafkaSink, KafkaSpout
from .lakes.delta_sink import DeltaSink
from .lakes.iceberg_sink import IcebergSink
from .lakes.parquet_sink import ParquetSink
from .lakes.parquet_spout import ParquetSpout
from .printing import PrintSink
from .redis import RedisStreamSink, RedisStreamSpout
from .sql import SqlSink

__all__ = [
    "ChainSpout",
    "CsvSink",
    "CsvSpout",
    "DeltaSink",
    "IcebergSink",
    "JsonLinesSink",
    "JsonLinesSpout",
    "KafkaSink",
    "KafkaSpout",
    "ParquetSink",
    "ParquetSpout",
    "PrintSink",
    "RedisStreamSink",
    "RedisStreamSpout",
    "SqlSink",
    "TextSink",
    "TextSpout",
]
