"""Flags payments that are far above their card's usual: fraud.py FOLDER

It reads the past payments first, so that each card has a history, and then follows the live file
until Ctrl-C. made_up.py writes the files.
"""

import sys
from datetime import datetime, timedelta

from rainband.actors import run
from rainband.topology import ChainSpout, Topology, agg
from rainband.topology.connectors import CsvSpout, PrintSink

FIELDS = {"id": int, "card": int, "amount": float, "at": datetime}

past = CsvSpout(f"{sys.argv[1]}/payments-past.csv", fields=FIELDS)
live = CsvSpout(f"{sys.argv[1]}/payments-live.csv", fields=FIELDS, follow=True)
topology = Topology("fraud", guarantee="exactly_once")
payments = topology.spout(
    "payments", ChainSpout(past, live), event_time="at", lag=5, advance_when_idle=True
)
flagged = (
    payments.distinct("id", within=timedelta(hours=1))
    .by("card")
    .rolling(within=timedelta(days=1))
    .aggregate(n=agg.count(), usual=agg.quantile("amount", 0.5))
    .assign(score=lambda payment: round(payment.amount / payment.usual))
    .filter(lambda payment: payment.n >= 10 and payment.score > 20)
    .select("id", "card", "amount", "score")
)
flagged.into(PrintSink("flagged"))

if __name__ == "__main__":
    run(topology)
