"""The example that mirrors a PostgreSQL table, on Ray, with real servers."""

import itertools
import runpy
import sys
import threading
from pathlib import Path

import pytest
from databases import kill_one
from deltalake import DeltaTable
from parts import until
from random_writes import ITEMS, fill, random_writes
from registries import record

from rainband.actors import start

EXAMPLE = Path(__file__).parents[3] / "scripts" / "examples" / "mirror.py"
ORDER = record(order_id="long", customer="long", cents="long")
NEWER = record(order_id="long", customer="long", cents="long", note=("string", ""))
# Another table notes each version of each row, in the same transaction.
HISTORY = """
CREATE TABLE history (LIKE customers);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN INSERT INTO history VALUES (NEW.*); RETURN NULL; END $$;
CREATE TRIGGER note AFTER INSERT OR UPDATE ON customers FOR EACH ROW EXECUTE FUNCTION note()"""


@pytest.mark.long
@pytest.mark.ray
@pytest.mark.timeout(600)
@pytest.mark.filterwarnings("ignore:The pyarrow engine")
def test_the_lake_equals_the_database_through_kills(
    cluster, postgres, broker, apicurio, tmp_path, monkeypatch
):
    def sql(statement):
        return postgres.sql(statement.replace("items", "customers"))

    sql(f"{ITEMS}; {HISTORY}; {fill(500)}")
    broker.topic(2, name="orders"), broker.topic(2, name="orders-enriched")
    encoders = [apicurio.encoder("orders", schema) for schema in (ORDER, NEWER)]
    numbers, writes, enough = itertools.count(), random_writes(1), threading.Event()

    def order(customer):
        n = next(numbers)
        data = encoders[n > 50]({"order_id": n, "customer": customer, "cents": n})
        broker.send("orders", [data], n % 2)

    def keep_writing():
        for customer in itertools.cycle(range(60)):
            sql(next(writes)), order(customer)
            if enough.wait(0.05):
                return

    def started():
        arguments = [postgres.url, broker.address, apicurio.url, str(tmp_path)]
        monkeypatch.setattr(sys, "argv", ["mirror.py", *arguments])
        return start(runpy.run_path(str(EXAMPLE))["topology"])

    def checkpoint(handle):
        before = handle.status().checkpoints.completed
        until(lambda: handle.status().checkpoints.completed > before + 1)

    def lake():
        found = DeltaTable(tmp_path / "customers").to_pyarrow_table().to_pylist()
        return sorted(tuple(row.values()) for row in found)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        with started() as handle:
            for step in ("customers", "lake", "customers/table", "enrich", "out"):
                kill_one(cluster, handle, step)
                checkpoint(handle)
        with started() as handle:
            checkpoint(handle)
            assert handle.status().checkpoints.resumed and writer.is_alive()
            enough.set(), writer.join()
            rows = sql("SELECT * FROM items ORDER BY id")
            until(lambda: DeltaTable.is_deltatable(str(tmp_path / "customers")) and lake() == rows)
            for row in rows[:20]:
                order(row[0])
            count = next(numbers)
            until(lambda: len(broker.read("orders-enriched")) >= count)
    finally:
        enough.set(), writer.join()
        postgres.drop_slots()

    decode = apicurio.decoder("orders-enriched")
    found = sorted(
        (decode(m.value()) for m in broker.read("orders-enriched")), key=lambda r: r["order_id"]
    )
    assert [row["order_id"] for row in found] == list(range(count))
    seen = [(row["customer"], row["n"], row["big"]) for row in found]
    assert rows and seen[-len(rows[:20]) :] == rows[:20]
    assert {row for row in seen if row[1] is not None} <= set(sql("SELECT * FROM history"))
    assert lake() == rows
