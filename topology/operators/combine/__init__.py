"""Partial aggregation before a shuffle, so that fewer tuples cross it."""
