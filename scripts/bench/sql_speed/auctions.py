"""Nexmark on Rainband and on Flink SQL, from the same files. Every answer is held to DuckDB's."""

import functools
import math
import statistics
import tempfile

from peers import flink_sql
from sql_speed import chart, events, timed
from workloads import nexmark

from rainband.actors import LocalCluster
from rainband.topology import ListSpout, Topology
from rainband.topology.connectors import JsonLinesSpout

CHECKPOINTS = 10  # seconds apart, on both engines
WARM_UP = 500_000  # events, on which Flink runs each query first
WANTED = 3
BY_CLOCK = "q12"  # how many rows it has depends on the clock
FLAT = 1.25


def ours(name, home, tasks=2):
    """Returns the figures of one run, and whether its state is bounded."""
    query = nexmark.queries(nexmark.Rainband())[name]
    with tempfile.TemporaryDirectory() as folder:
        topology = Topology(
            name, guarantee="exactly_once", checkpoints=folder, checkpoint_interval=CHECKPOINTS
        )
        streams = {}
        for table in nexmark.tables_of(query):
            spout = JsonLinesSpout(home / table / "*.jsonl", fields=nexmark.fields_of(query, table))
            timing = {"event_time": "date_time", "lag": nexmark.LAG}
            streams[table] = topology.spout(table, spout, tasks=tasks, **timing)
        if " side " in query.text:
            rows = [[code, str(code)] for code in range(nexmark.SIDE_ROWS)]
            streams["side"] = topology.spout("side", ListSpout(rows, fields=["code", "label"]))
        result = topology.sql(query.text, name="query", functions=[nexmark.count_char], **streams)
        is_bounded = "without bound" not in topology.describe() or "side" in streams
        return timed.measure(topology, result, query.checked, tasks) | {"bounded": is_bounded}


def checked(engine, name, report, home):
    (rows, total), (wanted_rows, wanted) = report["digest"], events.expected(home, name)
    if name == BY_CLOCK and engine == "Flink" and total <= wanted:
        return report  # at the end of its input, it drops the window that is open
    if (rows != wanted_rows and name != BY_CLOCK) or not math.isclose(total, wanted, rel_tol=1e-9):
        raise SystemExit(
            f"Wrong answer to {name} from {engine}: {rows, total}, not {wanted_rows, wanted}"
        )
    return report


@functools.cache
def run_ours(name, home):
    for path in home.glob("*/*.jsonl"):  # so that no engine waits for the disk
        with path.open("rb") as file:
            while file.read(2**20):
                pass
    with LocalCluster():  # so that no process has an earlier query's memory
        return checked("Rainband", name, ours(name, home), home)


def race(options):
    """Nexmark: thousands of events for each CPU second, and the seconds that each run took"""
    count, names = options.events, options.query or list(nexmark.queries(nexmark.Rainband()))
    home, figures = events.folder_of(count), {name: [] for name in names}
    for name in names:
        events.expected(home, name)
    flink = flink_sql.nexmark_runs(names, home, events.folder_of(WARM_UP), CHECKPOINTS)
    for name in names:  # the engines take turns, since a machine's speed drifts
        reports = {"Rainband": run_ours(name, home)}
        if not options.alone:
            reports["Flink"] = checked("Flink", name, next(flink), home)
        for engine, report in reports.items():
            figures[name].append(rate := count / report["cpu"])
            seconds = report["ended"] - report["began"]
            ratio = f"    ours is {figures[name][0] / rate:.2f} times that" * (engine == "Flink")
            print(f"  {engine:10}{name:6}{rate / 1000:10,.0f}{seconds:8.1f}{ratio}", flush=True)
    flink.close()
    if options.alone:
        return []
    if options.chart:
        chart.draw(figures, options.chart)
    ratios = {name: own / theirs for name, (own, theirs) in figures.items()}
    mean = statistics.geometric_mean(ratios.values())
    print(f"  geometric mean of the ratios: {mean:.2f}")
    slower = [f"{name} as fast as Flink" for name, ratio in ratios.items() if ratio < 1]
    return [f"{WANTED} times Flink in the mean"] * (mean < WANTED) + slower


def memory(options):
    """Nexmark: the tasks' peak memory in MiB, with a tenth of the events and with all of them"""
    homes, missed = [events.folder_of(options.events // share) for share in (1, 10)], []
    for name in options.query or nexmark.queries(nexmark.Rainband()):
        peaks = []
        for home in homes:
            report = run_ours(name, home)
            peaks.insert(0, report["memory"] / 2**20)
            if not report["bounded"]:
                break
        else:
            print(
                f"  {name:6}{peaks[0]:8,.0f}{peaks[1]:8,.0f}{peaks[1] / peaks[0]:8.2f}", flush=True
            )
            missed += [f"flat memory in {name}"] * (peaks[1] > FLAT * peaks[0])
    return missed
