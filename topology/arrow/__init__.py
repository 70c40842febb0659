"""Converts between Python's values and Arrow's. It imports pyarrow, so import it only when used."""
