"""A task's state and timers, and their snapshots."""
