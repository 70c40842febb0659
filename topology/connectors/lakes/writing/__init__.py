"""How the lake sinks stage rows, and write them as large files."""
