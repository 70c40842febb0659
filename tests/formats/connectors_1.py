"""What the connectors store in format 1, in checkpoints and outside them. These never change.

They are values rather than checkpoints, since they hold paths, inodes and topics, which differ
from test to test.
"""

# File spouts.

LINES = b"0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n14\n15\n16\n17\n18\n19\n"
LOG, OLD_LOG = b"0\n1\n2\n3\n", b"old\n"
LOG_TIME, OLD_LOG_TIME = 1700000002000000000, 1700000001000000000
_WHOLE = (LINES, 50, 50, 4653862987772571941)
_IN_LOG = (0, 0, 1, (LOG, 8, 8, 18344223130343921752))


def file_positions(folder):
    """Each file has LINES."""
    return {
        (f"{folder}/a-split", 0): (2, 50, (0, 0, 7, _WHOLE), False),
        (f"{folder}/a-split", 1): (2, 50, (26, 0, 3, (LINES, 50, 26, 8792303091356156063)), False),
        (f"{folder}/b-split", 0): (2, 50, None, True),
        (f"{folder}/b-split", 1): (2, 50, None, False),
        f"{folder}/c-done": (1, 50, None, True),
        f"{folder}/d-packed.gz": (1, 54, (0, 0, 16, _WHOLE), False),
    }


def log_positions(log, inode):
    """It has LOG, and had been rotated once before, with OLD_LOG."""
    return {
        "past": {log: (OLD_LOG_TIME, inode, [17072103293500516677])},
        (log, 1): ((log, 8, LOG_TIME, inode), _IN_LOG, False),
    }


URL = "memory://kept/a"
URL_POSITIONS = {"past": {}, (URL, 1): ((URL, 8, 2918088848, URL), _IN_LOG, False)}

# File sinks, as the step "out" of the topology "kept". What lies in the folder is by file name.


def file_token(path):
    return {
        "path": path,
        "staged": "bfe3123bff1ec65f-0-1700000000002-0",
        "part": "1700000000010-0-c86e7d8a",
        "header": b"n\n",
    }


_CLAIMED = {"out.csv": b"n\n0\n", ".out.csv.bfe3123bff1ec65f": b"n\n0\n"}
STAGED = _CLAIMED | {".out.csv.bfe3123bff1ec65f-0-1700000000002-0": bytes(20) + b"11\n"}
HALF_APPENDED = _CLAIMED | {"out.csv": b"n\n0\n1", ".out.csv.appending": b" " * 19 + b"411\n"}
STAGED_PART = {
    "1700000000005-0-8ca85531.csv": b"n\n0\n",
    ".part.csv.bfe3123bff1ec65f": b"",
    ".part.csv.bfe3123bff1ec65f-0-1700000000002-0": b"n\n11\n",
}

# Servers.

_TOKEN = {"task": 0, "incarnation": 1700000000002, "checkpoint": 1700000000010, "bytes": 226}
_MARKED = _TOKEN | {"writer": "61fefbd5e0493078744853d120b57c6e"}


def kafka_positions(topic):
    """Any third partition came after the end of this bounded read."""
    return {(topic, 1): (4, None, 2), (topic, 0): (2, 4, 2)}


KAFKA_TOKEN = _TOKEN | {"records": [(b"1", b"a", 1500, [("trace", b"7")])]}


def kafka_mark(topic):
    """The group, and its offset's metadata."""
    return f"rainband.kept.out.{topic}.0", "[1700000000002,[[1700000000002,1700000000010]]]"


REDIS_POSITIONS = {
    "in": {"after": "2-0", "passed": 2, "until": "4-0"},
    "endless": {"after": "5-0", "passed": 5, "until": None},
}
REDIS_TOKEN = _MARKED | {"records": [[b"n", b"1"], [b"n", b"2"]]}


def redis_mark(written):
    """The hash beside the stream "out", its field, and the value."""
    field = "61fefbd5e0493078744853d120b57c6e kept/out"
    return "out:rainband-marks", field, f"1700000000010 {written} 1700000000"


_FIELDS = ("n", "s", "f", "b", "z")
SQL_TOKENS = {
    "sqlite": _MARKED | {"records": [(_FIELDS, (1, "é", 0.5, b"\xff", None))]},
    "postgres": _MARKED | {"records": [(_FIELDS, ("1", "é", "0.5", "\\xff", None))]},
}
_MARKS = (
    "CREATE TABLE rainband_marks (writer TEXT PRIMARY KEY, sink TEXT NOT NULL, "
    "checkpoint BIGINT NOT NULL, written_at BIGINT NOT NULL)"
)
SQL_TABLES = {
    "sqlite": [_MARKS, "CREATE TABLE t (n BIGINT, s TEXT, f REAL, b BLOB, z)"],
    "postgres": [
        _MARKS,
        "CREATE TABLE t (n bigint, s text, f double precision, b bytea, z text)",
        "COMMENT ON COLUMN t.n IS "
        "'Rainband: only 64-bit integers so far; any other number makes it numeric'",
        "COMMENT ON COLUMN t.z IS 'Rainband: only nulls so far; the first value decides the type'",
    ],
}
SQL_MARK = (
    "INSERT INTO rainband_marks "
    "VALUES ('61fefbd5e0493078744853d120b57c6e', 'kept/out', 1700000000010, 1700000000)"
)
