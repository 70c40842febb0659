"""Event time in a task: partitions, watermarks, and the pacing of sources."""
