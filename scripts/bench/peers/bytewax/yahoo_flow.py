"""Bytewax's side of Yahoo's benchmark: parse, keep views, look up, count in event-time windows."""

import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import bytewax.operators as op
import msgspec
from bytewax.connectors.files import DirSource
from bytewax.dataflow import Dataflow
from bytewax.inputs import FixedPartitionedSource, StatefulSourcePartition
from bytewax.operators.windowing import EventClock, TumblingWindower, fold_window
from bytewax.testing import TestingSink
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from processes import report
from workloads.ads import CAMPAIGNS, WINDOW

SOURCE, PROCESSES, COMBINE = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "combine"
BATCH_SIZE = 10_000
EPOCH = datetime.fromtimestamp(0, UTC)
# A replay's two partitions drift apart by far more event time than live ones would.
WAIT = timedelta(days=1)
KAFKA = {
    "group.id": "unused",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "fetch.queue.backoff.ms": 10,  # by default it rests for a second whenever its queue is full
    "fetch.wait.max.ms": 10,
}
times = {}


class Event(msgspec.Struct, gc=False):
    """Only the fields that the job uses: the parser skips the rest."""

    ad_id: str
    event_type: str
    event_time: str


decode = msgspec.json.Decoder(Event).decode


class Values(StatefulSourcePartition):
    def __init__(self, url, partition, offset):
        self.consumer = Consumer(KAFKA | {"bootstrap.servers": url.netloc})
        self.consumer.assign([TopicPartition(url.path[1:], partition, offset)])
        self.offset, self.ended = offset, False

    def next_batch(self):
        if self.ended:
            raise StopIteration
        messages = self.consumer.consume(BATCH_SIZE, 0.001)
        if messages and (error := messages[-1].error()):
            if error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            self.ended = True
            messages.pop()
        if messages:
            self.offset = messages[-1].offset() + 1
        return [message.value() for message in messages]

    def snapshot(self):
        return self.offset


class Topic(FixedPartitionedSource):
    """`KafkaSource` builds an object of eight fields for each message; this takes the value."""

    def list_parts(self):
        return ["0", "1"]

    def build_part(self, step_id, for_part, resume_state):
        return Values(urlsplit(SOURCE), int(for_part), resume_state or OFFSET_BEGINNING)


def views(batch):
    times.setdefault("began", time.time())
    return [
        (CAMPAIGNS[event.ad_id], int(event.event_time))
        for event in map(decode, batch)
        if event.event_type == "view"
    ]


def combined_views(batch):
    times.setdefault("began", time.time())
    totals = Counter(
        (CAMPAIGNS[event.ad_id], int(event.event_time) // (WINDOW * 1000))
        for event in map(decode, batch)
        if event.event_type == "view"
    )
    return [(campaign, (at * WINDOW, n)) for (campaign, at), n in totals.items()]


def note_end(batch):
    times["ended"] = time.time()
    return batch


if COMBINE:
    parse, fold = combined_views, lambda n, total: n + total[1]
else:
    parse, fold = views, lambda n, _: n + 1


def time_of_view(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def time_of_total(total):
    return datetime.fromtimestamp(total[0], UTC)


flow = Dataflow("yahoo")
kafka = SOURCE.startswith("kafka://")
lines = op.input(
    "events", flow, Topic() if kafka else DirSource(Path(SOURCE), "*.jsonl", BATCH_SIZE)
)
keyed = op.flat_map_batch("views", lines, parse)
# With its system clock stopped, no event is late for being replayed slowly.
clock = EventClock(time_of_total if COMBINE else time_of_view, WAIT, lambda: EPOCH, lambda at: None)
windower = TumblingWindower(timedelta(seconds=WINDOW), align_to=EPOCH)
windows = fold_window("count", keyed, clock, windower, int, fold, int.__add__, ordered=False)
rows = []
op.output("out", op.flat_map_batch("ended", windows.down, note_end), TestingSink(rows))
report(flow, times, lambda: {f"{key} {number * WINDOW}": n for key, (number, n) in rows}, PROCESSES)
