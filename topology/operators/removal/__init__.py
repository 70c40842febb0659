"""Aggregates from which a row can be taken back, for tables and rolling frames."""
