"""Runs streamparse topologies, with their components hosted inside the tasks."""
