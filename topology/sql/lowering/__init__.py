"""Adds the steps of a tree of relations to a topology."""
