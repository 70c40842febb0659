"""The coordinator's decisions: events in, instructions out, no I/O. Start at coordinator.py."""
