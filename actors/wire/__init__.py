"""Moves tuples between tasks: encodes values, batches them, and sends them in signed frames."""
