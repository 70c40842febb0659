"""Spouts and sinks for data outside the topology."""

from ..components.chain_spout import ChainSpout
from .common.exactly_once import ExactlyOnceSink
from .common.messages import MessageDecoder, MessageEncoder
from .common.outages import Outage, Unreachable
from .files.csv_spout import CsvSpout
from .files.json_spout import JsonLinesSpout
from .files.text_spout import TextSpout
from .files.writing.sinks import CsvSink, JsonLinesSink, TextSink
from .kafka import Avro, Debezium, KafkaSink, KafkaSpout
from .lakes.delta_sink import DeltaSink
from .lakes.iceberg_sink import IcebergSink
from .lakes.parquet_sink import ParquetSink
from .lakes.parquet_spout import ParquetSpout
from .mqtt import MqttSink, MqttSpout
from .nats import NatsSink, NatsSpout
from .postgres import PostgresChangesSpout
from .printing import PrintSink
from .redis import RedisStreamSink, RedisStreamSpout
from .sql import SqlSink

__all__ = [
    "Avro",
    "ChainSpout",
    "CsvSink",
    "CsvSpout",
    "Debezium",
    "DeltaSink",
    "ExactlyOnceSink",
    "IcebergSink",
    "JsonLinesSink",
    "JsonLinesSpout",
    "KafkaSink",
    "KafkaSpout",
    "MessageDecoder",
    "MessageEncoder",
    "MqttSink",
    "MqttSpout",
    "NatsSink",
    "NatsSpout",
    "Outage",
    "ParquetSink",
    "ParquetSpout",
    "PostgresChangesSpout",
    "PrintSink",
    "RedisStreamSink",
    "RedisStreamSpout",
    "SqlSink",
    "TextSink",
    "TextSpout",
    "Unreachable",
]
