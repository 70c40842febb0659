"""Apache Flink 2.3.0 in Java: a local cluster, streaming, an exactly-once checkpoint a second.

Parallelism 2 with a file for each reader, object reuse, heap state and the parallel collector.
Two untimed jobs warm the JVM first. Parallelism 1, with the serial or parallel collector, was
slower.
"""

from pathlib import Path

from peers import install, java

HERE = Path(__file__).resolve().parent
JVM = ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch"]
SETTINGS = {
    "parallelism.default": 2,
    "pipeline.object-reuse": "true",
    "state.backend.type": "hashmap",
    "execution.buffer-timeout.interval": "100ms",
}
GUARANTEES = {
    "execution.runtime-mode": "STREAMING",
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "execution.checkpointing.interval": "1s",
    "execution.checkpointing.storage": "filesystem",
    "restart-strategy.type": "none",
}
LOOPBACK = dict.fromkeys(
    [
        *("jobmanager.bind-host", "jobmanager.rpc.address", "rest.address", "rest.bind-address"),
        *("taskmanager.bind-host", "taskmanager.host"),
    ],
    "127.0.0.1",
)


def wordcount(path):
    return _command("WordCount", [Path(path).resolve()], SETTINGS)


def keyed_counts(keys, updates, memory):
    """On RocksDB, with `memory` bytes for each task, Bloom filters and incremental checkpoints."""
    on_disk = {
        "state.backend.type": "rocksdb",
        "execution.checkpointing.incremental": "true",
        "state.backend.rocksdb.memory.fixed-per-slot": f"{memory}b",
        "state.backend.rocksdb.use-bloom-filter": "true",
    }
    return _command("KeyedCounts", [keys, updates], SETTINGS | on_disk)


def jars():
    return install.unpacked("flink/jars", "apache-flink-libraries==2.3.0") / "pyflink" / "lib"


def _command(name, arguments, settings):
    install.need("java", "javac")
    given = [f"{key}={value}" for key, value in (settings | GUARANTEES | LOOPBACK).items()]
    return [*java.program("flink", HERE, jars(), JVM), name, *map(str, arguments), *given]
