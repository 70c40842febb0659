"""A class whose instances are in state gets other fields between two runs."""

import io
import itertools
import sys
import types

import cloudpickle
import pytest
from stepping import Stepped

from rainband.actors import simulate
from rainband.actors.store import pickles
from rainband.topology import ListSpout, Topology, TopologyFailed
from rainband.topology.core import pickling

IMPORTS = """
from dataclasses import dataclass, field
from typing import NamedTuple
import attrs, msgspec, pydantic
"""
# For each kind of record: how its class begins, and a default that a factory makes.
KINDS = {
    "dataclass": ("@dataclass\nclass Card:", "field(default_factory=tuple)"),
    "slots": ("@dataclass(slots=True)\nclass Card:", "field(default_factory=tuple)"),
    "frozen": ("@dataclass(frozen=True)\nclass Card:", "field(default_factory=tuple)"),
    "frozen slots": (
        "@dataclass(frozen=True, slots=True)\nclass Card:",
        "field(default_factory=tuple)",
    ),
    "NamedTuple": ("class Card(NamedTuple):", "()"),
    "Struct": ("class Card(msgspec.Struct, frozen=True):", "msgspec.field(default_factory=tuple)"),
    "keyword Struct": ("class Card(msgspec.Struct, kw_only=True, frozen=True):", "()"),
    "attrs": (
        "@attrs.define(slots=False)\nclass Card:",
        "attrs.field(factory=list, converter=tuple)",
    ),
    "attrs slots": (
        "@attrs.frozen(cache_hash=True)\nclass Card:",
        "attrs.Factory(lambda self: (), takes_self=True)",
    ),
    "pydantic": (
        "class Card(pydantic.BaseModel, frozen=True):",
        "pydantic.Field(default_factory=lambda data: ())",
    ),
    "pydantic dataclass": (
        "@pydantic.dataclasses.dataclass\nclass Card:",
        "pydantic.Field(default_factory=tuple)",
    ),
}
OLD = ["a: object = 0", "b: object = 0"]
PICKLES = pickles.Pickles({}, "cards")


@pytest.fixture
def define(monkeypatch):
    """Replaces the module `cards`, as a new version of the program would. Returns its `Card`."""

    def define(head, lines, rest=""):
        module = types.ModuleType("cards")
        monkeypatch.setitem(sys.modules, "cards", module)
        body = "".join(f"\n    {line}" for line in lines)
        exec(f"{IMPORTS}\n{head}{body}\n{rest}", vars(module))
        return module.Card

    return define


def format_1(value):
    """Pickles as format 1 did, which did not name the fields."""
    file = io.BytesIO()
    pickling.Pickler(file, protocol=5).dump(value)
    return file.getvalue()


def current_format(value):
    return PICKLES.dumps([value])


def load(data):
    (value,) = PICKLES.loads(data)
    return value


both_formats = pytest.mark.parametrize("save", [format_1, current_format])
every_kind = pytest.mark.parametrize("kind", KINDS)


@both_formats
@every_kind
def test_old_values_get_the_defaults_wherever_they_are(define, kind, save):
    def sample(card):
        inner = card(a=1, b=2)
        return [card(a=inner, b=3), {"nested": [inner]}, {inner} if card.__hash__ else None]

    head, made = KINDS[kind]
    data = save(sample(define(head, OLD)))
    card = define(head, [*OLD, "c: int = 7", f"d: tuple = {made}"])
    loaded = load(data)
    assert loaded == sample(card) and repr(loaded) == repr(sample(card))
    assert (loaded[0].c, loaded[0].a.d) == (7, ()) and loaded[0].a is loaded[1]["nested"][0]
    assert load(current_format(loaded)) == loaded


@every_kind
def test_fields_are_matched_by_name(define, kind):
    head, _ = KINDS[kind]
    data = current_format(define(head, OLD)(a=1, b=2))
    for names in [*itertools.permutations("abc"), "b"]:
        card = define(head, [f"{name}: int = 7" for name in names])
        expected = card(**{name: n for name, n in [("a", 1), ("b", 2)] if name in names})
        assert load(data) == expected and repr(load(data)) == repr(expected)


@both_formats
@every_kind
def test_a_new_field_needs_a_default(define, kind, save):
    head, _ = KINDS[kind]
    data = save(define(head, ["a: int"])(a=1))
    define(head, ["a: int", "colour: str"])
    with pytest.raises(Exception, match="Card has the new field 'colour', which has no default"):
        load(data)


@every_kind
def test_an_unchanged_class_is_loaded_once_and_names_its_fields_once(define, kind, monkeypatch):
    card = define(KINDS[kind][0], OLD)
    cards = [card(a=n, b=n) for n in range(100)]
    monkeypatch.delattr(pickles, "_FittingUnpickler")
    assert load(current_format(cards)) == cards
    assert len(current_format(cards)) < len(format_1(cards)) + 150


@both_formats
def test_each_value_gets_a_list_of_its_own_even_if_it_had_no_field_or_is_in_a_cycle(define, save):
    card = define("@dataclass\nclass Card:", ["pass"])
    cards = [card(), card()]
    cards[1].me = cards[1]
    data = save(cards)
    define("@dataclass\nclass Card:", ["seen: list = field(default_factory=list)"])
    one, other = load(data)
    assert one.seen == other.seen == [] and one.seen is not other.seen and other.me is other


@both_formats
def test_a_field_that_was_never_set_stays_so(define, save):
    data = save(define("@dataclass\nclass Card:", ["a: int", "late: int = field(init=False)"])(1))
    assert vars(load(data)) == {"a": 1}


@both_formats
def test_a_model_gets_new_private_attributes_and_keeps_an_extra_value(define, save):
    head = "class Card(pydantic.BaseModel, extra='allow'):"
    data = save(define(head, OLD)(a=1, c=3))
    card = define(head, [*OLD, "c: int = 0", "_seen: list = []", "_unset: int"])
    assert load(data)._seen == [] and load(data).model_dump() == card(a=1, c=3).model_dump()


@both_formats
@pytest.mark.parametrize(
    "hooks",
    [
        ["def __reduce__(self): return Card, (self.a + 1,)"],
        ["def __getstate__(self): return {'a': self.a + 1}"],
        ["def __setstate__(self, state): self.a = state['a'] + 1"],
    ],
)
def test_a_class_that_pickles_itself_is_left_alone(define, save, hooks):
    data = save(define("@dataclass\nclass Card:", ["a: int", *hooks])(1))
    define("@dataclass\nclass Card:", ["a: int", "b: int = field(init=False)", *hooks])
    assert vars(load(data)) == {"a": 2}


def test_what_cannot_be_matched_is_refused(define):
    card = define("class Card(NamedTuple):", OLD)(1, 2)
    unnamed, named = format_1(card), current_format(card)
    define("class Card(NamedTuple):", OLD[:1])
    with pytest.raises(Exception, match="Card had 2 fields, and now has 1"):
        load(unnamed)
    define("@dataclass\nclass Card:", OLD)
    with pytest.raises(Exception, match="Card was a NamedTuple, and is now a dataclass"):
        load(named)


def as_a_task_gets_it(card, qualified_name):
    """Returns a copy of a script's class, made as in another process, and the task's `Pickles`."""
    del sys.modules["cards"]
    met = set()
    pickling.dumps(card, met)
    for cls in met:
        if cls.__name__ == "Card":
            cls.__qualname__ = qualified_name
    classes = pickling.by_name(met)
    cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
    copy = pickling.loads(classes["cards", qualified_name])
    assert copy is not card
    return copy, pickles.Pickles(classes, "__main__")


@pytest.mark.parametrize("name", ["Card", "build.<locals>.Card"])
@pytest.mark.parametrize("with_its_code", [False, True])  # as format 1 saved some
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "Struct" not in kind])
def test_a_class_of_the_script_gets_its_defaults_too(define, kind, with_its_code, name):
    head, made = KINDS[kind]
    card, old = as_a_task_gets_it(define(head, OLD), name)
    data = format_1(card(a=1)) if with_its_code else old.dumps([card(a=1)])
    card, new = as_a_task_gets_it(define(head, [*OLD, "c: int = 7", f"d: tuple = {made}"]), name)
    assert new.loads(data) == [card(a=1)]
    if card.__hash__:
        assert set(new.loads(data)) == {card(a=1)}


BOLT = """
from rainband.topology import StatefulBolt
class Keep(StatefulBolt):
    outputs = ["card"]
    def process(self, tup):
        if tup.n == 0:
            self.state[0] = Card(a=1)
        self.emit([repr(self.state[0])])
"""


class Paced(ListSpout):
    def next_tuple(self):
        self.sleep(0.5)
        super().next_tuple()


@pytest.mark.parametrize("importable", [True, False])
def test_a_run_resumes_with_the_default_or_is_refused_at_the_start(define, tmp_path, importable):
    def build(*lines):
        define("@dataclass(frozen=True, slots=True)\nclass Card:", lines, BOLT)
        module = sys.modules["cards"] if importable else sys.modules.pop("cards")
        topology = Topology("test", checkpoints=tmp_path)
        rows = topology.spout("rows", Paced([[n] for n in range(10)], fields=["n"]))
        return topology, topology.bolt("keep", module.Keep(), inputs=rows)

    with Stepped(build("a: int")[0]) as world:
        assert world.advance(2.5).checkpoints.completed
    with pytest.raises(TopologyFailed, match=r"saved state cannot be loaded: Card has the new fie"):
        simulate(build("colour: str", "a: int")[0])
    topology, out = build("seen: list = field(default_factory=list)", "a: int = 0")
    result = simulate(topology, collect=[out])
    assert result.checkpoints.resumed and set(result[out]) == {("Card(seen=[], a=1)",)}
