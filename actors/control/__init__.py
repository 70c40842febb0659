"""The decisions of a run: events in, instructions out, and no I/O."""
