"""Streaming SQL: turns a query into column steps and the fluent API's own operators.

syntax      parses the text, and points at a place in it
binding/    gives each expression its columns and its type
relations   the plan: a tree of filters, aggregates, joins and so on
planning/   makes that tree of a query's clauses, or refuses what cannot stream
lowering/   adds the tree's steps to a topology
query       does all of that for `Topology.sql`
"""
