"""A Kafka topic that holds the events of Yahoo's benchmark, on the tests' broker."""

import contextlib
import functools
import shutil
import sys
from pathlib import Path

from peers import install
from workloads import ads

ROOT = Path(__file__).resolve().parents[3]


@contextlib.contextmanager
def filled_topic(folder, size):
    """Gives a function that returns the topic's URL. It starts the broker when first called."""

    @functools.cache
    def url():
        install.need("java")
        install.call(str(ROOT / "scripts" / "servers" / "kafka"))
        sys.path.append(str(ROOT / "tests"))
        from kafka_broker import Broker

        home = folder / "broker"
        home.mkdir()
        stack.callback(shutil.rmtree, home)
        broker = stack.enter_context(Broker(home))
        topic = broker.topic(len(ads.FILES))
        for partition, name in enumerate(ads.FILES):
            with (folder / name).open("rb") as file:
                while lines := file.readlines(8 << 20):
                    broker.send(topic, [line.rstrip() for line in lines], partition)
        return f"kafka://{broker.address}/{topic}?events={size}"

    with contextlib.ExitStack() as stack:
        yield url
