"""Classes that msgspec has made or used reach another process, although it cannot import them."""

import enum
import subprocess
import sys
from dataclasses import make_dataclass

import msgspec

from rainband.topology.connectors.common.values.fields import Fields
from rainband.topology.core import pickling

TASK = """
import sys
from rainband.topology.core import pickling
fields, item = pickling.loads(pickling.dumps(pickling.loads(sys.stdin.buffer.read())))
size, items = fields.columns()
print(size.read("s"), items.read('[{"Price": 2}]'), item, item.double())
"""


def test_enums_and_structs_are_pickled_by_value():
    class Size(enum.Enum):
        SMALL = "s"

    class Base(msgspec.Struct, kw_only=True):
        tags: list[str] = []

    class Item(Base, rename="pascal"):
        price: float
        size: Size = Size.SMALL

        def __post_init__(self):
            self.tags.append("checked")

        def double(self):
            return 2 * self.price

    fields = Fields(make_dataclass("Order", [("size", Size), ("items", list[Item])]))
    assert fields.columns()[0].read("s") is Size.SMALL
    sent = pickling.dumps((fields, Item(3)))
    said = subprocess.check_output([sys.executable, "-c", TASK], input=sent).decode()
    rest = "size=<Size.SMALL: 's'>, tags=['checked'"
    assert said.startswith(f"Size.SMALL [Item(price=2.0, {rest}])] Item(price=3, {rest}")
    assert said.endswith(" 6\n")
    assert type(pickling.loads(sent)[1]) is Item
