"""Reads 100 MB and 1 GB of each format on Ray, and compares the tasks' peak memory."""

import sys
import tempfile
from datetime import datetime
from pathlib import Path

from rainband.actors import LocalCluster, run
from rainband.topology import Bolt, Topology
from rainband.topology.connectors import CsvSpout, JsonLinesSpout, TextSpout

FIELDS = {"origin": str, "delay": float, "seats": int, "at": datetime, "note": str}
NOTE = "a note that makes the row about a hundred bytes long like many"
CSV_ROW = "A{0},{0}.5,{0},2025-03-14T09:30:00," + NOTE + "\n"
JSON_ROW = '{{"origin":"A{0}","delay":{0}.5,"seats":{0},"at":"2025-03-14T09:30:00","note":"a"}}\n'
TOLERANCE = 1.05


def peak():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measured(kind):
    class Measured(kind):
        def close(self):
            super().close()
            self.report.write_text(str(peak()))

    return Measured


class Drop(Bolt):
    def process(self, tup):
        pass

    def close(self):
        self.report.write_text(str(peak()))


def read(folder, kind, header, row, size, **options):
    block = "".join(map(row.format, range(10_000))).encode()
    with (folder / "data").open("wb") as file:
        file.write(header.encode())
        for _ in range(copies := size // len(block)):
            file.write(block)
    spout, bolt = measured(kind)(folder / "data", **options), Drop()
    spout.report, bolt.report = folder / "spout", folder / "bolt"
    topology = Topology("files", guarantee="exactly_once")
    topology.bolt("drop", bolt, inputs=topology.spout("rows", spout))
    result = run(topology)
    assert result.counts["drop"].executed == copies * 10_000
    peaks = [float(part.report.read_text()) for part in (spout, bolt)]
    print(
        f"{kind.__name__:15}{size / 1e6:6,.0f} MB: spout {peaks[0]:4.0f} MiB, bolt {peaks[1]:4.0f} "
        f"MiB, {copies * 10_000 / result.seconds:10,.0f} rows/s"
    )
    return sum(peaks)


def main():
    cases = [
        (TextSpout, "", CSV_ROW, {}),
        (CsvSpout, ",".join(FIELDS) + "\n", CSV_ROW, {"fields": FIELDS}),
        (JsonLinesSpout, "", JSON_ROW, {"fields": FIELDS}),
    ]
    growth = []
    with tempfile.TemporaryDirectory() as folder, LocalCluster():
        for *case, options in cases:
            small, large = (read(Path(folder), *case, size, **options) for size in (10**8, 10**9))
            growth.append(large / small)
    print(f"Ten times the data took at most {max(growth):.3f} times the memory.")
    return max(growth) > TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
