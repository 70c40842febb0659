from changing import DELETE, PUT, table_of

from rainband.actors import simulate
from rainband.topology.connectors import PrintSink


def test_a_delete_is_printed_with_its_key_alone(capsys):
    changes = [[PUT, 1, "\x1b", 5], [DELETE, 1, "\x1b", 5]]
    topology, table = table_of(changes, ["a", "b", "n"], ["b", "a"])
    table.select("n", "b", id="a").filter(lambda row: True).into(PrintSink("row:"))
    simulate(topology)
    assert capsys.readouterr().out.splitlines() == [
        r"row: n=5 b='\x1b' id=1",
        r"row: delete b='\x1b' id=1",
    ]


def test_a_table_with_no_key_is_deleted_whole(capsys):
    topology, table = table_of([[PUT, 1], [DELETE, 1]], ["n"], [])
    table.into(PrintSink())
    simulate(topology)
    assert capsys.readouterr().out.splitlines() == ["n=1", "delete"]
