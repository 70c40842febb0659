from rainband.actors.cluster.coordinator.journal import Journal


def test_a_logged_line_loses_the_time_and_task_that_its_entry_has():
    journal = Journal()
    stamp = "2025-03-14 09:30:00,123"
    journal.write(
        "a.b", 7, f"{stamp} INFO rainband.a.b.1: mine\n{stamp} ERROR lib: theirs\n{stamp}"
    )
    assert [line.text for line in journal.lines(0)] == ["INFO mine", "ERROR lib: theirs", stamp]
