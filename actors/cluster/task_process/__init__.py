"""The process that runs one task."""
