"""The sinks that write files."""
