import queue
from types import SimpleNamespace

from rainband.actors.cluster.client.watcher import Watcher


def test_a_watcher_that_is_told_to_end_while_it_renews_its_lease_ends(monkeypatch):
    monkeypatch.setattr("rainband.actors.cluster.client.watcher.RENEWAL", 0)
    asked, answers = queue.SimpleQueue(), queue.SimpleQueue()

    def renew(watch):
        asked.put(watch)
        return answers.get(timeout=30)

    answers.put(0)
    settings = SimpleNamespace(ports=range(7900, 8000), encrypt=False)
    watcher = Watcher(("step", "default"), 1, False, "127.0.0.1", settings, renew)
    for _ in range(2):  # its thread is then in the second call
        asked.get(timeout=30)
    watcher.__del__()  # as `close` does, but without waiting
    answers.put(0)
    answers.put(None)  # for a thread that has missed it
    watcher._join()
    assert asked.empty()
