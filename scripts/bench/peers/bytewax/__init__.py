"""Bytewax 0.21.1, without recovery, and with the garbage collector set as Rainband sets it.

Batches are of 10,000 lines. Yahoo's job parses with msgspec and counts with an unordered
`fold_window`; orjson and batches of 1,000 to 100,000 were no faster. It reads Kafka through a
source of its own, at twice the rate of `KafkaSource`. On idle cores, two processes are somewhat
faster at this job than one, so run both.
"""

from pathlib import Path

from peers import install

HERE = Path(__file__).resolve().parent
REQUIREMENTS = ["bytewax==0.21.1", "msgspec==0.23.0", "confluent-kafka==2.16.2"]


def _flow(name, *arguments):
    python = install.python("bytewax", REQUIREMENTS)
    inputs = f"PYTHONPATH={HERE.parents[1]}"  # for `workloads`
    return ["env", inputs, python, str(HERE / f"{name}_flow.py"), *map(str, arguments)]


def wordcount(path, how, processes=1):
    """`how` is "step", "batch" or "count": see wordcount_flow.py."""
    return _flow("wordcount", path, how, processes)


def window(events, processes=1):
    """Windows over `events.make(events)`."""
    return _flow("window", events, processes)


def yahoo(source, processes=1, combine=False):
    """`source` is a folder from `ads.write`, or "kafka://HOST:PORT/TOPIC?events=N".

    With `combine`, the user's code adds up each batch itself, so the windows see few items.
    """
    return _flow("yahoo", source, processes, "combine" if combine else "plain")


def everyday(job, folder, way, processes=1):
    """`folder` is from `orders.write`.

    With the `way` "keyed", Bytewax keeps a state for each key, as its guides show. With "sharded",
    the user's code deals each batch to a few keys, and keeps dicts of its own, which is faster.
    """
    return _flow("everyday", job, folder, way, processes)
