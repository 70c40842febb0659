"""Runs a spout, under tuple trees or under checkpoints."""
