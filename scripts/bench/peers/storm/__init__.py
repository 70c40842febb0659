"""Apache Storm 2.8.2, and streamparse 5.0.1 on it: a LocalCluster with one worker.

Every tuple is anchored, acked and serialized. Within a worker Storm does not deserialize it or use
a socket, so this flatters Storm. There is one task of each component and one acker; statistics are
sampled 1 in 2,000; the collector is the parallel one. Each topology warms the JVM up first.

- Throughput: producer batches of 100 and 500 were no faster than none.
- Latency: idle executors park for 1 µs. At half the peak rate, 100 µs gave a lower p99.
- streamparse: msgpack, with a serializer written for Storm's end. JSON was slower.
"""

import json
from pathlib import Path

from peers import install, java

HERE = Path(__file__).resolve().parent
ARTIFACTS = [
    "org.apache.storm:storm-server:2.8.2",
    "org.apache.storm:storm-client:2.8.2",
    "org.msgpack:msgpack-core:0.9.8",
]
STREAMPARSE = ["streamparse==5.0.1", "pystorm==3.1.4", "setuptools==81.0.0", "msgpack==1.2.4"]
JVM = ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch"]
COMMON = {
    "topology.testing.always.try.serialize": True,
    "topology.acker.executors": 1,
    "topology.stats.sample.rate": 0.0005,
    "topology.disable.loadaware.messaging": True,
    "bench.splits": 1,
    "bench.counts": 1,
    "bench.warm.up.secs": 6,
    "bench.settle.secs": 3,
}
THROUGHPUT = {"topology.max.spout.pending": 500}
SHELL = {"topology.max.spout.pending": 500, "topology.shellbolt.max.pending": 10000}
PARK = "org.apache.storm.policy.WaitStrategyPark"
LATENCY = {
    "topology.max.spout.pending": 2000,
    "topology.spout.recvq.skips": 0,
    "topology.spout.wait.strategy": PARK,
    "topology.bolt.wait.strategy": PARK,
}
BUSY = 10_000  # sentences a second, above which executors that poll take time from those that work


def _topology(name, settings, *arguments):
    install.need("java", "javac")
    program = java.program("storm", HERE, install.maven("storm/jars", ARTIFACTS), JVM)
    return [*program, name, json.dumps(COMMON | settings), *map(str, arguments)]


def wordcount(path):
    return _topology("WordCount", THROUGHPUT, Path(path).resolve())


def streamparse_wordcount(path, serializer="msgpack"):
    """`serializer` may also be "json", the only one that works without Java of the user's own."""
    python = install.python("streamparse", STREAMPARSE)
    host = {"msgpack": {"topology.multilang.serializer": "MessagePackSerializer"}, "json": {}}
    arguments = Path(path).resolve(), python, HERE, serializer
    return _topology("ShellWordCount", SHELL | host[serializer], *arguments)


def latency(rate, seconds):
    """Prints {"p50", "p99", "acked", "expected", "rate"}, in seconds and sentences.

    At rate 0 the spout emits as fast as it may, so "rate" is the peak.
    """
    park = 100 if rate > BUSY else 1
    waits = {f"topology.{kind}.wait.park.microsec": park for kind in ("spout", "bolt")}
    return _topology("Latency", LATENCY | waits if rate else THROUGHPUT, rate, seconds)
