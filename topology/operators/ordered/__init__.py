"""The operators that go through each key's tuples by event time."""
