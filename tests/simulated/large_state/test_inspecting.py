"""`rainband state` shows what a checkpoint holds, with nothing running."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from click import UsageError
from click.testing import CliRunner
from keeping_keys import KEYS, TINY, Gather, gathering, interrupt, segments

from rainband.actors.console.cli import rainband
from rainband.topology import LongList, TopologyError

FORMATS = Path(__file__).parents[2] / "formats"


def state(*arguments):
    command = ["state", *map(str, arguments)]
    result = CliRunner().invoke(rainband, command, catch_exceptions=False, standalone_mode=False)
    return result.stdout


def items(*arguments):
    return [json.loads(line) for line in state(*arguments).splitlines()]


@pytest.mark.parametrize("memory", [None, TINY])
def test_it_lists_the_steps_and_prints_each_key_once(tmp_path, memory):
    interrupt(*gathering(tmp_path, memory=memory))
    interrupt(*gathering(tmp_path, memory=memory, tasks=3))  # whose tasks share some files
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    source, gather = json.loads(state(tmp_path, "--json"))["steps"]
    assert (source["step"], source["keys"]) == ("source", 0)
    assert (gather["step"], gather["tasks"], gather["keys"]) == ("gather", 3, KEYS)
    assert ["gather", "3", str(KEYS)] in [line.split()[:3] for line in state(tmp_path).splitlines()]
    found = items(tmp_path, "gather")
    seen = sorted(n for item in found for n in item["value"])
    assert sorted(item["key"] for item in found) == list(range(KEYS))
    assert seen == list(range(len(seen))) and len(seen) > 3 * KEYS
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


@dataclass
class Order:
    price: Decimal
    at: datetime
    notes: object


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


class Orders(Gather):
    def __init__(self, notes):
        self.notes = notes

    def process(self, tup):
        at = datetime(2024, 1, 2, tzinfo=UTC)
        self.state["a\x1b", 1] = Order(Decimal("1.10"), at, self.notes())


@pytest.mark.parametrize("memory", [None, TINY])
def test_it_shows_objects_without_their_classes(tmp_path, monkeypatch, memory):
    interrupt(
        *gathering(tmp_path, memory=memory, tasks=1, bolt=Orders(lambda: LongList([1] * 600)))
    )
    monkeypatch.delitem(globals(), "Order")
    assert "\x1b" not in state(tmp_path, "gather")
    value = {"price": "1.10", "at": "2024-01-02T00:00:00Z", "notes": [1] * 600}
    assert items(tmp_path, "gather") == [{"key": ["a\x1b", 1], "value": value}]


def test_it_does_not_repeat_the_effects_of_loading_a_value(tmp_path):
    made = str(tmp_path / "made")
    interrupt(*gathering(tmp_path / "saved", tasks=1, bolt=Orders(lambda: Planted(made))))
    assert made in state(tmp_path / "saved", "gather") and not os.path.exists(made)


@pytest.mark.parametrize("name", sorted(path.name for path in FORMATS.glob("[0-9]*")))
def test_it_reads_every_stored_format(name):
    steps = json.loads(state(FORMATS / name, "--json"))["steps"]
    counts = [len(items(FORMATS / name, step["step"])) for step in steps]
    assert counts == [step["keys"] for step in steps] and any(counts)


def test_mistakes_and_bad_files_are_named(tmp_path):
    with pytest.raises(TopologyError, match=f"no checkpoint or savepoint in {tmp_path}/none"):
        state(tmp_path / "none")
    assert not (tmp_path / "none").exists()
    interrupt(*gathering(tmp_path))
    with pytest.raises(TopologyError, match=r"no step 'gathr'.*'gather'"):
        state(tmp_path, "gathr")
    with pytest.raises(UsageError, match="NAME=VALUE"):
        state(tmp_path, "--storage-option", "anon")
    (path := tmp_path / segments(tmp_path)[0].file).unlink()
    with pytest.raises(TopologyError, match=f"{path} is damaged: it is missing"):
        state(tmp_path, "gather")
