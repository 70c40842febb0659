"""Computes on columns: the stateless steps of queries, and the first halves of aggregates."""
