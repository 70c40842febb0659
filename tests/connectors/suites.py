"""What the project's own uses of the conformance suites share."""

import functools
import json
from decimal import Decimal

import msgspec
import pytest


def record_class(fields):
    return msgspec.defstruct("Record", [(name, kind | None, None) for name, kind in fields.items()])


def to_json(row):
    return msgspec.json.Encoder(decimal_format="number").encode(row)


def from_json(data, fields):
    """Parses with the standard library, and then gives each value its field's type."""
    row = json.loads(data, parse_float=Decimal)
    row |= {k: float(v) for k, v in row.items() if fields[k] is float and v is not None}
    return {name: msgspec.convert(row[name], kind | None) for name, kind in fields.items()}


class Serverless:
    test_an_outage = None


class Appending:
    test_a_table = None


class Served:
    """Takes `self.server` from the fixture that `fixture` names."""

    @pytest.fixture(autouse=True)
    def _server(self, request):
        self.server = request.getfixturevalue(self.fixture)

    def stop_server(self):
        self.server.kill()

    def start_server(self):
        self.server.start()


def in_ci(*more):
    """Marks a suite's checks as `long`, apart from the kills under checkpoints and those named."""

    def long_copy(check):
        return pytest.mark.long(functools.wraps(check)(lambda self: check(self)))

    def mark(suite):
        kept = {f"test_{name}" for name in ("kills_under_checkpoints", *more)}
        for name in sorted(set(dir(suite)) - kept):  # every process must collect in one order
            if name.startswith("test_") and (check := getattr(suite, name)):
                setattr(suite, name, long_copy(check))
        return suite

    return mark
