"""Turns the clauses of a query into a tree of relations."""
